use jiff::Timestamp;

use crate::harness::*;

#[tokio::test]
async fn the_host_fights_no_cascade_even_when_it_sees_the_children_go_first() {
    let (mut world, _host, proxy) = World::proxied(&[]).await;
    world.run_pods().await;
    let modes = ["background", "foreground", "orphan"];
    for mode in modes {
        world.apply(&app(mode, json!({}))).await;
        world.becomes(&APP, mode, "AllReplicasReady").await;
    }
    let quiet = world.settled().await;
    let lag = proxy.inject("WATCH /dotnetapps", Fault::Lag);
    for mode in modes {
        world.k(&format!("delete dotnetapp {mode} --cascade={mode} --wait=false")).await;
    }
    world.goes(&DEPLOYMENT, "foreground").await;
    world.until(&DEPLOYMENT, "orphan", |child| child["metadata"]["ownerReferences"].is_null()).await;
    drop(lag);
    for mode in modes {
        world.goes(&APP, mode).await;
    }
    world.goes(&DEPLOYMENT, "background").await;
    world.assert_no_child_writes_since(quiet);
    assert!(world.catalog().await.is_empty() && world.get(&DEPLOYMENT, "orphan").await.is_object());

    // The orphans still name their parent, as restored children do, so a new one of that name takes them back.
    let (orphan, parent) = (world.get(&DEPLOYMENT, "orphan").await, world.app("orphan", json!({})).await);
    let rejoined = world.get(&DEPLOYMENT, "orphan").await;
    assert_eq!(
        [uid(&rejoined), text(&rejoined["metadata"]["ownerReferences"][0]["uid"])],
        [uid(&orphan), uid(&parent)]
    );
}

#[tokio::test]
async fn a_stale_event_for_a_deleted_parent_creates_nothing() {
    let (world, host, proxy) = World::proxied(&[]).await;
    world.app("greeter", json!({})).await;
    let quiet = world.settled().await;
    let lag = proxy.inject("WATCH /dotnetapps", Fault::Lag);
    world.patch(&APP, "greeter", json!({ "metadata": { "finalizers": null } })).await;
    world.delete(&APP, "greeter").await;
    let so_far = host.metric("operon_reconciles_total", &[]).await;
    world.delete(&DEPLOYMENT, "greeter").await;
    host.metric_reaches("operon_reconciles_total", &[], so_far + 1.0).await;
    drop(lag);
    world.catalog_becomes(&[]).await;
    world.assert_no_child_writes_since(quiet);
}

#[tokio::test]
async fn a_namespace_goes_even_while_the_plugin_traps_or_cannot_load() {
    let (mut world, mut host) = World::serving(&[]).await;
    world.install_puppet(json!({})).await;
    world.run_pods().await;
    for namespace in ["first", "second"] {
        world.k(&format!("create namespace {namespace}")).await;
        let mut spec = with_children(&[config_map(&format!("{namespace}/c"), "1")]);
        spec["catalog"] = json!({ "": "entry" });
        world.puppet(&format!("{namespace}/p"), spec, "ChildrenReady").await;
    }
    world.catalog_becomes(&["puppet_first.p", "puppet_second.p"]).await;
    world.puppet("first/p", json!({ "render": "panic" }), "PluginTrapped").await;
    world.delete(&Kind::NAMESPACE, "first").await;
    world.goes(&Kind::NAMESPACE, "first").await;

    host.stop().await;
    world.k("-n operon-system delete configmaps -l operon.dev/blob").await;
    let _host = world.host(&[]).await;
    world.plugin_becomes("puppet", "SourceUnavailable").await;
    world.catalog_becomes(&["puppet_second.p"]).await;
    world.delete(&Kind::NAMESPACE, "second").await;
    world.goes(&Kind::NAMESPACE, "second").await;
    assert!(world.catalog().await.is_empty());
}

#[tokio::test]
async fn the_entry_goes_even_if_someone_strips_the_finalizer() {
    let (world, mut host) = World::serving(&[]).await;
    for name in ["gone", "stays"] {
        world.app(name, json!({})).await;
    }
    world.catalog_becomes(&["default.gone", "default.stays"]).await;
    // As `kubectl replace` or a GitOps tool may: ours comes back, and the other stays.
    world.patch(&APP, "stays", json!({ "metadata": { "finalizers": ["example.com/other"] } })).await;
    world
        .until(&APP, "stays", |app| app["metadata"]["finalizers"] == json!(["example.com/other", "operon.dev/cleanup"]))
        .await;

    host.stop().await;
    world.patch(&APP, "gone", json!({ "metadata": { "finalizers": null } })).await;
    world.delete(&APP, "gone").await;
    let _host = world.host(&[]).await;
    world.catalog_becomes(&["default.stays"]).await;
    world.delete(&APP, "stays").await;
    world.until(&APP, "stays", |app| app["metadata"]["finalizers"] == json!(["example.com/other"])).await;
}

#[tokio::test]
async fn a_child_that_is_slow_to_go_is_waited_for() {
    let (world, _host) = World::serving(&[]).await;
    world.app("greeter", json!({})).await;
    let first =
        world.patch(&SERVICE, "greeter", json!({ "metadata": { "finalizers": ["example.com/load-balancer"] } })).await;
    let started = Timestamp::now();
    world.delete(&SERVICE, "greeter").await;
    let_pass(1.0).await;
    world.assert_no_child_writes_since(started);
    world.patch(&SERVICE, "greeter", json!({ "metadata": { "finalizers": null } })).await;
    world.returns(&SERVICE, &first).await;
}

async fn assert_only_the_plugin_went(world: &World, deployment: &Value) {
    world.goes(&Kind::PLUGIN, "dotnetapp").await;
    assert!(world.get(&APP, "greeter").await["metadata"]["finalizers"].is_null());
    assert_eq!(&world.get(&DEPLOYMENT, "greeter").await, deployment);
    assert!(
        world.catalog().await.is_empty() && world.get(&CONFIG_MAP, "operon-system/plugin-dotnetapp").await.is_null()
    );
}

#[tokio::test]
async fn deleting_a_plugin_frees_its_parents_and_keeps_everything_else() {
    let (world, _host) = World::serving(&[]).await;
    world.app("greeter", json!({})).await;
    world.catalog_becomes(&["default.greeter"]).await;
    let deployment = world.get(&DEPLOYMENT, "greeter").await;
    world.k("delete plugin dotnetapp --cascade=background --timeout=90s").await;
    assert_only_the_plugin_went(&world, &deployment).await;

    // Installed again, it carries on with the same children.
    world.install("builtin:dotnetapp", json!({}), &["--wait"]).await.ok();
    world.catalog_becomes(&["default.greeter"]).await;

    world.k("delete clusterrolebindings -l operon.dev/plugin=dotnetapp").await;
    world.delete(&Kind::PLUGIN, "dotnetapp").await;
    world
        .until(&Kind::PLUGIN, "dotnetapp", |plugin| {
            text(&condition(plugin, "Ready")["message"]).ends_with("run: operon uninstall dotnetapp")
        })
        .await;
    world.operon(&["uninstall", "dotnetapp"]).await.ok();
    assert_only_the_plugin_went(&world, &deployment).await;
    assert!(world.list(&Kind::CLUSTER_ROLE, "operon.dev/plugin").await.is_empty());
}
