//! What others depend on comes first, and old children go once the new ones are ready.

use super::{ACCOUNT, install, node_port, with_pods};
use crate::harness::*;

#[tokio::test]
async fn old_config_stays_until_the_pods_that_replace_its_readers_are_ready() {
    let (mut world, mut host) = World::serving(&[]).await;
    install(&world, &[DEPLOYMENT, CONFIG_MAP]).await;
    world.run_pods().await;
    let spec = |hash: &str, image: &str| {
        let name = format!("config-{hash}");
        let volumes = json!({ "volumes": [{ "name": "config", "configMap": { "name": name } }] });
        let pods = with_pods(deployment("web", "a", json!({ "image": image })), volumes);
        json!({ "children": [{ "key": "web", "object": pods }, { "key": "config", "object": config_map(&name, hash) }] })
    };
    world.puppet("p", spec("1", "good"), "ChildrenReady").await;
    world.puppet("p", spec("2", "broken"), "WaitingForReplicas").await;
    host.stop().await;
    let host = world.host(&[]).await;
    host.leads().await;
    world.settled().await;
    assert!(world.get(&CONFIG_MAP, "config-1").await.is_object());

    world.puppet("p", spec("3", "good"), "ChildrenReady").await;
    for old in ["config-1", "config-2"] {
        world.goes(&CONFIG_MAP, old).await;
    }
    world.until(&PUPPET, "p", |parent| parent["status"]["operon"]["outgoing"].is_null()).await;
}

#[tokio::test]
async fn a_renamed_workload_serves_until_its_successor_does() {
    let (mut world, _host) = World::serving(&[]).await;
    install(&world, &[DEPLOYMENT]).await;
    world.run_pods().await;
    let spec = |name: &str, image: &str| with_children(&[deployment(name, name, json!({ "image": image }))]);
    world.puppet("p", spec("old", "good"), "ChildrenReady").await;
    world.puppet("p", spec("new", "broken"), "WaitingForReplicas").await;
    world.settled().await;
    assert!(world.get(&DEPLOYMENT, "old").await.is_object());
    world.puppet("p", spec("new", "good"), "ChildrenReady").await;
    world.goes(&DEPLOYMENT, "old").await;
}

#[tokio::test]
async fn an_old_child_that_stands_in_the_way_goes_first_and_a_strangers_never() {
    let (mut world, _host) = World::serving(&[]).await;
    install(&world, &[SERVICE, CONFIG_MAP]).await;
    world.puppet("p", with_children(&[node_port("old", Some(30001))]), "ChildrenReady").await;
    world.puppet("p", with_children(&[node_port("new", Some(30001))]), "ChildrenReady").await;
    assert_eq!(world.get(&SERVICE, "new").await["spec"]["ports"][0]["nodePort"], 30001);
    assert!(world.get(&SERVICE, "old").await.is_null());

    world.apply(&node_port("theirs", Some(30002))).await;
    assert_has(
        &world.puppet("p", with_children(&[node_port("newer", Some(30002))]), "ChildRejected").await,
        &["allocated"],
    );
    assert!(world.get(&SERVICE, "new").await.is_object());

    world.run_pods().await;
    world.k("create namespace full").await;
    world.k("-n full create quota one --hard=count/configmaps=1").await;
    world.k("-n full wait quota/one --for=jsonpath={.status.used}").await;
    for name in ["full/first", "full/second"] {
        world.puppet("full/q", with_children(&[config_map(name, "1")]), "ChildrenReady").await;
    }
    assert!(world.get(&CONFIG_MAP, "full/first").await.is_null());
}

#[tokio::test]
async fn a_refused_child_does_not_keep_back_the_one_that_mends_it() {
    let (mut world, _host) = World::serving(&[]).await;
    let quota = Kind::known("v1", "ResourceQuota", "resourcequotas", true);
    install(&world, &[POD, ACCOUNT, CONFIG_MAP, quota.clone()]).await;
    world.run_pods().await;
    let pod = |name: &str, account: &str| {
        let containers = json!([{ "name": "main", "image": "image:1" }]);
        object(&POD, name, json!({ "spec": { "serviceAccountName": account, "containers": containers } }))
    };
    let account = |name| object(&ACCOUNT, name, json!({}));
    world.puppet("p", with_children(&[pod("a", "y"), account("y")]), "ChildrenReady").await;
    world.puppet("p", with_children(&[pod("b", "z"), account("z")]), "ChildrenReady").await;
    world.goes(&ACCOUNT, "y").await;

    let room = |count: &str| object(&quota, "room", json!({ "spec": { "hard": { "count/configmaps": count } } }));
    world.puppet("q", with_children(&[room("0")]), "ChildrenReady").await;
    world.k("wait quota/room --for=jsonpath={.status.used}").await;
    world.puppet("q", with_children(&[config_map("c", "1"), room("1")]), "ChildrenReady").await;
}
