//! Where plugins come from, and how their bytes are kept.

use std::{fs, os::unix::fs::PermissionsExt};

use operon_core::{digest::Digest, revision::ledger::Ledger};

use crate::harness::{
    registry::{PASSWORD, Registry},
    *,
};

async fn status(world: &World, plugin: &str) -> Value {
    world.plugin_becomes(plugin, "Serving").await;
    world.get(&Kind::PLUGIN, plugin).await["status"].take()
}

#[tokio::test]
async fn oras_and_operon_read_each_others_artifacts() {
    let (world, _host) = World::serving(&[]).await;
    let registry = Registry::start(&world).await;
    let (component, ours) = (fs::read(guest("puppet")).unwrap(), registry.reference("ours"));
    let pinned = registry.push(&world, &guest("puppet"), "ours").await;
    assert_eq!(pinned, format!("{ours}@{}", world.tool(&format!("oras resolve {ours}")).await.ok().trim()));
    world.tool(&format!("oras pull {ours}")).await.ok();
    assert_eq!(fs::read(world.path("plugin.wasm")).unwrap(), component);
    let fetch = async |what: &str| {
        serde_json::from_str::<Value>(&world.tool(&format!("oras manifest {what} {ours}")).await.ok()).unwrap()
    };
    let (manifest, config) = (fetch("fetch").await, fetch("fetch-config").await);
    assert_eq!(
        [&manifest["config"]["mediaType"], &manifest["layers"][0]["mediaType"]],
        ["application/vnd.wasm.config.v0+json", "application/wasm"]
    );
    assert_eq!(
        [&config["architecture"], &config["os"], &config["layerDigests"][0]],
        [&json!("wasm"), &json!("wasip2"), &json!(Digest::of(&component))]
    );
    let exports = ["dependencies", "finalizer", "reconciler"].map(|name| format!("operon:plugin/{name}@1.0.0"));
    assert_eq!(config["component"]["exports"], json!(exports));

    let theirs = registry.reference("theirs");
    world.file("wasm-config.json", "{}");
    world.tool(&format!("oras push {theirs} --config wasm-config.json:application/vnd.wasm.config.v0+json plugin.wasm:application/wasm")).await.ok();
    let flags = ["--ca-file", &registry.ca, "--pull-secret", "registry", "--wait"];
    world.install(&format!("oci://{theirs}"), json!({}), &flags).await.ok();
    world.puppet("p", with_children(&[config_map("child", "1")]), "ChildrenReady").await;

    world.tool(&format!("oras push {} wasm-config.json", registry.reference("other"))).await.ok();
    assert_has(
        &world.install(&format!("oci://{}", registry.reference("other")), json!({}), &flags).await.failed(),
        &["isn't a Wasm artifact"],
    );
    assert_has(
        &world.operon(&["push", &registry.ca, &format!("oci://{ours}"), "--ca-file", &registry.ca]).await.failed(),
        &["isn't WebAssembly"],
    );
}

#[tokio::test]
async fn push_takes_its_login_from_dockers_helper_and_says_when_it_has_none() {
    let world = World::new().await;
    let registry = Registry::start(&world).await;
    let push = async |docker_config: Value| {
        world.file(".docker/config.json", docker_config.to_string());
        let mut command = operon();
        command.args([
            "push",
            &guest("puppet"),
            &format!("oci://{}", registry.reference("1")),
            "--ca-file",
            &registry.ca,
        ]);
        command.env("DOCKER_CONFIG", world.path(".docker")).env("PATH", world.path(""));
        Ran::aside(command).await
    };
    assert_has(&push(json!({})).await.failed(), &["credentials"]);
    assert_has(&push(json!({ "credsStore": "vault" })).await.failed(), &["can't run docker-credential-vault"]);
    let helper = world.file(
        "docker-credential-vault",
        format!("#!/bin/sh\necho '{}'\n", json!({ "Username": "user", "Secret": PASSWORD })),
    );
    fs::set_permissions(helper, fs::Permissions::from_mode(0o755)).unwrap();
    push(json!({ "credHelpers": { &registry.address: "vault" } })).await.ok();
}

#[tokio::test]
async fn what_keeps_the_host_from_pulling_is_said_on_the_plugin() {
    let (world, host) = World::serving(&[]).await;
    world.install_puppet(json!({})).await;
    let registry = Registry::start(&world).await;
    let component = with_padding(guest("puppet"), 1);
    registry.push(&world, &world.file("other.wasm", &component), "1").await;
    let absent = format!("{}@{}", registry.reference("1"), Digest::of("nothing"));
    for (field, value, expected) in [
        ("ca", Value::Null, "give its CA"),
        ("pullSecret", Value::Null, "credentials"),
        ("pullSecret", "typo".into(), "there is no Secret operon-system/typo"),
        ("oci", registry.reference("2").into(), "manifest unknown"),
        ("oci", absent.into(), "manifest unknown"),
        ("oci", "site:1".into(), "isn't a reference"),
    ] {
        let mut patch = registry.as_source(&registry.reference("1"));
        patch["spec"]["source"][field] = value;
        world.patch(&Kind::PLUGIN, "puppet", patch).await;
        assert_has(&world.plugin_becomes("puppet", "SourceUnavailable").await, &[expected, "goes on serving"]);
    }
    // The registry's storage is tampered with.
    let digest = Digest::of(&component);
    let stored =
        world.path(&format!("registry/docker/registry/v2/blobs/sha256/{}/{}/data", &digest.hex()[..2], digest.hex()));
    let mut forged = component.clone();
    *forged.last_mut().unwrap() ^= 1;
    fs::write(&stored, forged).unwrap();
    world.patch(&Kind::PLUGIN, "puppet", registry.as_source(&registry.reference("1"))).await;
    assert_has(&world.plugin_becomes("puppet", "SourceUnavailable").await, &["digest"]);
    fs::write(&stored, component).unwrap();
    world.plugin_becomes("puppet", "Serving").await;
    assert!(!host.log().contains(PASSWORD));
}

#[tokio::test]
async fn a_tag_resolves_once_and_restart_and_rollback_need_no_registry_even_at_20_mib() {
    let (world, mut host) = World::serving(&[]).await;
    world.install_puppet(json!({})).await;
    let mut registry = Registry::start(&world).await;
    let large = registry.push(&world, &world.file("large.wasm", with_padding(guest("puppet"), 20 << 20)), "1").await;
    let small = world.file("small.wasm", with_padding(guest("puppet"), 2));
    let by_digest = registry.push(&world, &small, "2").await.replace(":2@", "@");
    world.patch(&Kind::PLUGIN, "puppet", registry.as_source(&registry.reference("1"))).await;
    let first = status(&world, "puppet").await;
    assert!(large.ends_with(text(&first["manifest"])));

    registry.push(&world, &small, "1").await;
    host.stop().await;
    host = world.host(&[]).await;
    world.puppet("p", with_children(&[config_map("child", "1")]), "ChildrenReady").await;
    assert_eq!(status(&world, "puppet").await["revision"], first["revision"]);
    world.patch(&Kind::PLUGIN, "puppet", registry.as_source(&by_digest)).await;
    assert_ne!(status(&world, "puppet").await["revision"], first["revision"]);

    registry.stop();
    host.stop().await;
    let _host = world.host(&["--cache-dir", &world.path("cold-cache")]).await;
    world.puppet("p", with_children(&[config_map("child", "2")]), "ChildrenReady").await;
    world.patch(&Kind::PLUGIN, "puppet", registry.as_source(&registry.reference("1"))).await;
    assert_eq!(status(&world, "puppet").await["revision"], first["revision"]);
    world.until(&PUPPET, "p", |puppet| puppet["status"]["operon"]["revision"] == first["revision"]).await;
}

#[tokio::test]
async fn a_dry_run_is_all_that_a_client_side_apply_needs() {
    let (world, _host) = World::serving(&[]).await;
    let large = world.file("large.wasm", with_padding(guest("puppet"), 1 << 20));
    let printed = Ran::of(operon().args(["install", &large, "--dry-run"])).ok();
    let kinds: Vec<_> = serde_saphyr::from_multiple::<Value>(&printed)
        .unwrap()
        .iter()
        .map(|object| text(&object["kind"]).to_owned())
        .collect();
    assert_eq!((kinds[0].as_str(), kinds[kinds.len() - 1].as_str()), ("CustomResourceDefinition", "Plugin"));
    assert!(kinds.iter().filter(|kind| *kind == "ConfigMap").count() > 5);
    let manifests = world.file("plugin.yaml", printed);
    world.k(&format!("apply -f {manifests}")).await;
    world.plugin_becomes("puppet", "Serving").await;
    world.puppet("p", with_children(&[config_map("child", "1")]), "ChildrenReady").await;
    // The host has left nothing for a GitOps tool to see as drift.
    world.k(&format!("diff -f {manifests}")).await;
}

#[tokio::test]
async fn bytes_that_no_kept_revision_uses_are_collected() {
    let (world, _host) = World::serving(&["--collect-after=2s"]).await;
    let is_stored = async |bytes: &[u8]| {
        !world.list(&CONFIG_MAP, &format!("operon.dev/blob={}", &Digest::of(bytes).hex()[..32])).await.is_empty()
    };
    let (first, second) = (fs::read(guest("puppet")).unwrap(), with_padding(guest("puppet"), 1));
    world.install_puppet(json!({})).await;
    operon_client::store::write(&world.api, HOST_NAMESPACE, b"never named").await.unwrap();
    for number in 1..=5 {
        if number == 5 {
            eventually("the stray bytes to go", async || when(is_stored(b"never named").await, |stored| !stored)).await;
            assert!(is_stored(&first).await, "it can still be gone back to");
        }
        world.install(&world.file("second.wasm", &second), json!({ "number": number }), &["--wait"]).await.ok();
    }
    eventually("the first component to go", async || when(is_stored(&first).await, |stored| !stored)).await;
    assert!(is_stored(&second).await && is_stored(br#"{"number":1}"#).await);
    world.operon(&["uninstall", "puppet"]).await.ok();
    eventually("the second to go", async || when(is_stored(&second).await, |stored| !stored)).await;
}

#[tokio::test]
async fn a_host_with_another_built_in_changes_no_revision_until_it_is_taken() {
    let (world, mut host) = World::serving(&[]).await;
    host.stop().await;
    // The ledger and the store as a host with an older build of the plugin would have left them.
    let (current, older) =
        (repository("plugins/builtin/dotnetapp.wasm"), with_padding(repository("plugins/builtin/dotnetapp.wasm"), 1));
    operon_client::store::write(&world.api, HOST_NAMESPACE, older.clone()).await.unwrap();
    let mut ledger =
        Ledger::read(&world.api.get(&CONFIG_MAP, &Ledger::name(HOST_NAMESPACE, "dotnetapp")).await.unwrap().unwrap())
            .unwrap();
    let revision = &mut ledger.revisions[0];
    revision.code.digest = Digest::of(&older);
    revision.id = operon_core::revision::id::RevisionId::of(&revision.code.digest, &revision.config);
    (ledger.serving, ledger.resolved) = (Some(revision.id.clone()), vec![revision.code.clone()]);
    world.apply(&ledger.config_map(HOST_NAMESPACE, "dotnetapp")).await;

    let _host = world.host(&[]).await;
    world.operon(&["setup", "--no-deployment"]).await.ok();
    let newer = json!(Digest::of(fs::read(current).unwrap()));
    world.until(&Kind::PLUGIN, "dotnetapp", |plugin| plugin["status"]["newerBuiltin"] == newer).await;
    assert_eq!(world.app("greeter", json!({})).await["status"]["operon"]["revision"], json!(ledger.serving));
    world.operon(&["install", "builtin:dotnetapp", "--wait"]).await.ok();
    let taken = status(&world, "dotnetapp").await;
    assert!(taken["newerBuiltin"].is_null() && taken["revision"] != json!(ledger.serving));
}
