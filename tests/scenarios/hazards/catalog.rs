use crate::harness::*;

const CATALOG: &str = "operon-system/app-catalog";

#[tokio::test]
async fn a_catalog_beyond_one_config_map_spills_over_and_shrinks_again() {
    let (world, _host) = World::serving(&[]).await;
    world.install_puppet(json!({})).await;
    let entries: Value = (0..16).map(|entry| (entry.to_string(), Value::from("v".repeat(16_000)))).collect();
    for number in 0..6 {
        world.puppet(&format!("p{number}"), json!({ "childless": true, "catalog": entries }), "ChildrenReady").await;
    }
    eventually("every entry", async || when(world.catalog().await.len(), |entries| *entries == 96)).await;
    assert_eq!(world.list(&CONFIG_MAP, "operon.dev/catalog=true").await.len(), 2);
    world.k("delete puppets --all --timeout=90s").await;
    assert!(world.catalog().await.is_empty() && world.get(&CONFIG_MAP, "operon-system/app-catalog-1").await.is_null());
}

#[tokio::test]
async fn only_deletion_waits_for_a_catalog_that_cannot_be_written() {
    let (mut world, _host, proxy) = World::proxied(&[]).await;
    world.run_pods().await;
    world.app("old", json!({})).await;
    world.catalog_becomes(&["default.old"]).await;
    let refused = proxy.inject("PATCH app-catalog", Fault::Refuse(500));
    world.apply(&app("new", json!({}))).await;
    world.becomes(&APP, "new", "AllReplicasReady").await;
    world.delete(&APP, "old").await;
    assert_has(&world.becomes(&APP, "old", "CatalogPending").await, &["the proxy says 500"]);
    drop(refused);
    world.goes(&APP, "old").await;
    world.catalog_becomes(&["default.new"]).await;
}

#[tokio::test]
async fn the_catalog_is_restored_after_any_edit_and_keeps_what_is_not_its_own() {
    let (world, _host) = World::serving(&[]).await;
    world.app("greeter", json!({})).await;
    world.catalog_becomes(&["default.greeter"]).await;
    let mut right = world.catalog().await;
    right.insert("README".into(), "ask the platform team".into());
    for edit in [
        json!({ "data": { "default.greeter": "wrong", "default.nobody": "x", "unknown_a.b": "x", "README": right["README"] } }),
        json!({ "metadata": { "labels": null }, "data": { "default.greeter": null } }),
    ] {
        world.patch(&CONFIG_MAP, CATALOG, edit).await;
        eventually("the repair", async || when(world.catalog().await, |catalog| *catalog == right)).await;
    }
    world.delete(&CONFIG_MAP, CATALOG).await;
    world.catalog_becomes(&["default.greeter"]).await;
}

#[tokio::test]
async fn an_entry_outlasts_failed_renders_and_a_restart() {
    let (world, mut host) = World::serving(&[]).await;
    world.install_puppet(json!({})).await;
    world.puppet("p", json!({ "childless": true, "catalog": { "": "main", "docs": "more" } }), "ChildrenReady").await;
    world.catalog_becomes(&["puppet_default.p", "puppet_default.p_docs"]).await;
    world.puppet("p", json!({ "render": "panic" }), "PluginTrapped").await;
    host.stop().await;
    let _host = world.host(&[]).await;
    world.app("p", json!({})).await;
    world.catalog_becomes(&["default.p", "puppet_default.p", "puppet_default.p_docs"]).await;
    world.puppet("p", json!({ "childless": true, "catalog": { "docs": "more" } }), "ChildrenReady").await;
    world.catalog_becomes(&["default.p", "puppet_default.p_docs"]).await;
}
