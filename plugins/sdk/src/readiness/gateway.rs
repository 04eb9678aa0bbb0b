//! The Gateway API's routes, which have conditions for each parent that they attach to.

use serde_json::Value;

use super::conditions::{awaited, items, text};
use crate::Verdict;

pub const GROUP: &str = "gateway.networking.k8s.io";

pub fn route(route: &Value) -> Verdict {
    let (wanted, reports) = (items(&route["spec"]["parentRefs"]), items(&route["status"]["parents"]));
    let is_about = |report: &Value, parent: &Value| identity(route, &report["parentRef"]) == identity(route, parent);
    let silent = wanted.iter().find(|parent| !reports.iter().any(|report| is_about(report, parent)));
    if silent.is_some() || reports.is_empty() {
        let who = silent.map_or("its parent", |parent| text(&parent["name"]));
        return Verdict::progressing("WaitingForController", format!("It has no status from {who} yet"));
    }
    reports
        .iter()
        // The report of a parent that the route has left stays for good if that parent's controller has gone.
        .filter(|report| wanted.is_empty() || wanted.iter().any(|parent| is_about(report, parent)))
        .find_map(|report| awaited(route, report, &["Accepted", "ResolvedRefs"]))
        .unwrap_or_else(|| Verdict::ready("Ready", "Every parent has accepted it"))
}

fn identity<'a>(route: &'a Value, parent: &'a Value) -> (&'a str, [&'a Value; 3]) {
    let namespace = parent["namespace"].as_str().unwrap_or(text(&route["metadata"]["namespace"]));
    (namespace, ["name", "sectionName", "port"].map(|field| &parent[field]))
}
