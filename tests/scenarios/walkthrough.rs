//! The steps of `make demo`.

use crate::harness::*;

async fn running_greeter() -> (World, Host) {
    let (mut world, host) = World::serving(&[]).await;
    world.run_pods().await;
    world.kubectl(&["apply", "-f", repository("samples/greeter.yaml").to_str().unwrap()]).await.ok();
    world.becomes(&APP, "greeter", "AllReplicasReady").await;
    (world, host)
}

#[tokio::test]
async fn an_app_becomes_ready_with_its_children_status_entry_and_events() {
    let (world, _host) = running_greeter().await;
    let app = world.get(&APP, "greeter").await;
    let url = "http://greeter.default.svc.cluster.local";
    let selector = "app.kubernetes.io/managed-by=dotnetapp-operator,app.kubernetes.io/name=greeter";
    let status = &app["status"];
    assert_eq!(
        [&status["replicas"], &status["readyReplicas"], &status["url"], &status["selector"]],
        [&json!(2), &json!(2), &json!(url), &json!(selector)]
    );
    assert_eq!(app["metadata"]["finalizers"], json!(["operon.dev/cleanup"]));
    assert_eq!(world.list(&POD, selector).await.len(), 2);

    for kind in [DEPLOYMENT, SERVICE] {
        let child = world
            .until(&kind, "greeter", |child| child["metadata"]["ownerReferences"][0]["blockOwnerDeletion"] == true)
            .await;
        let owner = &child["metadata"]["ownerReferences"][0];
        assert_eq!((text(&owner["uid"]), &owner["controller"]), (uid(&app), &json!(true)));
        assert_has(
            &world.k(&format!("get {} greeter -o jsonpath={{.metadata.managedFields[*].manager}}", kind.plural)).await,
            &["dotnetapp-operator"],
        );
    }
    world.catalog_becomes(&["default.greeter"]).await;
    let entry = &world.get(&CONFIG_MAP, "operon-system/app-catalog").await["data"]["default.greeter"];
    assert_eq!(serde_json::from_str::<Value>(text(entry)).unwrap(), json!({ "image": "greeter-api:1.0", "url": url }));

    world.event("greeter", "AllReplicasReady").await;
    assert_has(
        &world.k("describe dotnetapp greeter").await,
        &["Created Deployment default/greeter", "Created Service default/greeter"],
    );
    let table = world.k("get dotnetapps").await.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        table.starts_with("NAME IMAGE REPLICAS READY STATUS AGE greeter greeter-api:1.0 2 2 AllReplicasReady"),
        "{table}"
    );
    let wrong: Vec<_> = world
        .audit()
        .into_iter()
        .filter(|write| write.name == "greeter" && write.account != "plugin-dotnetapp")
        .collect();
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[tokio::test]
async fn drift_is_undone_and_scaling_the_app_is_obeyed() {
    let (world, _host) = running_greeter().await;
    let first = world.get(&DEPLOYMENT, "greeter").await;
    world.delete(&DEPLOYMENT, "greeter").await;
    world.returns(&DEPLOYMENT, &first).await;

    world.k("scale deployment greeter --replicas=5").await;
    world.until(&DEPLOYMENT, "greeter", |deployment| deployment["spec"]["replicas"] == 2).await;
    assert_has(&world.event("greeter", "Repaired").await, &["kubectl changed spec.replicas"]);

    for replicas in [3, 0] {
        world.k(&format!("scale dotnetapp greeter --replicas={replicas}")).await;
        world.until(&APP, "greeter", |app| is_ready(app) && app["status"]["readyReplicas"] == replicas).await;
        assert_eq!(world.get(&DEPLOYMENT, "greeter").await["spec"]["replicas"], replicas);
    }
}

#[tokio::test]
async fn a_new_image_is_not_ready_until_the_last_old_pod_is_gone() {
    let (world, _host) = running_greeter().await;
    let old = text(&world.list(&POD, "").await[0]["metadata"]["name"]).to_owned();
    world.patch(&POD, &old, json!({ "metadata": { "finalizers": ["test.operon.dev/slow-to-stop"] } })).await;
    world.patch(&APP, "greeter", json!({ "spec": { "image": "greeter-api:1.1" } })).await;
    world.becomes(&APP, "greeter", "WaitingForReplicas").await;
    let since = condition(&world.get(&APP, "greeter").await, "Ready")["lastTransitionTime"].clone();

    let waiting = world
        .until(&APP, "greeter", |app| condition(app, "Ready")["message"] == "Old pods are still shutting down")
        .await;
    assert_eq!(
        (&condition(&waiting, "Ready")["status"], &condition(&waiting, "Ready")["lastTransitionTime"]),
        (&json!("False"), &since)
    );

    world.patch(&POD, &old, json!({ "metadata": { "finalizers": null } })).await;
    world.becomes(&APP, "greeter", "AllReplicasReady").await;
    let images: Vec<_> =
        world.list(&POD, "").await.iter().map(|pod| pod["spec"]["containers"][0]["image"].clone()).collect();
    assert_eq!(images, ["greeter-api:1.1"; 2]);
    eventually("the new entry", async || {
        when(world.catalog().await, |catalog| text(&catalog["default.greeter"]).contains("1.1"))
    })
    .await;
}

#[tokio::test]
async fn a_follower_carries_on_when_the_leader_stops() {
    // Neither the Lease's expiry nor the next retry comes within the test's patience: only release and watch can do it.
    let slow = ["--lease-duration=600s", "--renew-deadline=500s", "--lease-retry=400s"];
    let (world, mut leader) = World::serving(&slow).await;
    world.app("greeter", json!({})).await;
    let follower = world.host(&slow).await;
    assert_eq!(follower.says("following ").await, leader.leads().await);
    let quiet = world.settled().await;

    leader.stop().await;
    let identity = follower.leads().await;
    assert_eq!(world.get(&Kind::LEASE, "operon-system/operon").await["spec"]["holderIdentity"], *identity);
    follower.metric_reaches("operon_reconciles_total", &[], 1.0).await;
    let_pass(1.5).await;
    world.assert_no_writes_since(quiet);

    let service = world.get(&SERVICE, "greeter").await;
    world.delete(&SERVICE, "greeter").await;
    world.returns(&SERVICE, &service).await;
}

#[tokio::test]
async fn an_app_deleted_while_no_host_runs_waits_for_one() {
    let (world, mut host) = running_greeter().await;
    world.catalog_becomes(&["default.greeter"]).await;
    host.stop().await;
    world.k("delete dotnetapp greeter --wait=false").await;
    let_pass(1.0).await;
    assert!(world.get(&APP, "greeter").await["metadata"]["deletionTimestamp"].is_string());
    assert!(world.get(&DEPLOYMENT, "greeter").await.is_object() && !world.catalog().await.is_empty());

    let _host = world.host(&[]).await;
    world.goes(&APP, "greeter").await;
    assert!(world.catalog().await.is_empty(), "the finalizer went before the entry");
    world.goes(&DEPLOYMENT, "greeter").await;
    world.goes(&SERVICE, "greeter").await;
    eventually("the pods to go", async || when(world.list(&POD, "").await.len(), |pods| *pods == 0)).await;
}
