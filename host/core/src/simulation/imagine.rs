//! What the API server and a child's own controller would add to a child that exists only in memory.

use serde_json::{Value, json};

use super::{NOW, Stage};
use crate::{json, k8s::builtin::Type};

/// How many levels of absent fields are filled in, which is enough for `status.loadBalancer.ingress[0].ip`.
const DEPTH: usize = 4;

/// From a range that is set aside for examples.
const ADDRESS: &str = "192.0.2.1";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Imagination {
    /// Nothing: the child is as it was written.
    Bare,
    /// What a healthy object of its kind is sure to get.
    Likely,
    /// Also a value in every field that its kind has.
    Generous,
}

impl Imagination {
    pub(super) fn complete(self, object: &mut Value) {
        if self == Self::Bare {
            return;
        }
        let of = Type::of(object);
        supply(object, &json!({ "metadata": { "creationTimestamp": NOW } }));
        if !of.is_custom() {
            supply(object, &usual_fields(object));
        }
        if of.field("status").is_some() {
            make_healthy(object);
        }
        if self == Self::Generous {
            for (name, inner) in of.fields().filter(|(name, _)| *name != "metadata") {
                fill(&mut object[name], inner, DEPTH);
            }
        }
    }
}

/// The defaults and the records that templates most often read back.
fn usual_fields(object: &Value) -> Value {
    let spec = &object["spec"];
    match json::text(&object["kind"]) {
        "Deployment" => json!({
            "metadata": { "annotations": { "deployment.kubernetes.io/revision": "1" } },
            "spec": { "replicas": 1 },
            "status": { "conditions": [{ "type": "Available", "status": "True" }, { "type": "Progressing", "status": "True" }] },
        }),
        "StatefulSet" => json!({ "spec": { "replicas": 1 } }),
        "Service" if spec["type"] == "LoadBalancer" => json!({
            "spec": { "clusterIP": ADDRESS, "clusterIPs": [ADDRESS] },
            "status": { "loadBalancer": { "ingress": [{ "ip": ADDRESS }] } },
        }),
        "Service" if spec["type"] != "ExternalName" => {
            json!({ "spec": { "type": "ClusterIP", "clusterIP": ADDRESS, "clusterIPs": [ADDRESS] } })
        }
        "Job" => json!({ "status": { "startTime": NOW, "completionTime": NOW } }),
        "PersistentVolumeClaim" => json!({
            "spec": { "volumeName": "unknown" },
            "status": { "capacity": spec["resources"]["requests"], "accessModes": spec["accessModes"] },
        }),
        _ => json!({}),
    }
}

/// Adds the fields that the object lacks.
fn supply(object: &mut Value, fields: &Value) {
    let mut supplied = fields.clone();
    json::merge(&mut supplied, object);
    *object = supplied;
}

fn make_healthy(object: &mut Value) {
    let (mut healthy, generation) = (Stage::Ready.status(object), object["metadata"]["generation"].clone());
    // An object that exists has the conditions that its own controller writes.
    if !json::items(&object["status"]["conditions"]).is_empty() {
        json::remove(&mut healthy, "/conditions");
    }
    if object["kind"] == "Pod" && object["spec"]["restartPolicy"].as_str().is_some_and(|policy| policy != "Always") {
        healthy["phase"] = "Succeeded".into();
    }
    healthy["observedGeneration"] = generation.clone();
    json::merge(&mut object["status"], &healthy);
    let conditions = object["status"].get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten();
    conditions
        .filter_map(|condition| condition.get_mut("observedGeneration"))
        .for_each(|old| *old = generation.clone());
}

fn fill(value: &mut Value, of: Type, depth: usize) {
    let Some(depth) = depth.checked_sub(usize::from(value.is_null())) else { return };
    if value.is_null() {
        *value = match of.name() {
            "string" | "bytes" => "unknown".into(),
            "quantity" => "1".into(),
            "integer" | "number" | "int-or-string" => 1.into(),
            "boolean" => false.into(),
            _ if of.list().is_some() => json!([null]),
            _ => json!({}),
        };
    }
    match (value, of.list()) {
        (Value::Array(items), Some((_, inner))) => items.iter_mut().for_each(|item| fill(item, inner, depth + 1)),
        (Value::Object(map), _) => {
            of.fields().for_each(|(name, inner)| fill(map.entry(name).or_insert(Value::Null), inner, depth));
            map.retain(|_, member| !member.is_null());
        }
        _ => {}
    }
}
