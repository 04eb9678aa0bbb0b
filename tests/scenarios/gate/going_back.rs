//! Every way from one revision to another passes the same checks, and going back destroys nothing.

use super::*;

#[tokio::test]
async fn a_rollback_and_an_undo_keep_a_teams_claim_and_restore_a_workload_whose_spec_has_moved_on() {
    let (world, _host) = shops(2, &json!({}), json!({})).await;
    set_policy(&world, json!({ "steps": [1, "approve"] })).await;
    let second = with_claims(json!({ "values": { "proxy": "proxy:2", "strict": false } }));
    install(&world, &second).await;
    world.plugin_becomes("shop", "AwaitingApproval").await;
    let canary = running(&world, "proxy:2").await.remove(0);
    world.patch(&SHOP, &canary, json!({ "spec": { "storage": true, "size": "xl" } })).await;
    let claim = world.exists(&CLAIM, &canary).await;

    // The first revision knows neither claims nor that size.
    rollout(&world, "undo").await.ok();
    until_running(&world, "proxy:1", 2).await;
    assert_has(&remark(&world, &canary, "NotBack").await, &["runs its earlier spec"]);
    plugin_says(&world, "Undone", &["Not back, 1 of the parents", &canary]).await;
    world.patch(&SHOP, &canary, json!({ "spec": { "size": "m" } })).await;
    assert_has(
        &remark(&world, &canary, "ChildKept").await,
        &[&format!("PersistentVolumeClaim default/{canary} holds data")],
    );
    plugin_says(&world, "Undone", &["With a child kept, 1 of the parents", &canary]).await;
    ready(&world, 2).await;

    // An undo of the finished revision leaves where it works the shop that the first can't serve.
    set_policy(&world, json!({ "steps": null })).await;
    rollout(&world, "retry").await.ok();
    rollout(&world, "status").await.ok();
    world.until(&SHOP, &canary, |shop| condition(shop, "Drifted").is_null()).await;
    let other = if canary == "shop-0" { "shop-1" } else { "shop-0" };
    world.patch(&SHOP, other, json!({ "spec": { "size": "xl" } })).await;
    ready(&world, 2).await;
    rollout(&world, "undo").await.ok();
    plugin_says(&world, "Undone", &["Not back, 1 of the parents", other, "With a child kept"]).await;
    assert_eq!(running(&world, "proxy:2").await, [other]);
    assert_eq!(uid(&world.get(&CLAIM, &canary).await), uid(&claim));
    assert_no_claim_was_deleted(&world);
}

#[tokio::test]
async fn a_rollback_puts_back_the_count_and_the_pods_although_a_claim_cannot_shrink() {
    let (world, _host) = shops(1, &with_claims(json!({})), json!({ "storage": true })).await;
    let class = json!({ "provisioner": "example.com/disks", "allowVolumeExpansion": true });
    world
        .apply(&object(&Kind::known("storage.k8s.io/v1", "StorageClass", "storageclasses", false), "roomy", class))
        .await;
    let set_capacity = async |size: &str| {
        let status = json!({ "status": { "phase": "Bound", "capacity": { "storage": size } } });
        world.k(&format!("patch pvc shop-0 --subresource=status --type=merge -p {status}")).await;
    };
    set_capacity("1Gi").await;
    world.k("scale deployment shop-0 --replicas=2").await;
    world.until(&DEPLOYMENT, "shop-0", |one| one["status"]["availableReplicas"] == 2).await;
    ready(&world, 1).await;

    let stopping = json!({ "values": { "replicas": 0 }, "children": { "deployment": { "leave": null } } });
    install(&world, &with_claims(stopping)).await;
    plugin_says(&world, "RolledBack", &["it runs nothing on this revision"]).await;
    assert_eq!(world.get(&DEPLOYMENT, "shop-0").await["status"]["availableReplicas"], 2);

    install(&world, &with_claims(json!({ "values": { "proxy": "broken:1", "disk": "2Gi" } }))).await;
    until_running(&world, "broken:1", 1).await;
    set_capacity("2Gi").await;
    set_policy(&world, json!({ "deadline": "3s" })).await;
    plugin_says(&world, "RolledBack", &["With a child kept, 1 of the parents", "can't change it"]).await;
    until_running(&world, "proxy:1", 1).await;
    ready(&world, 1).await;

    // The claim that stays as it is holds up neither its owner nor the next revision.
    set_policy(&world, json!({ "deadline": null })).await;
    world.install("builtin:template", template(&with_claims(with_proxy("proxy:2"))), &["--wait"]).await.ok();
    until_running(&world, "proxy:2", 1).await;
    assert_no_claim_was_deleted(&world);
}

#[tokio::test]
async fn a_lifted_hold_passes_preflight_approval_and_the_gate() {
    let (world, _host) = shops(4, &with_claims(json!({})), json!({})).await;
    world.patch(&SHOP, "shop-1", json!({ "spec": { "storage": true } })).await;
    world.exists(&CLAIM, "shop-1").await;
    world.k("annotate shop shop-1 shop-2 shop-3 operon.dev/hold=true").await;
    let picky = DEPLOYMENT_TEMPLATE
        .replace("values.proxy", "{'shop-0': 'proxy:2', 'shop-1': 'proxy:2', 'shop-2': 'broken:1'}[metadata.name]");
    world
        .install(
            "builtin:template",
            template(&json!({ "children": { "deployment": { "template": picky } } })),
            &["--wait"],
        )
        .await
        .ok();

    world.k("annotate shop shop-1 operon.dev/hold-").await;
    plugin_says(&world, "AwaitingApproval", &["Moving default/shop-1", "prune 1 of kind PersistentVolumeClaim"]).await;
    assert_no_claim_was_deleted(&world);
    rollout(&world, "approve").await.ok();
    world.until(&CLAIM, "shop-1", |claim| claim.is_null() || claim["metadata"]["deletionTimestamp"].is_string()).await;
    rollout(&world, "status").await.ok();

    world.k("annotate shop shop-3 operon.dev/hold-").await;
    plugin_says(&world, "ParentsBehind", &["1 of the parents", "default/shop-3", "it breaks 1 of"]).await;
    set_policy(&world, json!({ "deadline": "3s" })).await;
    world.k("annotate shop shop-2 operon.dev/hold-").await;
    plugin_says(&world, "ParentsBehind", &["2 of the parents", "default/shop-2 (not Ready after 3s"]).await;
    ready(&world, 4).await;
    assert_eq!(running(&world, "proxy:1").await, ["shop-2", "shop-3"]);
    world.k("annotate shop shop-2 shop-3 operon.dev/hold=true").await;
    world.plugin_becomes("shop", "Serving").await;
}

#[tokio::test]
async fn an_approval_is_good_once() {
    let (world, _host) = shops(1, &with_claims(json!({})), json!({ "storage": true })).await;
    let without_claims = with_proxy("proxy:2");
    install(&world, &without_claims).await;
    world.plugin_becomes("shop", "AwaitingApproval").await;
    rollout(&world, "approve").await.ok();
    rollout(&world, "status").await.ok();
    world.goes(&CLAIM, "shop-0").await;

    world.install("builtin:template", template(&with_claims(with_proxy("proxy:3"))), &["--wait"]).await.ok();
    let claim = world.exists(&CLAIM, "shop-0").await;
    install(&world, &without_claims).await;
    plugin_says(&world, "AwaitingApproval", &["prune 1 of kind PersistentVolumeClaim"]).await;
    assert_eq!(
        world.get(&CLAIM, "shop-0").await["metadata"]["deletionTimestamp"],
        claim["metadata"]["deletionTimestamp"]
    );
}
