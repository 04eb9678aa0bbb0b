//! Server-side apply, and who owns which field after a write. Objects here carry their `managedFields`.
//!
//! Kubernetes's own kinds have their lists merged by key. A list of any other kind is replaced whole. No defaults are
//! filled in.

use serde_json::{Map, Value, json};

use crate::{
    json::{self, items, members},
    k8s::{
        builtin::Type,
        fields::{follow, is_applied_by},
        request::without_preconditions,
    },
};

/// The object after a forced apply of `body`.
pub fn applied(old: Option<Value>, body: &Value, manager: &str) -> Value {
    let (mut old, body) = (old.unwrap_or_else(|| json!({})), without_preconditions(body));
    let (ours, others) = take_entries(&mut old, |entry| is_applied_by(entry, manager));
    let (mut new, set) = (old.clone(), field_set(&content(&body), &old, Type::of(&body)));
    let sets_of_others: Vec<_> = others.iter().map(|entry| &entry["fieldsV1"]).collect();
    for earlier in &ours {
        withdraw(&mut new, &earlier["fieldsV1"], Some(&set), &sets_of_others);
    }
    merge(&mut new, &body, Type::of(&body));
    if new.get("spec") != old.get("spec") {
        new["metadata"]["generation"] = (old["metadata"]["generation"].as_i64().unwrap_or(0) + 1).into();
    }
    let mut entry = ours.into_iter().next().unwrap_or_else(|| json!({ "manager": manager, "operation": "Apply" }));
    entry["fieldsV1"] = set;
    with_entries(new, &old, others, entry)
}

/// The object with the fields of `body` given to `manager`.
pub fn attributed(mut object: Value, body: &Value, manager: &str) -> Value {
    let (_, others) = take_entries(&mut object, |entry| is_applied_by(entry, manager));
    let set = field_set(&content(body), &object, Type::of(&object));
    with_entries(object.clone(), &object, others, json!({ "manager": manager, "operation": "Apply", "fieldsV1": set }))
}

/// The object after a merge patch.
pub fn edited(old: &Value, patch: &Value, manager: &str) -> Value {
    let mut old = old.clone();
    let (_, earlier) = take_entries(&mut old, |_| false);
    let mut new = old.clone();
    json::merge(&mut new, patch);
    if !new["metadata"].is_object() {
        return new;
    }
    let changed = part_of(&field_set(&content(&new), &new, Type::of(&new)), Some(&old), &new, false);
    let entry = json!({ "manager": manager, "operation": "Update", "fieldsV1": changed.unwrap_or_else(|| json!({})) });
    with_entries(new, &old, earlier, entry)
}

fn take_entries(object: &mut Value, is_ours: impl Fn(&Value) -> bool) -> (Vec<Value>, Vec<Value>) {
    let entries = json::remove(object, "/metadata/managedFields").unwrap_or_default();
    items(&entries).iter().cloned().partition(is_ours)
}

/// The writer's entry comes first. The others lose each field whose value has changed.
fn with_entries(mut new: Value, old: &Value, others: Vec<Value>, writer: Value) -> Value {
    let kept = others.into_iter().filter_map(|mut entry| {
        *entry.get_mut("fieldsV1")? = part_of(&entry["fieldsV1"], Some(old), &new, true)?;
        Some(entry)
    });
    let entries = [writer].into_iter().chain(kept).collect();
    new["metadata"]["managedFields"] = entries;
    new
}

/// What of an object can have an owner.
fn content(object: &Value) -> Value {
    let mut content = object.clone();
    let identity = json!({ "name": null, "namespace": null, "uid": null, "resourceVersion": null, "generation": null });
    json::merge(&mut content, &json!({ "apiVersion": null, "kind": null, "status": null, "metadata": identity }));
    content
}

/// The keys and the items' type, for a list that is merged item by item.
fn keyed(of: Type) -> Option<(Vec<&'static str>, Type)> {
    of.list().filter(|(keys, _)| !keys.is_empty())
}

/// The only key that has a default is a port's protocol.
fn is_same_item(a: &Value, b: &Value, keys: &[&str]) -> bool {
    let is_tcp = |item: &Value| item["protocol"].is_null() || item["protocol"] == "TCP";
    keys.iter().all(|key| a[key] == b[key] || (*key == "protocol" && is_tcp(a) && is_tcp(b)))
}

/// The fields of `value`, as `fieldsV1` spells them. An item's keys are completed from `live`.
fn field_set(value: &Value, live: &Value, of: Type) -> Value {
    let Some((keys, inner)) = keyed(of) else {
        return members(value)
            .map(|(name, member)| (format!("f:{name}"), field_set(member, &live[name], of.member(name))))
            .collect();
    };
    let step = |item: &Value| {
        let twin = items(live).iter().find(|twin| is_same_item(twin, item, &keys)).unwrap_or(&Value::Null);
        let key: Map<_, _> =
            keys.iter().filter_map(|key| Some(((*key).into(), item.get(key).or(twin.get(key))?.clone()))).collect();
        let mut set = field_set(item, twin, inner);
        set["."] = json!({});
        (format!("k:{}", Value::Object(key)), set)
    };
    items(value).iter().map(step).collect()
}

fn is_leaf(set: &Value) -> bool {
    members(set).next().is_none()
}

/// The fields in `set` whose values are the same in `old` and `new`, or else those whose values aren't.
fn part_of(set: &Value, old: Option<&Value>, new: &Value, same: bool) -> Option<Value> {
    if is_leaf(set) {
        return ((old == Some(new)) == same).then(|| set.clone());
    }
    let step = |(step, inner): (&String, &Value)| {
        let part = match step.as_str() {
            "." => (old.is_some() == same).then(|| inner.clone()),
            _ => part_of(inner, old.and_then(|old| follow(step, old)), follow(step, new)?, same),
        };
        Some((step.clone(), part?))
    };
    Some(members(set).filter_map(step).collect()).filter(|part| !is_leaf(part))
}

/// Removes the fields that were applied before, aren't now, and are nobody else's.
fn withdraw(value: &mut Value, before: &Value, now: Option<&Value>, others: &[&Value]) {
    for (step, was) in members(before) {
        let (is, others): (_, Vec<_>) =
            (now.and_then(|now| now.get(step)), others.iter().filter_map(|set| set.get(step)).collect());
        let place = follow(step, value).and_then(|item| items(value).iter().position(|one| std::ptr::eq(one, item)));
        let name = step.strip_prefix("f:");
        let inner = match place {
            Some(at) => value.get_mut(at),
            None => name.and_then(|name| value.get_mut(name)),
        };
        let Some(inner) = inner else { continue };
        withdraw(inner, was, is, &others);
        // An item that stays keeps its keys.
        if let Some(key) = step.strip_prefix("k:").and_then(|key| serde_json::from_str(key).ok()) {
            json::merge(inner, &key);
        }
        let is_emptied = *inner == json!({}) || *inner == json!([]);
        let goes = others.is_empty()
            && match is {
                // A map that was owned whole, such as a selector, is replaced whole.
                Some(is) => is_leaf(was) && !is_leaf(is),
                None => is_leaf(was) || place.is_some() || is_emptied,
            };
        match (&mut *value, place, name) {
            (Value::Array(list), Some(at), _) if goes => drop(list.remove(at)),
            (Value::Object(map), _, Some(name)) if goes => drop(map.remove(name)),
            _ => {}
        }
    }
}

fn merge(value: &mut Value, body: &Value, of: Type) {
    match (value, body, keyed(of)) {
        (Value::Object(map), Value::Object(body), _) => {
            for (name, member) in body {
                merge(map.entry(name).or_insert(Value::Null), member, of.member(name));
            }
        }
        (Value::Array(list), Value::Array(body), Some((keys, inner))) => {
            // The applied items come in their own order, and then those of others.
            let mut rest = std::mem::take(list);
            for item in body {
                let twin = rest.iter().position(|twin| is_same_item(twin, item, &keys));
                let mut merged = twin.map(|at| rest.remove(at)).unwrap_or_default();
                merge(&mut merged, item, inner);
                list.push(merged);
            }
            list.extend(rest);
        }
        (value, body, _) => *value = body.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(spec: Value) -> Value {
        json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": "s" }, "spec": spec })
    }

    fn apply(old: Value, spec: Value) -> Value {
        applied(Some(old), &service(spec), "us")
    }

    #[test]
    fn an_apply_removes_only_what_it_applied_before() {
        let first =
            applied(None, &service(json!({ "ports": [{ "port": 80 }, { "port": 81 }], "type": "NodePort" })), "us");
        let added =
            json!({ "spec": { "ports": [{ "port": 80 }, { "port": 81 }, { "port": 9 }], "clusterIP": "None" } });
        let second = apply(edited(&first, &added, "them"), json!({ "ports": [{ "port": 80, "name": "web" }] }));
        assert_eq!(
            second["spec"],
            json!({ "ports": [{ "port": 80, "name": "web" }, { "port": 9 }], "clusterIP": "None" })
        );
        assert_eq!(second["metadata"]["generation"], 2);
    }

    #[test]
    fn a_field_is_its_last_changers_and_an_idle_apply_changes_nothing() {
        let spec = json!({ "ports": [{ "port": 80 }], "type": "NodePort" });
        let first = applied(None, &service(spec.clone()), "us");
        assert_eq!(apply(first.clone(), spec.clone()), first);
        let theirs = edited(&first, &json!({ "spec": { "type": "LoadBalancer" } }), "them");
        assert_eq!(apply(theirs.clone(), json!({}))["spec"], json!({ "type": "LoadBalancer" }));
        assert_eq!(apply(apply(theirs, spec), json!({}))["spec"], json!({}));
    }

    #[test]
    fn an_object_from_a_real_server_keeps_its_defaults_and_has_its_selector_replaced_whole() {
        let mut real = service(
            json!({ "ports": [{ "port": 80, "protocol": "TCP", "targetPort": 80 }], "selector": { "a": "1" } }),
        );
        let ports = json!({ r#"k:{"port":80,"protocol":"TCP"}"#: { ".": {}, "f:port": {} } });
        let set = json!({ "f:spec": { "f:ports": ports, "f:selector": {} } });
        real["metadata"]["managedFields"] = json!([{ "manager": "us", "operation": "Apply", "fieldsV1": set }]);
        assert_eq!(
            apply(real, json!({ "ports": [{ "port": 80 }], "selector": { "b": "2" } }))["spec"],
            json!({ "ports": [{ "port": 80, "protocol": "TCP", "targetPort": 80 }], "selector": { "b": "2" } })
        );
    }
}
