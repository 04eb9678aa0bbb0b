//! `operon capture`.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::harness::*;

#[tokio::test]
async fn a_live_object_replays_offline_with_no_secret_in_its_case() {
    let (mut world, _host) = World::serving(&[]).await;
    world.install_puppet(json!({ "generates": true, "reads": [["v1", "Secret", "secrets", true]] })).await;
    world.run_pods().await;
    world.k("create namespace shop").await;
    world.k("-n shop create secret generic theirs --from-literal=key=read-hunter2 --from-literal=word=shop").await;
    world.apply(&app("shop/greeter", json!({ "replicas": 2 }))).await;
    let login = object(
        &Kind::SECRET,
        "shop/login",
        json!({ "stringData": { "url": "db://<secret>@host", "own": "own-hunter2" } }),
    );
    let mut spec = with_children(&[login]);
    (spec["secrets"], spec["reads"]) = (json!([{ "name": "token" }]), json!([{ "kind": "Secret", "name": "theirs" }]));
    world.puppet("shop/p", spec, "ChildrenReady").await;
    world.becomes(&APP, "shop/greeter", "AllReplicasReady").await;

    let greeter = world.operon(&["capture", "dotnetapp/greeter", "-n", "shop"]).await.ok();
    assert_has(&greeter, &["reason: AllReplicasReady", "readyReplicas: 2"]);
    let puppet = world.operon(&["capture", "puppets/shop/p"]).await.ok();
    let token = world.get(&Kind::SECRET, "shop/p-puppet-generated").await["data"]["token"].take();
    let token = String::from_utf8(BASE64_STANDARD.decode(text(&token)).unwrap()).unwrap();
    for secret in [&token, "read-hunter2", "own-hunter2"] {
        assert!(!puppet.contains(secret) && !puppet.contains(&BASE64_STANDARD.encode(secret)), "{puppet}");
    }
    assert_has(&puppet, &["name: theirs", "namespace: shop", "redacted-", "reason: ChildrenReady"]);
    assert_has(&world.operon(&["capture", "dotnetap/greeter"]).await.failed(), &["did you mean `DotnetApp`?"]);

    drop(world);
    let desk = Desk::new();
    desk.write("tests/greeter.yaml", &greeter).write("tests/puppet.yaml", puppet);
    assert_has(&desk.operon("test").ok(), &["2 passed"]);
    desk.write("tests/greeter.yaml", greeter.replace("config: {}", "config: { labels: { team: web } }"));
    assert_has(&desk.operon("test").stdout, &["labels.team: expected nothing", "1 failed"]);
}
