//! After an apply, the stored object is what a fresh create would give, or the parent says why not.

use super::{WIDGET, define_widgets, install, node_port, widget, with_pods};
use crate::harness::*;

#[tokio::test]
async fn an_app_that_drops_its_account_runs_as_the_default_one() {
    let (world, _host) = World::serving(&[]).await;
    world.app("greeter", json!({ "serviceAccountName": "powerful" })).await;
    let before = world.get(&DEPLOYMENT, "greeter").await;
    assert_eq!(before["spec"]["template"]["spec"]["serviceAccount"], "powerful");
    world.app("greeter", json!({})).await;
    let after = world.get(&DEPLOYMENT, "greeter").await;
    assert!(!after["spec"].to_string().contains("powerful"), "{after}");
    assert_eq!((uid(&after), &after["metadata"]["generation"]), (uid(&before), &json!(2)), "its pods roll once");
}

#[tokio::test]
async fn a_default_that_nobody_owns_gives_way_and_anothers_field_does_not() {
    let (world, _host) = World::serving(&[]).await;
    install(&world, &[DEPLOYMENT]).await;
    let recreating =
        |name| merged(deployment(name, "a", json!({})), json!({ "spec": { "strategy": { "type": "Recreate" } } }));
    for name in ["plain", "tuned"] {
        world.puppet(name, with_children(&[deployment(name, "a", json!({}))]), "WaitingForReplicas").await;
    }
    let before = world.get(&DEPLOYMENT, "plain").await;
    world.puppet("plain", with_children(&[recreating("plain")]), "WaitingForReplicas").await;
    let after = world.get(&DEPLOYMENT, "plain").await;
    assert_eq!((uid(&after), &after["spec"]["strategy"]), (uid(&before), &json!({ "type": "Recreate" })));

    world.patch(&DEPLOYMENT, "tuned", json!({ "spec": { "strategy": { "rollingUpdate": { "maxSurge": 3 } } } })).await;
    assert_has(
        &world.puppet("tuned", with_children(&[recreating("tuned")]), "ChildRejected").await,
        &["also changed by"],
    );
    assert_eq!(world.get(&DEPLOYMENT, "tuned").await["spec"]["strategy"]["rollingUpdate"]["maxSurge"], 3);
    world.settled().await;
}

#[tokio::test]
async fn a_node_port_that_the_server_keeps_is_reported_or_recreated_away() {
    let (world, _host) = World::serving(&[]).await;
    install(&world, &[SERVICE]).await;
    let spec = |port, recreate| json!({ "children": [child(node_port("s", port), json!({ "recreate": recreate }))] });
    world.puppet("p", spec(Some(30007), false), "ChildrenReady").await;
    world.puppet("p", spec(None, false), "ChildrenReady").await;
    let parent = world.until(&PUPPET, "p", |parent| condition(parent, "Drifted")["reason"] == "FieldKept").await;
    assert_has(text(&condition(&parent, "Drifted")["message"]), &["the node port 30007"]);

    let before = world.get(&SERVICE, "s").await;
    world.puppet("p", spec(None, true), "ChildrenReady").await;
    assert_ne!(world.returns(&SERVICE, &before).await["spec"]["ports"][0]["nodePort"], 30007);
    world.until(&PUPPET, "p", |parent| condition(parent, "Drifted")["status"] != "True").await;
}

#[tokio::test]
async fn recreate_works_whatever_the_refusal_says_unless_a_fresh_create_would_fail_too() {
    let (world, _host) = World::serving(&[]).await;
    define_widgets(&world).await;
    world.k("create serviceaccount runner").await;
    install(&world, &[POD, WIDGET, SERVICE]).await;
    let pod = |name: &str, argument: &str| {
        let containers = json!([{ "name": name, "image": "image:1", "args": [argument] }]);
        object(&POD, "pod", json!({ "spec": { "serviceAccountName": "runner", "containers": containers } }))
    };
    let headless = merged(service("service"), json!({ "spec": { "clusterIP": "None" } }));
    let wrong_port = merged(service("service"), json!({ "spec": { "ports": [{ "port": 99999 }] } }));
    for (first, second, wrong) in [
        (pod("main", "a"), pod("main", "b"), pod("Main", "b")),
        (widget("widget", "a"), widget("widget", "b"), widget("widget", "much too long")),
        (headless, service("service"), wrong_port),
    ] {
        let (kind, name) = (kind_of(&first), text(&first["metadata"]["name"]));
        let send = async |object: &Value, recreate: bool| {
            world
                .apply(&puppet(name, json!({ "children": [child(object.clone(), json!({ "recreate": recreate }))] })))
                .await;
            text(&condition(&world.until(&PUPPET, name, is_observed).await, "Ready")["reason"]).to_owned()
        };
        send(&first, false).await;
        let before = world.exists(&kind, name).await;
        assert_eq!(send(&second, false).await, "ImmutableField", "{name}");
        let reason = send(&wrong, true).await;
        assert!(["ChildRejected", "ImmutableField"].contains(&reason.as_str()), "{name}: {reason}");
        assert_eq!(world.get(&kind, name).await, before);
        send(&second, true).await;
        world.returns(&kind, &before).await;
    }
}

#[tokio::test]
async fn text_arrives_as_it_was_whatever_its_characters() {
    let (world, _host) = World::serving(&[]).await;
    install(&world, &[DEPLOYMENT, CONFIG_MAP]).await;
    let odd = "a\u{85}b\u{7f}c\u{80}\u{9f}\u{2028} \u{2029}\u{feff}\u{fffe}\u{ffff}\u{1f600}\t\r\n/\\ ";
    let pods = with_pods(deployment("d", "a", json!({ "env": [{ "name": "A", "value": odd }] })), json!({}));
    let mut spec = with_children(&[pods, config_map("c", odd)]);
    spec["status"] = json!({ "note": odd });
    world.puppet("p", spec, "WaitingForReplicas").await;
    assert_eq!(container(&world.get(&DEPLOYMENT, "d").await)["env"][0]["value"], odd);
    assert_eq!(world.get(&CONFIG_MAP, "c").await["data"]["key"], odd);
    assert_eq!(world.get(&PUPPET, "p").await["status"]["note"], odd);

    // What `render` prints is the same to kubectl.
    let parent = world.file("parent.json", puppet("q", with_children(&[config_map("printed", odd)])).to_string());
    let printed = world.operon(&["render", &guest("puppet"), "-f", &parent]).await.ok();
    world.k(&format!("create -f {}", world.file("printed.yaml", printed))).await;
    assert_eq!(world.get(&CONFIG_MAP, "printed").await["data"]["key"], odd);
}

#[tokio::test]
async fn a_status_keeps_text_that_a_secret_only_happens_to_hold_and_the_crd_rests() {
    let (world, _host) = World::serving(&[]).await;
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: { name: {{ metadata.name }} }\n\
                  stringData: { database: {{ metadata.name }}, port: '5432', password: {{ secrets.password }} }";
    let config = json!({
        "name": "login",
        "api": { "apiVersion": "example.com/v1", "kind": "Login", "spec": { "required": [], "properties": {} } },
        "secrets": { "password": {} },
        "children": { "login": { "template": secret } },
        "status": {
            "endpoint": { "value": "metadata.name ~ '.shop.svc:5432'" },
            "leak": { "value": "'is ' ~ secrets.password" },
        },
    });
    world.install("builtin:template", config, &["--wait"]).await.ok();
    let kind = Kind::known("example.com/v1", "Login", "logins", true);
    world.apply(&object(&kind, "orders", json!({ "spec": {} }))).await;
    let status = world.until(&kind, "orders", is_ready).await["status"].clone();
    assert_eq!((text(&status["endpoint"]), text(&status["leak"])), ("orders.shop.svc:5432", "is ***"));
    let moment = world.settled().await;
    let_pass(2.0).await;
    assert!(world.writes_since(moment).iter().all(|write| write.resource != "customresourcedefinitions"));
}
