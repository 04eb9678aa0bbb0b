//! With real cosign keys, and no transparency log.

use operon_core::digest::Digest;

use crate::harness::{registry::Registry, *};

const OFFLINE: &str = "--yes --use-signing-config=false --tlog-upload=false";

/// A cluster with the key pairs `ours` and `theirs`, and the flags of a host that trusts `ours`.
async fn with_keys() -> (World, [String; 2]) {
    let world = World::new().await;
    for name in ["ours", "theirs"] {
        world.tool(&format!("cosign generate-key-pair --output-key-prefix {name}")).await.ok();
    }
    let flags = ["--trusted-key".into(), world.path("ours.pub")];
    (world, flags)
}

#[tokio::test]
async fn a_stored_component_needs_a_trusted_signature_of_its_own_bytes() {
    let (world, [flag, key]) = with_keys().await;
    let mut host = world.host(&[]).await;
    world.install_puppet(json!({})).await;
    world.puppet("p", with_children(&[config_map("child", "1")]), "ChildrenReady").await;

    // Keys that are given later hold for what already serves. The built-in plugin needs no signature.
    host.stop().await;
    let _host = world.host(&[&flag, &key]).await;
    assert_has(&world.plugin_becomes("puppet", "Untrusted").await, &["cosign sign-blob"]);
    world.app("greeter", json!({})).await;
    world.apply(&puppet("p", with_children(&[config_map("child", "2")]))).await;

    let sign = async |key: &str, component: &str, format: &str| {
        world.tool(&format!("cosign sign-blob {OFFLINE} --key {key}.key {format} signature {component}")).await.ok();
        world.path("signature")
    };
    let other = world.file("other.wasm", with_padding(guest("puppet"), 1));
    for (key, signed) in [("theirs", guest("puppet")), ("ours", other.clone())] {
        let signature = sign(key, &signed, "--bundle").await;
        assert_has(
            &world.install(&guest("puppet"), json!({}), &["--wait", "--signature", &signature]).await.failed(),
            &["Untrusted"],
        );
    }
    // Calling it a built-in doesn't get it past.
    let disguise = json!({ "builtin": "dotnetapp", "digest": Digest::of(std::fs::read(guest("puppet")).unwrap()), "stored": null });
    world.patch(&Kind::PLUGIN, "puppet", json!({ "spec": { "source": disguise } })).await;
    world.plugin_becomes("puppet", "Untrusted").await;
    assert_eq!(world.get(&CONFIG_MAP, "child").await["data"]["key"], "1");

    for (component, format) in [(guest("puppet"), "--bundle"), (other, "--new-bundle-format=false --output-signature")]
    {
        world
            .install(&component, json!({}), &["--wait", "--signature", &sign("ours", &component, format).await])
            .await
            .ok();
    }
    world.until(&CONFIG_MAP, "child", |child| child["data"]["key"] == "2").await;
    assert_has(
        &world.install(&guest("puppet"), json!({}), &["--signature", &key]).await.failed(),
        &["isn't a signature"],
    );
    assert_has(&world.operon(&["run", &flag, &world.path("ours.key")]).await.failed(), &["no PUBLIC KEY"]);
}

#[tokio::test]
async fn an_artifact_is_signed_in_its_registry_and_stays_trusted_without_it() {
    let (world, [flag, key]) = with_keys().await;
    let mut host = world.host(&[&flag, &key]).await;
    let mut registry = Registry::start(&world).await;
    for (number, format) in ["true", "false"].into_iter().enumerate() {
        let pinned =
            registry.push(&world, &world.file("plugin.wasm", with_padding(guest("puppet"), number + 1)), format).await;
        let sign = async |key: &str| {
            world
                .tool(&format!("cosign sign {OFFLINE} --new-bundle-format={format} --key {key}.key {pinned}"))
                .await
                .ok()
        };
        sign("theirs").await;
        let refused = world
            .install(
                &format!("oci://{pinned}"),
                json!({}),
                &["--ca-file", &registry.ca, "--pull-secret", "registry", "--wait"],
            )
            .await;
        assert_has(&refused.failed(), &["Untrusted", "`cosign sign`"]);
        sign("ours").await;
        world.plugin_becomes("puppet", "Serving").await;
    }
    registry.stop();
    host.stop().await;
    host = world.host(&[&flag, &key]).await;
    world.puppet("p", with_children(&[config_map("child", "1")]), "ChildrenReady").await;

    host.stop().await;
    let _host = world.host(&[&flag, &world.path("theirs.pub")]).await;
    world.until(&Kind::PLUGIN, "puppet", |plugin| condition(plugin, "Stalled")["status"] == "True").await;
}
