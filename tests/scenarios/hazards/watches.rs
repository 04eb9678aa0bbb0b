use jiff::Timestamp;

use crate::harness::*;

async fn delete_service(world: &World) -> Value {
    let service = world.get(&SERVICE, "greeter").await;
    world.delete(&SERVICE, "greeter").await;
    service
}

#[tokio::test]
async fn a_parent_that_the_plugin_cannot_read_fails_alone() {
    let (world, _host) = World::serving(&[]).await;
    // Passes the CRD's pattern, and is too large a number for the plugin.
    world.apply(&app("odd", json!({ "resources": { "limits": { "cpu": "1e999" } } }))).await;
    assert_has(&world.becomes(&APP, "odd", "InvalidSpec").await, &["spec.resources.limits.cpu"]);
    world.app("fine", json!({})).await;
    assert_eq!(world.list(&DEPLOYMENT, "").await.len(), 1);

    world.install_puppet(json!({})).await;
    let deep = format!(
        r#"{{"apiVersion":"test.operon.dev/v1","kind":"Puppet","metadata":{{"name":"deep"}},"spec":{{"x":{}{}}}}}"#,
        "[".repeat(500),
        "]".repeat(500)
    );
    world.k(&format!("create -f {}", world.file("deep.json", deep))).await;
    world.k("wait puppet/deep --timeout=90s --for=jsonpath={.status.conditions[0].reason}=InvalidSpec").await;
    world.puppet("shallow", json!({ "childless": true }), "ChildrenReady").await;
}

#[tokio::test]
async fn every_watch_recovers_after_every_connection_drops() {
    let (world, mut host, proxy) = World::proxied(&[]).await;
    world.app("greeter", json!({})).await;
    let dropped = proxy.inject("!leases/operon", Fault::Drop);
    host.metric_reaches("operon_watch_stale", &[], 5.0).await;
    let service = delete_service(&world).await;
    world.apply(&app("later", json!({}))).await;
    drop(dropped);
    world.returns(&SERVICE, &service).await;
    world.exists(&DEPLOYMENT, "later").await;
    eventually("no stale watch", async || when(host.metric("operon_watch_stale", &[]).await, |stale| *stale == 0.0))
        .await;
    assert!(host.is_running());
}

#[tokio::test]
async fn one_failing_watch_shows_and_backs_off_while_the_others_work() {
    let (world, host, proxy) = World::proxied(&[]).await;
    world.app("greeter", json!({})).await;
    let forbidden = proxy.inject("WATCH /services", Fault::Refuse(403));
    drop(cut(&proxy, "WATCH /services").await);
    assert_has(&world.plugin_becomes("dotnetapp", "WatchStale").await, &["services", "the proxy says 403"]);
    assert_eq!(
        [host.metric("operon_watch_stale", &["services"]).await, host.metric("operon_watch_stale", &[]).await],
        [1.0; 2]
    );
    assert!(forbidden.hits() < 12, "{} tries", forbidden.hits());

    let (service, deployment) = (delete_service(&world).await, world.get(&DEPLOYMENT, "greeter").await);
    world.delete(&DEPLOYMENT, "greeter").await;
    world.returns(&DEPLOYMENT, &deployment).await;
    drop(forbidden);
    world.returns(&SERVICE, &service).await;
    world.plugin_becomes("dotnetapp", "Serving").await;
}

/// Closes the open watches that match, and new ones too until the result is dropped.
async fn cut(proxy: &Proxy, words: &str) -> proxy::Injected {
    let dropped = proxy.inject(words, Fault::Drop);
    dropped.is_hit().await;
    dropped
}

#[tokio::test]
async fn a_silent_watch_or_list_is_given_up_on() {
    let (world, _host, proxy) = World::proxied(&["--watch-timeout=2s", "--request-timeout=2s", "--resync=1h"]).await;
    world.app("greeter", json!({})).await;
    let silence = proxy.inject("WATCH /services", Fault::Silence);
    silence.is_hit().await;
    let service = delete_service(&world).await;
    drop(silence);
    let service = world.returns(&SERVICE, &service).await;

    let silence = proxy.inject_once("GET /services?", Fault::Silence);
    let _expired = proxy.inject_once("WATCH /services", Fault::Expire);
    silence.is_hit().await;
    delete_service(&world).await;
    world.returns(&SERVICE, &service).await;
}

#[tokio::test]
async fn what_vanishes_in_a_gap_that_ends_in_410_is_noticed_by_the_relist() {
    let (world, _host, proxy) = World::proxied(&["--resync=1h"]).await;
    world.app("greeter", json!({})).await;
    world.app("gone", json!({})).await;
    world.catalog_becomes(&["default.gone", "default.greeter"]).await;
    let gap = [cut(&proxy, "WATCH /services").await, cut(&proxy, "WATCH /dotnetapps").await];
    let service = delete_service(&world).await;
    world.patch(&APP, "gone", json!({ "metadata": { "finalizers": null } })).await;
    world.delete(&APP, "gone").await;
    let expired = ["WATCH /services", "WATCH /dotnetapps"].map(|words| proxy.inject_once(words, Fault::Expire));
    drop(gap);
    world.returns(&SERVICE, &service).await;
    world.catalog_becomes(&["default.greeter"]).await;
    assert_eq!(expired.each_ref().map(|fault| fault.hits()), [1, 1]);
}

#[tokio::test]
async fn a_long_stretch_of_429_is_waited_out_as_told() {
    let (world, host, proxy) = World::proxied(&["--backoff=10ms", "--workers=1"]).await;
    world.settled().await;
    let (throttled, started) = (proxy.inject("/namespaces/default/", Fault::Refuse(429)), Timestamp::now());
    for name in ["a", "b", "c"] {
        world.apply(&app(name, json!({}))).await;
    }
    eventually("four tries", async || when(throttled.hits(), |hits| *hits >= 4)).await;
    let tries: Vec<_> = proxy.seen("/namespaces/default/").into_iter().filter(|seen| seen.at > started).collect();
    assert!(tries.windows(2).all(|pair| pair[1].at.duration_since(pair[0].at).as_secs() >= 2), "{tries:#?}");
    drop(throttled);
    world.catalog_becomes(&["default.a", "default.b", "default.c"]).await;
    assert_eq!(host.metric("operon_reconcile_errors_total", &[]).await, 0.0);
}

#[tokio::test]
async fn a_deleted_crd_is_made_again_and_served_by_the_same_process() {
    let (world, mut host) = World::serving(&[]).await;
    world.app("before", json!({})).await;
    world.catalog_becomes(&["default.before"]).await;
    let crd =
        world.patch(&Kind::CRD, "dotnetapps.apps.operon.dev", annotation("operon.dev/allow-delete", "true")).await;
    world.delete(&Kind::CRD, "dotnetapps.apps.operon.dev").await;
    world.returns(&Kind::CRD, &crd).await;
    eventually("the kind to be served", async || {
        world.api.apply(&APP, &app("after", json!({}))).await.map_err(|error| error.to_string())
    })
    .await;
    world.exists(&DEPLOYMENT, "after").await;
    world.catalog_becomes(&["default.after"]).await;
    assert!(host.is_running());
}
