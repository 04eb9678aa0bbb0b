use jiff::Timestamp;
use operon_core::k8s::rejection::Meaning;

use crate::harness::*;

async fn with_puppets(config: Value) -> (World, Host, Proxy) {
    let (world, host, proxy) = World::proxied(&["--backoff=200ms"]).await;
    world.install_puppet(config).await;
    (world, host, proxy)
}

/// The plan's ownership checks rest on these answers.
#[tokio::test]
async fn preconditions_on_an_apply_mean_what_the_plan_takes_them_to() {
    let (world, _host) = World::serving(&[]).await;
    for plain in
        [deployment("d", "d", json!({})), service("s"), config_map("c", "1"), app("operon-system/a", json!({}))]
    {
        let (kind, name) = (kind_of(&plain), Name::of(&plain).to_string());
        let apply = async |field: &str, value: &str| {
            let mut guarded = plain.clone();
            guarded["metadata"][field] = value.into();
            world.api.apply(&kind, &guarded).await.map_err(|error| error.meaning())
        };
        let first = apply("resourceVersion", "1").await.unwrap();
        assert_eq!(apply("resourceVersion", "1").await.unwrap_err(), Meaning::Stale, "{name} exists");
        world.delete(&kind, &name).await;
        assert_eq!(apply("uid", &first.uid).await.unwrap_err(), Meaning::Stale, "{name} is gone");
        world.apply(&plain).await;
        assert_eq!(apply("uid", &first.uid).await.unwrap_err(), Meaning::Stale, "{name} is replaced");
    }
}

#[tokio::test]
async fn an_object_that_has_a_childs_name_is_untouched_until_it_goes() {
    let (world, _host) = World::serving(&["--backoff=200ms"]).await;
    let theirs = world.apply(&service("greeter")).await;
    world.apply(&app("greeter", json!({}))).await;
    assert_has(&world.becomes(&APP, "greeter", "ChildConflict").await, &["Service default/greeter already exists"]);
    let_pass(1.0).await;
    assert_eq!(world.get(&SERVICE, "greeter").await, theirs);
    assert!(world.get(&DEPLOYMENT, "greeter").await.is_null(), "a sibling could lead traffic to what isn't ours");

    world.delete(&SERVICE, "greeter").await;
    world.becomes(&APP, "greeter", "WaitingForReplicas").await;
    assert_eq!(world.get(&SERVICE, "greeter").await["spec"]["ports"][0]["port"], 80);
}

#[tokio::test]
async fn our_labels_without_our_owner_uid_make_nothing_ours() {
    let (world, _host, _proxy) = with_puppets(json!({})).await;
    world.puppet("p", with_children(&[config_map("real", "1")]), "ChildrenReady").await;
    let real = world.get(&CONFIG_MAP, "real").await["metadata"].clone();
    let mut earlier_parent = real["ownerReferences"].clone();
    earlier_parent[0]["uid"] = "00000000-0000-0000-0000-000000000000".into();
    world.k("create namespace other").await;
    let mut copies = Vec::new();
    for (name, owners) in
        [("unowned", Value::Null), ("stale", earlier_parent), ("other/afar", real["ownerReferences"].clone())]
    {
        let metadata =
            json!({ "labels": real["labels"], "annotations": real["annotations"], "ownerReferences": owners });
        let copy = object(&CONFIG_MAP, name, json!({ "metadata": metadata }));
        copies.push((
            name,
            world.api.clone().with_manager("puppet-operator").apply(&CONFIG_MAP, &copy).await.unwrap().value(),
        ));
    }
    world.puppet("p", json!({ "childless": true }), "ChildrenReady").await;
    world.goes(&CONFIG_MAP, "real").await;

    // Nor can one parent take another's child.
    world.puppet("p", with_children(&[config_map("shared", "p")]), "ChildrenReady").await;
    assert_has(
        &world.puppet("q", with_children(&[config_map("shared", "q")]), "ChildConflict").await,
        &["another Puppet p controls it"],
    );
    world.puppet("r", with_children(&[config_map("stale", "r")]), "ChildConflict").await;
    for (name, copy) in copies {
        assert_eq!(world.get(&CONFIG_MAP, name).await, copy);
    }
}

#[tokio::test]
async fn a_child_that_is_replaced_between_our_look_and_our_write_survives() {
    let (world, _host, proxy) = with_puppets(json!({})).await;
    for (verb, name, next, reason) in [
        ("DELETE", "pruned", json!({ "childless": true }), "ChildrenReady"),
        ("PATCH", "updated", with_children(&[config_map("updated", "2")]), "ChildConflict"),
    ] {
        world.puppet(name, with_children(&[config_map(name, "1")]), "ChildrenReady").await;
        let held = proxy.inject(&format!("{verb} /configmaps/{name}"), Fault::Hold);
        world.apply(&puppet(name, next)).await;
        held.is_hit().await;
        world.delete(&CONFIG_MAP, name).await;
        let replacement = world.apply(&config_map(name, "theirs")).await;
        drop(held);
        world.becomes(&PUPPET, name, reason).await;
        assert_eq!(world.get(&CONFIG_MAP, name).await, replacement);
    }
}

#[tokio::test]
async fn output_that_is_refused_causes_no_write_at_all() {
    let (world, _host, _proxy) = with_puppets(json!({})).await;
    world.puppet("p", with_children(&[config_map("kept", "1")]), "ChildrenReady").await;
    let started = Timestamp::now();
    let altered = |field: &str, value: Value| {
        let mut child = config_map("bad", "1");
        child["metadata"][field] = value;
        child
    };
    for (bad, expected) in [
        (config_map("kube-system/bad", "1"), "in the namespace kube-system"),
        (object(&Kind::SERVICE_ACCOUNT, "bad", json!({})), "doesn't declare the kind v1 ServiceAccount"),
        (altered("ownerReferences", json!([{ "kind": "Node", "name": "n" }])), "ownerReferences"),
        (altered("generateName", "bad-".into()), "generateName"),
        (config_map("innocent", "2"), "is also the child"),
    ] {
        let mut spec = with_children(&[config_map("innocent", "1"), bad]);
        (spec["children"][1]["key"], spec["catalog"]) = ("bad".into(), json!({ "": "entry" }));
        assert_has(&world.puppet("p", spec, "InvalidOutput").await, &[expected]);
    }
    assert_has(&world.puppet("p", json!({ "children": [] }), "InvalidOutput").await, &["no children"]);
    let newer = json!({ "children": [{ "key": "a", "object": config_map("a", "1"), "options": { "adopt": true } }] });
    assert_has(&world.puppet("p", newer, "InvalidOutput").await, &["the option `adopt`"]);
    let inside = with_children(&[config_map("operon-system/app-catalog", "1")]);
    assert_has(&world.puppet("operon-system/p", inside, "InvalidOutput").await, &["the host's own"]);
    let long = json!({ "childless": true, "catalog": { "": "entry" } });
    assert_has(&world.puppet(&"n".repeat(250), long, "InvalidOutput").await, &["catalog key", "at most 253"]);
    world.assert_no_child_writes_since(started);
    assert!(world.catalog().await.is_empty() && world.get(&CONFIG_MAP, "kept").await.is_object());
}

#[tokio::test]
async fn a_lagging_child_cache_still_gives_exactly_one_child() {
    let (world, mut host, proxy) = World::proxied(&[]).await;
    world.host_behind(&proxy, &[]).await.says("following").await;
    world.settled().await;
    let _lag = [proxy.inject("WATCH /deployments", Fault::Lag), proxy.inject("WATCH /services", Fault::Lag)];
    world.app("greeter", json!({})).await;
    let first = world.get(&DEPLOYMENT, "greeter").await;
    world.app("greeter", json!({ "image": "greeter:2" })).await;
    // The follower has never seen these children.
    host.stop().await;
    world.app("greeter", json!({ "image": "greeter:3" })).await;
    let deployments = world.list(&DEPLOYMENT, "").await;
    assert_eq!(
        deployments.iter().map(|one| (uid(one), text(&container(one)["image"]))).collect::<Vec<_>>(),
        [(uid(&first), "greeter:3")]
    );
}

#[tokio::test]
async fn a_lagging_parent_cache_never_reverts_a_child() {
    let (world, mut leader) = World::serving(&[]).await;
    world.app("greeter", json!({})).await;
    let proxy = Proxy::start(&world).await;
    let follower = world.host_behind(&proxy, &[]).await;
    follower.metric_reaches("operon_parents", &[], 1.0).await;
    let _lag = proxy.inject("WATCH /dotnetapps", Fault::Lag);
    world.app("greeter", json!({ "image": "greeter:2" })).await;
    let quiet = world.settled().await;
    leader.stop().await;
    follower.metric_reaches("operon_reconciles_total", &[], 1.0).await;
    world.assert_no_child_writes_since(quiet);
}

#[tokio::test]
async fn a_cluster_scoped_parent_writes_only_to_namespaces_that_it_owns_or_is_granted() {
    let kinds = json!([["v1", "Namespace", "namespaces", false], ["v1", "ConfigMap", "configmaps", true]]);
    let (world, _host, _proxy) = with_puppets(json!({ "scope": "Cluster", "kinds": kinds })).await;
    let tenant = async |name: &str, children: &[Value], reason: &str| {
        world.apply(&object(&CLUSTER_PUPPET, name, json!({ "spec": with_children(children) }))).await;
        world.becomes(&CLUSTER_PUPPET, name, reason).await
    };
    let with_namespace =
        |name: &str| [config_map(&format!("{name}/quota"), "1"), object(&Kind::NAMESPACE, name, json!({}))];
    tenant("red", &with_namespace("red"), "ChildrenReady").await;
    assert!(world.get(&CONFIG_MAP, "red/quota").await.is_object());

    let system = world.get(&Kind::NAMESPACE, "kube-system").await;
    assert_has(
        &tenant("kube-system", &with_namespace("kube-system"), "ChildConflict").await,
        &["Namespace kube-system already exists"],
    );
    assert_has(
        &tenant("guest", &[config_map("kube-system/quota", "1")], "InvalidOutput").await,
        &["spec.grants.namespaces"],
    );
    assert_eq!(
        (world.get(&Kind::NAMESPACE, "kube-system").await, world.get(&CONFIG_MAP, "kube-system/quota").await),
        (system, Value::Null)
    );

    world.patch(&Kind::PLUGIN, "puppet", json!({ "spec": { "grants": { "namespaces": ["kube-system"] } } })).await;
    world.becomes(&CLUSTER_PUPPET, "guest", "ChildrenReady").await;
    let granted = world.get(&CONFIG_MAP, "kube-system/quota").await;
    world.delete(&CONFIG_MAP, "kube-system/quota").await;
    world.returns(&CONFIG_MAP, &granted).await;
}
