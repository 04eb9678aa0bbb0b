//! A live object, kept as compact text. A tree of `serde_json::Value` would cost several times the memory.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::k8s::{
    conditions,
    keep::Keep,
    kind::{Address, Kind, Name},
    managed_text::ManagedText,
    members::Members,
    names,
    packed_text::PackedText,
};

#[derive(Debug, Clone)]
pub struct Object {
    pub name: Name,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub deleting: bool,
    pub finalizers: Vec<String>,
    pub controller: Option<Owner>,
    /// Only the host's own annotations, without their prefix.
    annotations: Box<[(Box<str>, Box<str>)]>,
    /// The object without its managed fields, as a plugin sees it.
    text: PackedText,
    managed_fields: ManagedText,
    /// Whether it is Ready, and whether it has drifted.
    conditions: OnceLock<(bool, bool)>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(default)]
    controller: bool,
    #[serde(default)]
    pub block_owner_deletion: bool,
}

impl Object {
    /// Reads only the metadata, so an object that is otherwise unreadable still has an identity.
    pub fn parse(kind: &Kind, json: &str) -> Result<Self, serde_json::Error> {
        let mut top: Members = serde_json::from_str(json)?;
        let mut metadata: Members = top.get("metadata")?;
        let managed_fields = ManagedText::of(metadata.remove("managedFields").unwrap_or("[]"));

        // The items of a list of built-in objects come without these two.
        let (api_version, kind_name) = (serde_json::to_string(&kind.api_version)?, serde_json::to_string(&kind.name)?);
        let slim_metadata = metadata.text();
        top.set("apiVersion", &api_version);
        top.set("kind", &kind_name);
        top.set("metadata", &slim_metadata);

        let annotations: Members = metadata.get("annotations")?;
        let annotations = annotations.iter().filter_map(|(key, value)| {
            let key = key.strip_prefix(names::PREFIX)?;
            Some(serde_json::from_str(value).map(|value| (key.into(), value)))
        });
        let mut finalizers: Vec<String> = metadata.get("finalizers")?;
        finalizers.shrink_to_fit();
        Ok(Self {
            name: Name { namespace: metadata.get("namespace")?, name: metadata.get("name")? },
            uid: metadata.get("uid")?,
            resource_version: metadata.get("resourceVersion")?,
            generation: metadata.get("generation")?,
            deleting: metadata.get::<Option<String>>("deletionTimestamp")?.is_some(),
            finalizers,
            controller: metadata.get::<Vec<Owner>>("ownerReferences")?.into_iter().find(|owner| owner.controller),
            annotations: annotations.collect::<Result<_, _>>()?,
            text: PackedText::plain(&top.text()),
            managed_fields,
            conditions: OnceLock::new(),
        })
    }

    /// Keeps only what tells an object and its version from others. An annotation may hold a copy of the content.
    pub fn parse_slim(kind: &Kind, json: &str) -> Result<Self, serde_json::Error> {
        let mut metadata: Members = serde_json::from_str::<Members>(json)?.get("metadata")?;
        metadata.retain(|name| ["name", "namespace", "uid", "resourceVersion", "labels"].contains(&name));
        Self::parse(kind, &format!(r#"{{"metadata":{}}}"#, metadata.text()))
    }

    /// The same in less memory, for one that may be kept. A Secret stays apart, so that no other object keeps its text.
    pub fn packed(self, kind: &Kind) -> Self {
        if kind.is(&Kind::SECRET) { self } else { Self { text: self.text.packed(&kind.name), ..self } }
    }

    pub fn text(&self) -> Cow<'_, str> {
        self.text.text()
    }

    /// The length of [`Object::text`].
    pub fn size(&self) -> usize {
        self.text.length()
    }

    /// The whole object. Null if it is nested too deeply to read, which no plugin's output is.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap_or_default()
    }

    /// One top-level member, or null.
    pub fn part(&self, name: &str) -> Value {
        self.part_as(name)
    }

    /// One top-level member, or the default if it is absent or of another shape.
    pub fn part_as<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        serde_json::from_str::<Members>(&self.text()).and_then(|top| top.get(name)).unwrap_or_default()
    }

    /// The whole object, with its managed fields.
    pub fn value_with_owners(&self) -> Value {
        let mut value = self.value();
        if let Some(metadata) = value.get_mut("metadata") {
            metadata["managedFields"] = serde_json::from_str(&self.managed_fields()).unwrap_or_default();
        }
        value
    }

    pub fn managed_fields(&self) -> String {
        self.managed_fields.text()
    }

    /// One of the annotations under [`names::PREFIX`].
    pub fn annotation(&self, key: &str) -> Option<&str> {
        let key = key.strip_prefix(names::PREFIX)?;
        self.annotations.iter().find(|(name, _)| **name == *key).map(|(_, value)| &**value)
    }

    /// Whether a yes-or-no annotation says yes.
    pub fn is_set(&self, key: &str) -> bool {
        self.annotation(key).is_some_and(|value| ["true", "yes"].iter().any(|yes| value.eq_ignore_ascii_case(yes)))
    }

    pub fn is_paused(&self) -> bool {
        self.is_set(names::PAUSED)
    }

    /// Whether the Ready condition is true, and about the current spec.
    pub fn is_ready(&self) -> bool {
        self.conditions().0
    }

    pub fn has_drifted(&self) -> bool {
        self.conditions().1
    }

    fn conditions(&self) -> (bool, bool) {
        *self.conditions.get_or_init(|| {
            let status = self.part("status");
            let is_ready =
                status["observedGeneration"] == self.generation && conditions::is_true(&status, conditions::READY);
            (is_ready, conditions::is_true(&status, conditions::DRIFTED))
        })
    }

    pub fn has_finalizer(&self) -> bool {
        self.is_held_by(names::FINALIZER)
    }

    pub fn is_held_by(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|one| one == finalizer)
    }

    /// The entry of a child's `ownerReferences` that makes this object its controller.
    pub fn owner_reference(&self, kind: &Kind, block_deletion: bool) -> Value {
        json!({
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "name": self.name.name,
            "uid": self.uid,
            "controller": true,
            "blockOwnerDeletion": block_deletion,
        })
    }

    /// A merge patch that adds or removes the host's finalizer.
    pub fn finalizer_patch(&self, present: bool) -> Value {
        self.patch_of_finalizer(names::FINALIZER, present)
    }

    pub fn patch_of_finalizer(&self, finalizer: &str, present: bool) -> Value {
        let others = self.finalizers.iter().map(String::as_str).filter(|other| *other != finalizer);
        json!({ "metadata": { "finalizers": Vec::from_iter(others.chain(present.then_some(finalizer))) } })
    }

    /// Whether it is being deleted with `--cascade=orphan`, and the garbage collector is yet to free its children.
    pub fn is_orphaning(&self) -> bool {
        self.deleting && self.is_held_by("orphan")
    }

    /// Control is by UID. Labels and names are anyone's to copy.
    pub fn is_controlled_by(&self, parent: &Object) -> bool {
        self.controller.as_ref().is_some_and(|owner| owner.uid == parent.uid)
    }

    /// A child that has to outlast the garbage collector has no owner reference, and names its parent instead.
    pub fn is_child_of(&self, parent: &Object, kind: &Kind) -> bool {
        self.is_controlled_by(parent) || (Keep::of(self).is_unowned() && self.names_only(parent, kind))
    }

    /// A child, or one that is yet to get its owner reference after a restore or an adoption.
    pub fn belongs_to(&self, parent: &Object, kind: &Kind) -> bool {
        self.is_controlled_by(parent) || self.names_only(parent, kind)
    }

    /// Changes when any of the objects does, and not with their order.
    pub fn versions<'a>(objects: impl Iterator<Item = &'a Self>) -> u64 {
        objects.fold(0, |sum, object| sum.wrapping_add(crate::digest::hash((&object.uid, &object.resource_version))))
    }

    /// Whether nothing controls the object, and its annotation names this parent.
    pub fn names_only(&self, parent: &Object, kind: &Kind) -> bool {
        self.controller.is_none() && self.parent_name(kind).as_ref() == Some(&parent.name)
    }

    /// The parent of this kind that the object says it has. One in another namespace must [agree](crate::k8s::far).
    pub fn parent_name(&self, kind: &Kind) -> Option<Name> {
        if let Some(owner) = &self.controller {
            let namespace = if kind.namespaced { &self.name.namespace } else { "" };
            return (owner.kind == kind.name).then(|| Name::new(namespace, &owner.name));
        }
        let said = self.annotation(names::PARENT)?.strip_prefix(&kind.resource())?.strip_prefix('/')?;
        let (namespace, name) = said.split_once('/').unwrap_or(("", said));
        (namespace.is_empty() != kind.namespaced).then(|| Name::new(namespace, name))
    }

    /// What the children of one parent have in common: its UID, or else its [`names::parent`].
    pub fn family(&self) -> Option<&str> {
        self.controller.as_ref().map(|owner| owner.uid.as_str()).or_else(|| self.annotation(names::PARENT))
    }

    /// Orders the versions of one kind. `None` where the server's versions aren't numbers.
    pub fn version(&self) -> Option<u64> {
        self.resource_version.parse().ok()
    }

    pub fn address(&self, kind: &Kind) -> Address {
        Address { kind: kind.clone(), name: self.name.clone() }
    }
}

/// An object that is in the cluster. It may be anyone's.
#[derive(Debug, Clone)]
pub struct Live {
    pub kind: Kind,
    pub object: Arc<Object>,
}

impl Live {
    pub fn address(&self) -> Address {
        self.object.address(&self.kind)
    }

    pub fn is_at(&self, address: &Address) -> bool {
        self.object.name == address.name && self.kind.is(&address.kind)
    }

    pub fn key(&self) -> Option<&str> {
        self.object.annotation(names::KEY)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_item_gains_its_kind_and_loses_its_managed_fields() {
        let item = json!({ "metadata": { "name": "a", "managedFields": [{ "manager": "m" }] }, "data": { "k": "v" } });
        let object = Object::parse(&Kind::CONFIG_MAP, &item.to_string()).unwrap();
        assert_eq!(
            object.value(),
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "a" }, "data": { "k": "v" } })
        );
        assert_eq!(object.managed_fields(), r#"[{"manager":"m"}]"#);
    }

    #[test]
    fn a_spec_too_deep_to_read_leaves_identity_and_status_readable() {
        let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        let text = format!(r#"{{"metadata":{{"name":"a"}},"spec":{deep},"status":{{"ok":true}}}}"#);
        let object = Object::parse(&Kind::PLUGIN, &text).unwrap();
        assert_eq!((object.name.name.as_str(), object.part("status")), ("a", json!({ "ok": true })));
    }
}
