//! One parent, with its events and its children.

use anyhow::Result;
use axum::http::StatusCode;
use operon_client::{api::Filter, parents::children_of};
use operon_core::{
    json::{items, members, text},
    k8s::{
        kind::{Kind, Name, url_escape},
        object::{Live, Object},
    },
};
use serde_json::{Value, json};

use crate::{
    fleet::{standing, state_of},
    site::{Refusal, Site, part},
};

/// What a workload's selector finds.
const DESCENDANTS: [Kind; 2] = [Kind::known("apps/v1", "ReplicaSet", "replicasets", true), Kind::POD];

impl Site {
    pub(super) async fn parent(&self, kind: &Kind, asked: &Value) -> Result<Object> {
        let name = Name::new(text(&asked["namespace"]), text(&asked["name"]));
        let missing = || Refusal(StatusCode::NOT_FOUND, format!("There is no {} {name}", kind.name));
        Ok(self.cluster.get(kind, &name).await?.ok_or_else(missing)?)
    }

    pub(super) async fn object(&self, plugin: &str, asked: &Value) -> Result<Value> {
        let kind = self.fleet.crd(plugin)?.kind;
        let parent = self.parent(&kind, asked).await?;
        let (events, children) = (part(self.events(&parent).await), part(self.children(plugin, &parent, &kind).await));
        Ok(json!({ "object": parent.value(), "standing": standing(&parent), "events": events, "children": children }))
    }

    async fn events(&self, parent: &Object) -> Result<Value> {
        let namespace = if parent.name.namespace.is_empty() { "default" } else { &parent.name.namespace };
        let path = format!(
            "{}?fieldSelector=involvedObject.uid%3D{}",
            Kind::EVENT.collection_path(namespace),
            url_escape(&parent.uid)
        );
        let listed = self.cluster.api.get_path(&path).await?;
        let event = |event: &Value| json!({ "time": event["lastTimestamp"], "type": event["type"], "reason": event["reason"], "message": event["message"], "count": event["count"] });
        Ok(items(&listed["items"]).iter().rev().take(50).map(event).collect())
    }

    async fn children(&self, plugin: &str, parent: &Object, kind: &Kind) -> Result<Value> {
        let watches = self.fleet.child_watches(plugin, &self.cluster.ledger(plugin).await?)?;
        let (mut nodes, mut gaps) = (Vec::new(), Vec::new());
        for watch in watches.iter().filter(|watch| state_of(watch)["state"] != "live") {
            gaps.push(json!({ "kind": watch.kind.name, "objects": state_of(watch) }));
        }
        for child in children_of(&watches, parent, kind) {
            let (selector, mut below) = (child.object.part("spec")["selector"].take(), Vec::new());
            let labels: Vec<_> =
                members(&selector["matchLabels"]).map(|(key, value)| format!("{key}={}", text(value))).collect();
            for kind in DESCENDANTS.iter().filter(|_| !labels.is_empty()) {
                match self.cluster.api.list(kind, &Filter::labelled(&child.object.name.namespace, labels.join(","))).await {
                    Ok(found) => below.extend(found.into_iter().map(|object| Live { kind: kind.clone(), object: object.into() })),
                    Err(error) => gaps.push(json!({ "kind": kind.name, "objects": { "state": "unavailable", "message": error.to_string() } })),
                }
            }
            let mut shown = node(&child, &below);
            if child.kind.namespaced && child.object.name.namespace != parent.name.namespace {
                shown["name"] = child.object.name.to_string().into();
            }
            nodes.push(shown);
        }
        Ok(json!({ "nodes": nodes, "gaps": gaps }))
    }
}

/// Only an object's identity and status leave the server, so no Secret's value can.
fn node(live: &Live, all: &[Live]) -> Value {
    let (status, wanted) = (live.object.part("status"), live.object.part("spec")["replicas"].take());
    let waiting = items(&status["containerStatuses"])
        .iter()
        .find_map(|container| container["state"]["waiting"]["reason"].as_str());
    let summary = match waiting.or(status["phase"].as_str()) {
        _ if live.object.deleting => "being deleted".into(),
        Some(word) => word.into(),
        None if wanted.is_number() => format!("{} of {wanted} ready", status["readyReplicas"].as_i64().unwrap_or(0)),
        None => String::new(),
    };
    let is_current =
        |below: &&Live| below.object.is_controlled_by(&live.object) && below.object.part("status")["replicas"] != 0;
    // Each level has fewer to choose from, so owners that name each other can't make this endless.
    let rest: Vec<_> = all.iter().filter(|other| other.kind != live.kind).cloned().collect();
    let children: Value = rest.iter().filter(is_current).map(|below| node(below, &rest)).collect();
    json!({ "kind": live.kind.name, "name": live.object.name.name, "summary": summary, "isAmiss": waiting.is_some(), "children": children })
}
