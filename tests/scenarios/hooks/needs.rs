use base64::{Engine, prelude::BASE64_STANDARD};

use super::install;
use crate::harness::*;

const GENERATED: &str = "p-puppet-generated";

#[tokio::test]
async fn a_secret_is_made_once_whatever_befalls_the_host_or_the_parent() {
    let (world, mut host, proxy) = World::proxied(&[]).await;
    install(&world).await;
    let mut spec =
        with_children(&[object(&Kind::SECRET, "login", json!({ "stringData": { "password": "<secret>" } }))]);
    spec["secrets"] = json!([{ "name": "password", "keep": true }]);
    let lost = proxy.inject(&format!("PATCH /secrets/{GENERATED}"), Fault::LoseReply);
    world.apply(&puppet("p", spec.clone())).await;
    let first = world.exists(&Kind::SECRET, GENERATED).await;
    drop(lost);
    let password = async || world.get(&Kind::SECRET, "login").await["data"]["password"].take();
    world.becomes(&PUPPET, "p", "ChildrenReady").await;
    assert_eq!(password().await, first["data"]["password"]);

    host.stop().await;
    let next = world.host(&["--all-at-once"]).await;
    world.install_puppet(json!({ "generates": true })).await;
    world.delete(&PUPPET, "p").await;
    world.goes(&PUPPET, "p").await;
    world.delete(&Kind::SECRET, "login").await;
    world.puppet("p", spec, "ChildrenReady").await;
    assert_eq!(password().await, first["data"]["password"]);

    let stored = world.get(&Kind::SECRET, GENERATED).await;
    world.delete(&Kind::SECRET, GENERATED).await;
    assert_has(&world.becomes(&PUPPET, "p", "SecretLost").await, &[GENERATED, "operon.dev/generated"]);
    assert_eq!(password().await, stored["data"]["password"]);
    world.patch(&PUPPET, "p", annotation("operon.dev/generated", Value::Null)).await;
    eventually("a new password", async || when(password().await, |new| *new != stored["data"]["password"])).await;

    let plain = String::from_utf8(BASE64_STANDARD.decode(text(&stored["data"]["password"])).unwrap()).unwrap();
    let shown = [host.log(), next.log(), world.k("get puppets,events -A -o yaml").await].concat();
    assert!(plain.len() == 24 && !shown.contains(&plain));
}

#[tokio::test]
async fn related_objects_are_followed_within_what_the_plugin_grants() {
    let (world, _host, proxy) = World::proxied(&["--all-at-once"]).await;
    install(&world).await;
    world.k("create namespace other").await;
    let labelled = |name: &str, value: &str| {
        let mut found = config_map(name, value);
        found["metadata"]["labels"] = json!({ "team": "a" });
        found
    };
    for found in [labelled("a", "1"), labelled("other/b", "far"), config_map("named", "n")] {
        world.apply(&found).await;
    }
    let spec = |reads: Value| json!({ "reads": reads, "children": with_children(&[config_map("seen", "<related>")])["children"] });
    let sees = async |wanted: &str| drop(world.until(&CONFIG_MAP, "seen", |seen| seen["data"]["key"] == wanted).await);
    world
        .apply(&puppet(
            "p",
            spec(json!([{ "kind": "ConfigMap", "labels": "team=a" }, { "kind": "ConfigMap", "name": "named" }])),
        ))
        .await;
    sees("1,n").await;
    world.apply(&labelled("c", "3")).await;
    sees("1,3,n").await;
    world.apply(&config_map("a", "unlabelled")).await;
    world.apply(&config_map("named", "m")).await;
    sees("3,m").await;
    world.delete(&CONFIG_MAP, "named").await;
    sees("3").await;

    let far = spec(json!([{ "kind": "ConfigMap", "name": "b", "namespace": "other" }]));
    assert_has(&world.puppet("p", far, "InvalidOutput").await, &["spec.grants.readNamespaces"]);
    world.patch(&Kind::PLUGIN, "puppet", json!({ "spec": { "grants": { "readNamespaces": ["other"] } } })).await;
    sees("far").await;

    // The dotnetapp plugin writes no Secret of the app's, so any list of Secrets without a label is a read.
    world.install("builtin:dotnetapp", json!({ "restartOnChange": true }), &["--wait"]).await.ok();
    let secret = |value: &str| object(&Kind::SECRET, "keys", json!({ "stringData": { "key": value } }));
    world.apply(&secret("first")).await;
    world.apply(&config_map("settings", "1")).await;
    let sources =
        json!({ "envFrom": [{ "secretRef": { "name": "keys" } }, { "configMapRef": { "name": "settings" } }] });
    let mark = |deployment: &Value| {
        deployment["spec"]["template"]["metadata"]["annotations"]["apps.operon.dev/config"].clone()
    };
    let mut marks = Vec::new();
    for name in ["twin", "greeter"] {
        world.app(name, sources.clone()).await;
        marks.push(mark(&world.exists(&DEPLOYMENT, name).await));
    }
    assert!(marks[0].is_string() && marks[0] != marks[1], "the same content must give no same mark: {marks:?}");
    for change in [secret("second"), config_map("settings", "2")] {
        world.apply(&change).await;
        marks.push(mark(&world.until(&DEPLOYMENT, "greeter", |deployment| !marks.contains(&mark(deployment))).await));
    }
    let quiet = world.settled().await;
    world.patch(&Kind::SECRET, "keys", annotation("note", "no content")).await;
    let_pass(1.0).await;
    world.assert_no_child_writes_since(quiet);
    let lists = proxy.seen("/secrets? !labelSelector");
    assert!(
        !lists.is_empty()
            && lists.iter().all(|list| list.line.contains("/namespaces/default/") && list.is_for_metadata),
        "{lists:#?}"
    );
}
