//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::{Router, extract::State, http::StatusCode, response::IntoResponse, routing::get};
use tokio::net::TcpListener;

use crate::{
    host::Host,
    metrics::{by_plugin, by_plugin_and},
    watch::Watch,
};

pub async fn serve(listener: TcpListener, host: Arc<Host>) -> std::io::Result<()> {
    let routes =
        Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(metrics));
    axum::serve(listener, routes.with_state(host)).await
}

/// Followers are ready too. No plugin can make the host unready, since that would block the host's own upgrade.
async fn ready(State(host): State<Arc<Host>>) -> impl IntoResponse {
    if host.stop.is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n".into());
    }
    match host.own_watches().into_iter().find(|watch| !watch.is_synced()) {
        Some(watch) => {
            let why = watch.trouble().map_or("waiting for the first list".into(), |trouble| trouble.message);
            (StatusCode::SERVICE_UNAVAILABLE, format!("{}: {why}\n", watch.kind.resource()))
        }
        None => (StatusCode::OK, "ok\n".into()),
    }
}

async fn metrics(State(host): State<Arc<Host>>) -> impl IntoResponse {
    let metrics = &host.metrics;
    let record = |plugin: &str, watch: &Watch| {
        let labels = by_plugin_and(plugin, "resource", &watch.kind.resource());
        metrics.watch_silence.get_or_create(&labels).set(watch.silence().as_secs() as i64);
        metrics.watch_stale.get_or_create(&labels).set(watch.trouble().is_some().into());
    };
    // The lock also keeps two scrapes from clearing each other's gauges.
    let fleets = host.fleets.lock();
    metrics.clear_gauges();
    metrics.leader.set(host.leadership.is_held().into());
    host.own_watches().into_iter().for_each(|watch| record("", watch));
    for fleet in fleets.values().filter_map(std::sync::Weak::upgrade) {
        let (labels, (ready, total)) = (by_plugin(&fleet.plugin), fleet.counts());
        // A follower's queue only collects work for the day that it leads.
        let depth = if host.leadership.is_held() { fleet.queue.depth() } else { 0 };
        metrics.queue_depth.get_or_create(&labels).set(depth as i64);
        metrics.parents.get_or_create(&labels).set(total as i64);
        metrics.ready_parents.get_or_create(&labels).set(ready as i64);
        fleet.watches().iter().for_each(|watch| record(&fleet.plugin, watch));
    }
    ([("content-type", "text/plain; version=0.0.4; charset=utf-8")], metrics.encode())
}
