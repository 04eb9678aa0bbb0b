//! Passing an object's fields between a plugin and other managers: on adoption, and on ejection.

use serde_json::{Value, json};

use crate::{
    guest::output::Child,
    json::{self, items, members, text},
    k8s::{
        fields::{applied, authors, follow},
        names,
        object::Object,
    },
};

/// An object that is to become a child.
pub struct Takeover<'a> {
    pub child: &'a Child,
    pub live: &'a Object,
    /// The managers whose fields stay theirs.
    pub spared: &'a [String],
}

impl Takeover<'_> {
    fn authors(&self) -> (Vec<Value>, Vec<Value>) {
        authors(self.live, |entry| self.spared.iter().any(|spared| entry["manager"] == *spared))
    }

    pub fn previous_managers(&self) -> Vec<String> {
        self.authors().0.iter().map(|entry| text(&entry["manager"]).into()).collect()
    }

    /// A merge patch that names the parent and gives the previous managers' fields to the plugin. It changes no content.
    /// The plugin's next apply then removes whatever of those fields it doesn't render.
    pub fn claim(&self, manager: &str) -> Value {
        let ((taken, mut entries), marks) = (self.authors(), &self.child.object["metadata"]["annotations"]);
        let label = names::tracking_label_in(&self.child.object["metadata"]);
        entries.push(applied(manager, &self.child.address.kind, label, &taken));
        let annotations = json!({ names::KEY: marks[names::KEY], names::PARENT: marks[names::PARENT] });
        json!({ "metadata": { "labels": { label: manager }, "annotations": annotations, "managedFields": entries } })
    }

    /// A merge patch that undoes [`Takeover::claim`].
    pub fn retraction(&self) -> Value {
        let (was, (taken, rest)) = (self.live.part("metadata"), self.authors());
        let annotations =
            json!({ names::KEY: was["annotations"][names::KEY], names::PARENT: was["annotations"][names::PARENT] });
        let label = names::tracking_label_in(&self.child.object["metadata"]);
        let labels = json!({ label: was["labels"][label] });
        json!({ "metadata": { "labels": labels, "annotations": annotations, "managedFields": or_none([taken, rest].concat()) } })
    }

    /// The whole object as that apply would leave it, but for the server's defaults.
    pub fn outcome(&self) -> Value {
        let (live, mut outcome) = (self.live.value(), self.child.object.clone());
        for path in &self.child.leave {
            json::remove(&mut outcome, path.as_str());
            live.pointer(path.as_str()).into_iter().for_each(|value| json::set(&mut outcome, path, value.clone()));
        }
        self.authors().1.iter().for_each(|entry| graft(&entry["fieldsV1"], &live, &mut outcome));
        for field in ["uid", "resourceVersion", "finalizers", "ownerReferences"] {
            outcome["metadata"][field] = live["metadata"][field].clone();
        }
        json::drop_nulls(&mut outcome);
        outcome
    }

    /// [`Takeover::outcome`] with the fields of the spec that nobody owns, which an apply leaves: a Job's selector, a
    /// claim's default class, or a count that was scaled.
    pub fn outcome_with_unowned(&self) -> Value {
        let (mut outcome, mut taken) = (self.outcome(), json!({}));
        self.authors().0.iter().for_each(|entry| json::merge(&mut taken, &entry["fieldsV1"]));
        if let Some(spec) = outcome.get_mut("spec") {
            add_unowned(&taken["f:spec"], &self.live.part("spec"), spec);
        }
        outcome
    }
}

/// A merge patch that leaves nothing of Operon on a child's metadata.
pub fn release(live: &Object, parent: &Object, manager: &str) -> Value {
    let (metadata, (_, entries)) = (live.part("metadata"), authors(live, |entry| entry["manager"] != manager));
    let owners: Vec<_> =
        items(&metadata["ownerReferences"]).iter().filter(|owner| owner["uid"] != *parent.uid).collect();
    let ours = members(&metadata["annotations"]).filter(|(name, _)| name.starts_with(names::PREFIX));
    json!({ "metadata": {
        "ownerReferences": (!owners.is_empty()).then_some(owners),
        "labels": { names::tracking_label_in(&metadata): null },
        "annotations": ours.map(|(name, _)| (name.clone(), Value::Null)).collect::<Value>(),
        "managedFields": or_none(entries),
    } })
}

/// What people and the plugin have set on a child, with nothing of the server's or of Operon's.
pub fn manifest(live: &Object, parent: &Object, manager: &str) -> Value {
    let value = live.value();
    let metadata = json!({ "name": value["metadata"]["name"], "namespace": value["metadata"]["namespace"] });
    let mut manifest = json!({ "apiVersion": value["apiVersion"], "kind": value["kind"], "metadata": metadata });
    let (entries, _) = authors(live, |_| false);
    let all = entries.iter().fold(json!({}), |mut all, entry| {
        json::merge(&mut all, &entry["fieldsV1"]);
        all
    });
    graft(&all, &value, &mut manifest);
    json::merge(&mut manifest, &release(live, parent, manager));
    let noise =
        json!({ "kubectl.kubernetes.io/last-applied-configuration": null, "deployment.kubernetes.io/revision": null });
    json::merge(
        &mut manifest,
        &json!({ "status": null, "metadata": { "managedFields": null, "ownerReferences": null, "annotations": noise } }),
    );
    manifest["metadata"]
        .as_object_mut()
        .into_iter()
        .for_each(|metadata| metadata.retain(|_, part| !part.is_null() && *part != json!({})));
    manifest
}

/// To the API server an empty list means no change, and one empty entry means no entries.
fn or_none(entries: Vec<Value>) -> Value {
    if entries.is_empty() { json!([{}]) } else { entries.into() }
}

/// Copies from `live` the members of maps that `target` lacks and that aren't in `owned`.
fn add_unowned(owned: &Value, live: &Value, target: &mut Value) {
    let Value::Object(target) = target else { return };
    for (name, value) in members(live) {
        match (target.get_mut(name), owned.get(format!("f:{name}"))) {
            (None, None) => drop(target.insert(name.clone(), value.clone())),
            (Some(inner), None) => add_unowned(&Value::Null, value, inner),
            // A map that is owned with no members listed is replaced as a whole.
            (Some(inner), Some(set)) if members(set).next().is_some() => add_unowned(set, value, inner),
            _ => {}
        }
    }
}

/// Copies the fields in `set` from `live`, wherever `target` lacks them.
fn graft(set: &Value, live: &Value, target: &mut Value) {
    if target.is_null() {
        *target = match live {
            _ if members(set).next().is_none() => live.clone(),
            Value::Array(_) => json!([]),
            _ => json!({}),
        };
    }
    match target {
        Value::Object(fields) => {
            for (name, inner) in members(set).filter_map(|(step, inner)| Some((step.strip_prefix("f:")?, inner))) {
                live.get(name)
                    .into_iter()
                    .for_each(|value| graft(inner, value, fields.entry(name).or_insert(Value::Null)));
            }
        }
        Value::Array(_) => {
            for item in items(live) {
                let Some((step, inner)) = members(set).find(|(step, _)| follow(step, live) == Some(item)) else {
                    continue;
                };
                let known = follow(step, target).and_then(|known| items(target).iter().position(|one| one == known));
                let Value::Array(list) = target else { return };
                let at = known.unwrap_or(list.len());
                if known.is_none() {
                    let key = step.strip_prefix("k:").filter(|_| members(inner).next().is_some());
                    list.push(key.and_then(|key| serde_json::from_str(key).ok()).unwrap_or_default());
                }
                graft(inner, item, &mut list[at]);
            }
        }
        _ => {}
    }
}
