//! Who owns which field, from `metadata.managedFields`.

use std::collections::BTreeSet;

use jsonptr::Token;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{
    json::{self, Pointer, PointerBuf},
    k8s::{kind::Kind, object::Object},
};

#[derive(Deserialize)]
struct Entry {
    #[serde(default)]
    manager: String,
    #[serde(default)]
    operation: String,
    #[serde(default)]
    subresource: String,
    #[serde(rename = "fieldsV1")]
    fields: Option<Box<RawValue>>,
}

impl Entry {
    fn is_applied_by(&self, manager: &str) -> bool {
        self.manager == manager && self.operation == "Apply" && self.subresource.is_empty()
    }

    /// Whether both give one manager the same fields, spelled alike.
    fn is_same_as(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|entry| entry.fields.as_deref().map(RawValue::get));
        self.manager == other.manager && ours == theirs
    }

    fn fields(&self) -> Value {
        self.fields.as_ref().and_then(|fields| serde_json::from_str(fields.get()).ok()).unwrap_or_default()
    }

    fn paths(&self) -> BTreeSet<String> {
        paths(&self.fields())
    }
}

fn entries(object: &Object) -> Vec<Entry> {
    serde_json::from_str(&object.managed_fields()).unwrap_or_default()
}

/// The set of fields that `manager` owns through server-side apply.
pub fn applied_by(object: &Object, manager: &str) -> Value {
    entries(object).iter().find(|entry| entry.is_applied_by(manager)).map(Entry::fields).unwrap_or_default()
}

/// A path through maps, as a field set spells it.
pub fn set_pointer(path: &Pointer) -> PointerBuf {
    path.tokens()
        .map(|name| Token::new(format!("f:{}", name.decoded())))
        .fold(PointerBuf::new(), |set, step| set.with_trailing_token(step))
}

/// Writes down the fields in `set` together with their values in `live`.
pub fn write_owned(set: &Value, live: &Value, out: &mut Vec<u8>) {
    let mut is_leaf = true;
    for (step, inner) in json::members(set) {
        is_leaf = false;
        out.extend(step.as_bytes());
        out.push(b'(');
        if let Some(value) = follow(step, live) {
            write_owned(inner, value, out);
        }
        out.push(b')');
    }
    if is_leaf {
        json::write(live, out);
    }
}

/// What one step of a field set leads to: `f:` a member, `k:` an item by its keys, `v:` by its value, `i:` by its place.
pub(crate) fn follow<'a>(step: &str, value: &'a Value) -> Option<&'a Value> {
    match step.split_once(':')? {
        ("f", name) => value.get(name),
        ("i", index) => value.get(index.parse::<usize>().ok()?),
        ("v", wanted) => {
            let wanted: Value = serde_json::from_str(wanted).ok()?;
            json::items(value).iter().find(|item| **item == wanted)
        }
        ("k", key) => {
            let key: Value = serde_json::from_str(key).ok()?;
            json::items(value).iter().find(|item| json::members(&key).all(|(name, wanted)| item[name] == *wanted))
        }
        _ => None,
    }
}

/// The item of a rendered list that has this key. A port's protocol is part of its key, and may have been left out.
pub(crate) fn rendered_item<'a>(key: &Value, list: &'a Value) -> Option<&'a Value> {
    let has = |item: &Value, (name, wanted): (&String, &Value)| {
        item[name] == *wanted || (name == "protocol" && item[name].is_null() && wanted == "TCP")
    };
    json::items(list).iter().find(|item| json::members(key).all(|part| has(item, part)))
}

/// Whether an entry of `managedFields` is the one for this manager's applies.
pub(crate) fn is_applied_by(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].is_null()
}

/// A path through maps, as the API server's messages spell it.
pub fn dotted(path: &Pointer) -> String {
    path.tokens().map(|name| name.decoded().into_owned()).collect::<Vec<_>>().join(".")
}

/// The leaves of a field set, as `spec.ports[{"port":80}].name`.
pub(crate) fn paths(set: &Value) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    collect_paths(set, "", &mut paths);
    paths
}

fn collect_paths(set: &Value, prefix: &str, paths: &mut BTreeSet<String>) {
    for (step, inner) in json::members(set) {
        let path = match step.split_once(':') {
            Some(("f", name)) if prefix.is_empty() => name.to_owned(),
            Some(("f", name)) => format!("{prefix}.{name}"),
            Some((_, item)) => format!("{prefix}[{item}]"),
            None => continue,
        };
        if json::members(inner).next().is_none() {
            paths.insert(path);
        } else {
            collect_paths(inner, &path, paths);
        }
    }
}

/// The managers that an apply took fields from, each with one such field.
pub fn overridden(before: &Object, after: &Object, manager: &str) -> Vec<(String, String)> {
    let (after, mut others) = (entries(after), entries(before));
    others.retain(|old| !old.is_applied_by(manager) && !after.iter().any(|new| new.is_same_as(old)));
    if others.is_empty() {
        return Vec::new();
    }
    let ours = after.iter().find(|entry| entry.is_applied_by(manager)).map(Entry::paths).unwrap_or_default();
    let lost = |old: Entry| {
        let kept: BTreeSet<_> = after.iter().filter(|new| new.manager == old.manager).flat_map(Entry::paths).collect();
        let field = old.paths().into_iter().find(|path| ours.contains(path) && !kept.contains(path))?;
        Some((old.manager, field))
    };
    others.into_iter().filter_map(lost).collect()
}

/// The other managers with fields at or under `field`, such as `spec.ports`.
pub fn others_under(object: &Object, manager: &str, field: &str) -> BTreeSet<String> {
    let is_under =
        |path: &String| path.strip_prefix(field).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
    let others = entries(object).into_iter().filter(|entry| !entry.is_applied_by(manager));
    others.filter(|entry| entry.paths().iter().any(is_under)).map(|entry| entry.manager).collect()
}

/// Kubernetes's own controllers, whose fields are nobody's edit and nobody's to take.
const CONTROLLERS: &str = "kube-controller-manager";

/// The fields outside metadata that other managers have and `manager` hasn't, each after its manager. An apply leaves
/// them as they are.
pub fn additions(object: &Object, manager: &str) -> Vec<(String, String)> {
    let (ours, mut others): (Vec<_>, Vec<_>) = entries(object).into_iter().partition(|entry| entry.manager == manager);
    others.retain(|entry| entry.subresource.is_empty() && entry.manager != CONTROLLERS);
    if others.is_empty() {
        return Vec::new();
    }
    let ours: BTreeSet<_> = ours.iter().flat_map(Entry::paths).collect();
    let is_added = |path: &String| {
        !ours.contains(path)
            && !["metadata.", "status"].iter().any(|part| path.starts_with(part))
            && !path.ends_with("/restartedAt")
    };
    let live = object.value();
    let added = |entry: &Entry| {
        let present = paths(&still_in(&entry.fields(), &live).unwrap_or_default());
        Vec::from_iter(present.into_iter().filter(is_added).map(|path| (entry.manager.clone(), path)))
    };
    others.iter().flat_map(added).collect()
}

/// The part of a field set that has values. The server keeps the owner of a field that it has itself cleared.
fn still_in(set: &Value, live: &Value) -> Option<Value> {
    let present = json::members(set).filter_map(|(step, inner)| match step.as_str() {
        "." => Some((step.clone(), inner.clone())),
        _ => Some((step.clone(), still_in(inner, follow(step, live)?)?)),
    });
    let present: serde_json::Map<_, _> = present.collect();
    (!present.is_empty() || json::members(set).next().is_none()).then(|| present.into())
}

/// The entries of `managedFields` whose managers wrote the object itself, and then the rest.
pub(crate) fn authors(object: &Object, is_spared: impl Fn(&Value) -> bool) -> (Vec<Value>, Vec<Value>) {
    let entries: Vec<Value> = serde_json::from_str(&object.managed_fields()).unwrap_or_default();
    entries
        .into_iter()
        .partition(|entry| entry["subresource"].is_null() && entry["manager"] != CONTROLLERS && !is_spared(entry))
}

/// An entry of `managedFields` by which `manager` has applied its label, and the fields of these entries.
pub fn applied(manager: &str, kind: &Kind, label: &str, sets: &[Value]) -> Value {
    let mut set = json!({ "f:metadata": { "f:labels": { format!("f:{label}"): {} } } });
    sets.iter().for_each(|entry| json::merge(&mut set, &entry["fieldsV1"]));
    // These hold other controllers' claims, whoever wrote them.
    for field in ["/f:metadata/f:finalizers", "/f:metadata/f:ownerReferences"] {
        json::remove(&mut set, field);
    }
    json!({ "manager": manager, "operation": "Apply", "apiVersion": kind.api_version, "fieldsType": "FieldsV1", "fieldsV1": set })
}
