//! A parent's children, changed as the API server would change them. It fills in no defaults.

use std::sync::Arc;

use operon_core::{
    json::{self, members},
    kind::Kind,
    object::Object,
    plan::Live,
};
use serde_json::{Value, json};

use crate::builtin;

#[derive(Default)]
pub struct Store {
    entries: Vec<Entry>,
    version: u64,
    pub manager: String,
}

struct Entry {
    live: Live,
    /// What the host last applied. `None` for an object that the case gave whole.
    applied: Option<Value>,
}

impl Store {
    pub fn live(&self) -> Vec<Live> {
        self.entries.iter().map(|entry| entry.live.clone()).collect()
    }

    pub fn keyed(&self, key: &str) -> Option<Live> {
        self.entries.iter().rfind(|entry| entry.live.key() == Some(key)).map(|entry| entry.live.clone())
    }

    pub fn remove(&mut self, live: &Live) {
        self.entries.retain(|entry| !entry.live.is_at(&live.address()));
    }

    /// Takes in a whole object, as if the host had applied it some time ago.
    pub fn put(&mut self, kind: &Kind, object: Value) -> Result<(), String> {
        self.store(kind, object, None).map(drop)
    }

    /// Changes an object as its controller, or a person, would.
    pub fn patch(&mut self, live: &Live, patch: &Value) -> Result<(), String> {
        let mut object = live.object.value();
        json::merge(&mut object, patch);
        self.store(&live.kind, object, self.applied(&live.object, &live.kind)).map(drop)
    }

    /// Whether a whole object already says all that `body` does, but for what the API server would rewrite.
    pub fn is_given_as(&self, live: &Object, kind: &Kind, body: &Value) -> bool {
        self.applied(live, kind).is_none() && covers(&live.value(), &content(body))
    }

    pub fn apply(&mut self, kind: &Kind, body: &Value, before: Option<&Object>) -> Result<Arc<Object>, String> {
        let (body, old) = (content(body), before.map(Object::value).unwrap_or_default());
        let mut object = old.clone();
        if before.is_none_or(|before| !self.is_given_as(before, kind, &body)) {
            let dropped = before.and_then(|before| self.applied(before, kind)).unwrap_or_default();
            withdraw(&mut object, &dropped, &body);
            json::merge(&mut object, &body);
            if object["spec"] != old["spec"] {
                object["metadata"]["generation"] = (old["metadata"]["generation"].as_i64().unwrap_or(0) + 1).into();
            }
        }
        self.store(kind, object, Some(body))
    }

    fn applied(&self, object: &Object, kind: &Kind) -> Option<Value> {
        self.entries.iter().find(|entry| entry.live.is_at(&object.address(kind)))?.applied.clone()
    }

    fn store(&mut self, kind: &Kind, mut object: Value, applied: Option<Value>) -> Result<Arc<Object>, String> {
        if !object["metadata"].is_object() {
            return Err("metadata: must be a map".into());
        }
        self.version += 1;
        let owned = field_set(applied.as_ref().unwrap_or(&json!({ "spec": object["spec"] })));
        let metadata = &mut object["metadata"];
        metadata["managedFields"] = json!([{ "manager": self.manager, "operation": "Apply", "fieldsV1": owned }]);
        metadata["resourceVersion"] = self.version.to_string().into();
        if metadata["uid"].is_null() {
            metadata["uid"] = format!("00000000-0000-4000-8000-{:012}", self.version).into();
        }
        let object = Arc::new(Object::parse(kind, &object.to_string()).map_err(|error| format!("metadata: {error}"))?);
        let live = Live { kind: kind.clone(), object: object.clone() };
        self.remove(&live);
        self.entries.push(Entry { live, applied });
        Ok(object)
    }
}

/// An apply without its preconditions.
fn content(body: &Value) -> Value {
    let mut body = body.clone();
    for field in ["uid", "resourceVersion"] {
        json::remove(&mut body, &["metadata".into(), field.into()]);
    }
    body
}

fn field_set(value: &Value) -> Value {
    members(value).map(|(name, inner)| (format!("f:{name}"), field_set(inner))).collect()
}

/// Removes the fields that were applied before and aren't now.
fn withdraw(object: &mut Value, before: &Value, now: &Value) {
    let Some(fields) = object.as_object_mut() else { return };
    for (name, was) in members(before) {
        match (now.get(name), fields.get_mut(name)) {
            (Some(is), Some(inner)) => withdraw(inner, was, is),
            _ => drop(fields.remove(name)),
        }
    }
}

fn covers(live: &Value, body: &Value) -> bool {
    match (live, body) {
        (Value::Object(_) | Value::Null, Value::Object(body)) => {
            body.iter().all(|(name, inner)| covers(&live[name], inner))
        }
        (Value::Array(live), Value::Array(body)) => {
            live.len() == body.len() && live.iter().zip(body).all(|(live, body)| covers(live, body))
        }
        (Value::Null, empty) => [json!([]), json!(""), json!(false), json!(0)].contains(empty),
        _ => live == body || builtin::quantity(live).zip(builtin::quantity(body)).is_some_and(|(a, b)| a == b),
    }
}
