//! What the API server and a child's own controller would add to a child that exists only in memory.

use serde_json::{Value, json};

use super::{NOW, Stage};
use crate::{json, k8s::builtin::Type};

/// How many levels of absent fields are filled in, which is enough for `status.loadBalancer.ingress[0].ip`.
const DEPTH: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Imagination {
    /// It has the status of a healthy object of its kind, and no defaults.
    Sparing,
    /// It also has a value in every field that its kind has. A plugin that still misses a field asks for one that no
    /// cluster would give it.
    Generous,
}

impl Imagination {
    pub(super) fn complete(self, object: &mut Value) {
        let of = Type::of(object);
        if object["metadata"]["creationTimestamp"].is_null() {
            object["metadata"]["creationTimestamp"] = NOW.into();
        }
        if of.field("status").is_some() {
            let (mut healthy, generation) = (Stage::Ready.status(object), object["metadata"]["generation"].clone());
            if object["kind"] == "Deployment" {
                let holds = |name: &str| json!({ "type": name, "status": "True" });
                healthy["conditions"] = json!([holds("Available"), holds("Progressing")]);
            }
            // An object that exists has the conditions that its own controller writes.
            if !json::items(&object["status"]["conditions"]).is_empty() {
                json::remove(&mut healthy, "/conditions");
            }
            healthy["observedGeneration"] = generation.clone();
            json::merge(&mut object["status"], &healthy);
            let conditions = object["status"].get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten();
            conditions
                .filter_map(|condition| condition.get_mut("observedGeneration"))
                .for_each(|old| *old = generation.clone());
        }
        if self == Self::Generous {
            for (name, inner) in of.fields().filter(|(name, _)| *name != "metadata") {
                fill(&mut object[name], inner, DEPTH);
            }
        }
    }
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
