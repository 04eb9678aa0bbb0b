//! Losing the record is not a fresh start.

use super::*;

const LEDGER: &str = "operon-system/plugin-shop";
const DELETE_BLOBS: &str = "delete configmap --namespace=operon-system --selector=operon.dev/blob";

async fn apply_again(world: &World) {
    let spec = world.get(&Kind::PLUGIN, "shop").await["spec"].take();
    world.k("delete plugin shop").await;
    world.apply(&object(&Kind::PLUGIN, "shop", json!({ "spec": spec }))).await;
}

async fn assert_is_served(world: &World, name: &str) {
    let service = world.get(&SERVICE, name).await;
    world.delete(&SERVICE, name).await;
    world.returns(&SERVICE, &service).await;
}

#[tokio::test]
async fn a_refused_revision_and_an_unapproved_prune_still_wait_once_the_ledger_or_the_plugin_has_gone() {
    let (world, mut host) = shops(3, &with_claims(json!({})), json!({ "storage": true })).await;
    set_policy(&world, json!({ "deadline": "3s" })).await;
    install(&world, &with_claims(with_proxy("broken:1"))).await;
    world.plugin_becomes("shop", "RolledBack").await;
    ready(&world, 3).await;

    let quiet = world.settled_with(&[DEPLOYMENT, SERVICE]).await;
    host.stop().await;
    world.delete(&CONFIG_MAP, LEDGER).await;
    let _host = world.host(&[]).await;
    plugin_says(&world, "AwaitingApproval", &["The ledger was lost", "It changes 3 of", "goes on serving"]).await;
    apply_again(&world).await;
    plugin_says(&world, "AwaitingApproval", &["The ledger was lost"]).await;
    world.assert_no_child_writes_since(quiet);
    assert_is_served(&world, "shop-0").await;
    // The gate still stands, and so does the way back.
    rollout(&world, "approve").await.ok();
    world.plugin_becomes("shop", "RolledBack").await;
    assert_eq!((reached(&world, "broken:1").len(), running(&world, "proxy:1").await.len()), (1, 3));

    install(&world, &json!({})).await;
    plugin_says(&world, "AwaitingApproval", &["prune 3 of kind PersistentVolumeClaim"]).await;
    apply_again(&world).await;
    plugin_says(&world, "AwaitingApproval", &["prune 3 of kind PersistentVolumeClaim"]).await;
    assert_no_claim_was_deleted(&world);
}

#[tokio::test]
async fn a_running_host_writes_back_what_is_lost_and_the_advice_mends_what_it_cannot() {
    let (world, mut host) = shops(2, &json!({}), json!({})).await;
    let first = world.get(&CONFIG_MAP, LEDGER).await["data"].take();
    set_policy(&world, json!({ "steps": [1, "approve"] })).await;
    install(&world, &with_proxy("proxy:2")).await;
    world.plugin_becomes("shop", "AwaitingApproval").await;
    let blobs = async || world.list(&CONFIG_MAP, "operon.dev/blob").await.len();
    let (stored, quiet) = (blobs().await, world.settled_with(&[DEPLOYMENT, SERVICE]).await);
    world.k(DELETE_BLOBS).await;
    eventually("the blobs", async || when(blobs().await, |count| *count == stored)).await;
    for damage in [json!({ "ledger": "{\"serv" }), json!({ "ledger": "{}" }), first.clone()] {
        world.patch(&CONFIG_MAP, LEDGER, json!({ "data": damage })).await;
        world.until(&CONFIG_MAP, LEDGER, |ledger| text(&ledger["data"]["ledger"]).contains("\"target\"")).await;
    }
    host.stop().await;
    host = world.host(&[]).await;
    host.leads().await;
    world.settled().await;
    world.assert_no_child_writes_since(quiet);
    rollout(&world, "approve").await.ok();
    rollout(&world, "status").await.ok();

    // An older copy would take both shops back to the first revision.
    let quiet = world.settled().await;
    host.stop().await;
    world.patch(&CONFIG_MAP, LEDGER, json!({ "data": first })).await;
    host = world.host(&[]).await;
    world.event("shop", "LedgerRebuilt").await;
    world.plugin_becomes("shop", "Serving").await;

    // With no bytes left of what the shops run, only their source and config can serve them as they are.
    host.stop().await;
    world.patch(&CONFIG_MAP, LEDGER, json!({ "data": { "ledger": "?" } })).await;
    world.k(DELETE_BLOBS).await;
    world.patch(&Kind::PLUGIN, "shop", json!({ "spec": { "config": with_proxy("broken:1") } })).await;
    let _host = world.host(&[]).await;
    let advice = world.plugin_becomes("shop", "LedgerUnreadable").await;
    world.k(advice.split_once("Run: kubectl ").unwrap().1).await;
    plugin_says(&world, "AwaitingApproval", &["It changes 2 of", "until its source and config are in the spec"]).await;
    world.install("builtin:template", template(&with_proxy("proxy:2")), &["--wait"]).await.ok();
    world.assert_no_child_writes_since(quiet);
    assert_is_served(&world, "shop-1").await;
}

#[tokio::test]
async fn a_rollback_to_a_revision_whose_bytes_are_lost_says_so_at_once() {
    let (world, mut host) = shops(2, &json!({}), json!({})).await;
    install(&world, &with_proxy("broken:1")).await;
    until_running(&world, "broken:1", 1).await;
    host.stop().await;
    world.k(DELETE_BLOBS).await;
    let _host = world.host(&[]).await;
    rollout(&world, "undo").await.ok();
    plugin_says(&world, "RollingBack", &["can't be loaded", "until its source and config are in the spec"]).await;

    world.install("builtin:template", template(&json!({})), &["--wait"]).await.ok();
    until_running(&world, "proxy:1", 2).await;
}
