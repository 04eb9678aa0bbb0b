//! A chart's hooks and tests.

use jiff::Timestamp;

use crate::harness::*;

pub(super) const HOOKED: Kind = Kind::known("charts.operon.dev/v1alpha1", "Hooked", "hookeds", true);

/// In order: the hooks that were created, and `app` where the Deployment was written or deleted.
pub(super) fn steps(world: &World, release: &str, since: Timestamp) -> Vec<String> {
    let writes = world.writes_since(since).into_iter().filter(|write| write.succeeded() && !write.is_dry_run);
    let mut steps = Vec::from_iter(writes.filter_map(|write| match &*write.resource {
        "deployments" if write.name == release => Some("app".into()),
        "jobs" | "pods" if write.code == 201 => Some(write.name.strip_prefix(release)?.strip_prefix('-')?.into()),
        _ => None,
    }));
    steps.dedup_by(|later, earlier| later == "app" && earlier == "app");
    steps
}

/// A new CRD's children get a flag some time after they are made, which would pass for a step.
async fn hooked(config: Value) -> (World, Host) {
    let (mut world, host) = World::serving(&[]).await;
    world.run_pods().await;
    world.install_chart(&world.chart("tests/charts/hooked", &[]), config).await.ok();
    world.apply(&object(&HOOKED, "early", json!({}))).await;
    world.becomes(&HOOKED, "early", "ChildrenReady").await;
    world.settled_with(&[DEPLOYMENT]).await;
    (world, host)
}

#[tokio::test]
async fn hooks_run_once_and_in_order_from_install_to_deletion() {
    let (world, mut host) = hooked(json!({})).await;
    let moment = world.settled().await;
    world.apply(&object(&HOOKED, "shop", json!({ "spec": { "hooks": { "seed": "broken" } } }))).await;
    assert_has(&world.becomes(&HOOKED, "shop", "JobFailed").await, &["the pre-install hook job-seed"]);
    assert_eq!(steps(&world, "shop", moment), ["migrate", "seed"]);

    let moment = world.settled().await;
    world.patch(&HOOKED, "shop", json!({ "spec": { "hooks": null } })).await;
    world.becomes(&HOOKED, "shop", "ChildrenReady").await;
    world.goes(&JOB, "shop-announce").await;
    let token = world.secret("shop-once").await;
    host.kill();
    let host = world.host(&[]).await;
    host.leads().await;
    world.settled().await;
    assert_eq!(steps(&world, "shop", moment), ["migrate", "seed", "app", "announce"]);
    assert_eq!(world.get(&DEPLOYMENT, "shop").await["metadata"]["annotations"]["release"], "1 true");

    let moment = world.settled().await;
    world.patch(&HOOKED, "shop", json!({ "spec": { "image": "app:2" } })).await;
    world.becomes(&HOOKED, "shop", "ChildrenReady").await;
    world.settled().await;
    assert_eq!(steps(&world, "shop", moment), ["migrate", "app", "announce"]);
    assert_eq!(world.get(&DEPLOYMENT, "shop").await["metadata"]["annotations"]["release"], "2 false");
    assert_eq!(world.secret("shop-once").await, token);

    // As after a restore from a backup.
    let moment = world.settled().await;
    world.k(r#"patch hooked shop --subresource=status --type=json -p [{"op":"remove","path":"/status"}]"#).await;
    world.until(&HOOKED, "shop", |parent| is_ready(parent) && parent["status"]["release"]["revision"] == 2).await;
    assert_eq!(world.get(&DEPLOYMENT, "shop").await["metadata"]["annotations"]["release"], "2 false");
    assert!(steps(&world, "shop", moment).iter().all(|step| step == "app"));

    let moment = world.settled().await;
    world.delete(&HOOKED, "shop").await;
    world.goes(&HOOKED, "shop").await;
    assert_eq!(steps(&world, "shop", moment), ["backup", "app", "sweep"]);
    world.goes(&Kind::SECRET, "shop-once").await;
}

#[tokio::test]
async fn a_failing_test_stops_a_rollout_and_going_back_runs_no_upgrade_hook() {
    let (world, _host) = hooked(json!({ "tests": true })).await;
    world.apply(&object(&HOOKED, "later", json!({}))).await;
    world.becomes(&HOOKED, "later", "ChildrenReady").await;
    let moment = world.settled().await;
    let bad = world.chart(
        "tests/charts/hooked",
        &[("image: app:1", "image: app:2"), (r#"default "check""#, r#"default "broken""#)],
    );
    assert_has(
        &world.install_chart(&bad, json!({ "tests": true })).await.failed(),
        &["rolled back", "the test hook pod-check"],
    );
    world.until(&Kind::PLUGIN, "hooked", |plugin| plugin["status"]["ready"] == "2/2").await;
    world.settled().await;
    let mut both = ["early", "later"].map(|name| steps(&world, name, moment));
    both.sort();
    assert_eq!(both, [vec![], vec!["migrate", "app", "announce", "check", "app"]]);

    let moment = world.settled().await;
    let good = world.chart("tests/charts/hooked", &[("image: app:1", "image: app:3")]);
    world.install_chart(&good, json!({ "tests": true })).await.ok();
    for name in ["early", "later"] {
        world.until(&HOOKED, name, |parent| is_ready(parent) && parent["status"]["release"]["revision"] != 1).await;
        assert_eq!(steps(&world, name, moment), ["migrate", "app", "announce", "check"]);
    }
}
