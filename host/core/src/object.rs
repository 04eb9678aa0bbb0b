//! A live object, kept as compact text. A tree of `serde_json::Value` would cost several times the memory.

use std::{collections::BTreeMap, sync::OnceLock};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    conditions,
    keep::Keep,
    kind::{Address, Kind, Name},
    names,
    ownership::Ownership,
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
    /// Only the host's own annotations.
    annotations: Vec<(String, String)>,
    /// The object without its managed fields, as a plugin sees it.
    text: Box<str>,
    managed_fields: Ownership,
    ready: OnceLock<bool>,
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

type Members<'a> = BTreeMap<String, &'a RawValue>;

impl Object {
    /// Reads only the metadata, so an object that is otherwise unreadable still has an identity.
    pub fn parse(kind: &Kind, json: &str) -> Result<Self, serde_json::Error> {
        let mut top: Members = serde_json::from_str(json)?;
        let mut metadata: Members = member(&top, "metadata")?;
        let managed_fields = Ownership::of(metadata.remove("managedFields").map_or("[]", RawValue::get));

        // The items of a list of built-in objects come without these two.
        let api_version = serde_json::value::to_raw_value(&kind.api_version)?;
        let kind_name = serde_json::value::to_raw_value(&kind.name)?;
        let slim_metadata = serde_json::value::to_raw_value(&metadata)?;
        top.extend([
            ("apiVersion".into(), &*api_version),
            ("kind".into(), &*kind_name),
            ("metadata".into(), &*slim_metadata),
        ]);

        let annotations: Members = member(&metadata, "annotations")?;
        let annotations = annotations.into_iter().filter(|(key, _)| key.starts_with(names::PREFIX));
        Ok(Self {
            name: Name { namespace: member(&metadata, "namespace")?, name: member(&metadata, "name")? },
            uid: member(&metadata, "uid")?,
            resource_version: member(&metadata, "resourceVersion")?,
            generation: member(&metadata, "generation")?,
            deleting: member::<Option<String>>(&metadata, "deletionTimestamp")?.is_some(),
            finalizers: member(&metadata, "finalizers")?,
            controller: member::<Vec<Owner>>(&metadata, "ownerReferences")?.into_iter().find(|owner| owner.controller),
            annotations: annotations
                .map(|(key, value)| Ok((key, serde_json::from_str(value.get())?)))
                .collect::<Result<_, serde_json::Error>>()?,
            text: serde_json::to_string(&top)?.into(),
            managed_fields,
            ready: OnceLock::new(),
        })
    }

    /// Keeps only what tells an object and its version from others. An annotation may hold a copy of the content.
    pub fn parse_slim(kind: &Kind, json: &str) -> Result<Self, serde_json::Error> {
        let mut metadata: Members = member(&serde_json::from_str(json)?, "metadata")?;
        metadata.retain(|name, _| ["name", "namespace", "uid", "resourceVersion", "labels"].contains(&name.as_str()));
        Self::parse(kind, &serde_json::to_string(&BTreeMap::from([("metadata", metadata)]))?)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The whole object. Null if it is nested too deeply to read, which no plugin's output is.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// One top-level member, or null.
    pub fn part(&self, name: &str) -> Value {
        serde_json::from_str::<Members>(&self.text).and_then(|top| member(&top, name)).unwrap_or_default()
    }

    pub fn managed_fields(&self) -> String {
        self.managed_fields.text()
    }

    /// One of the annotations under [`names::PREFIX`].
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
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
        *self.ready.get_or_init(|| {
            let status = self.part("status");
            status["observedGeneration"] == self.generation && conditions::is_true(&status, conditions::READY)
        })
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == names::FINALIZER)
    }

    /// Whether it is being deleted with `--cascade=orphan`, and the garbage collector is yet to free its children.
    pub fn is_orphaning(&self) -> bool {
        self.deleting && self.finalizers.iter().any(|finalizer| finalizer == "orphan")
    }

    /// Ownership is by UID. Labels and names are anyone's to copy.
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

    /// Whether nothing controls the object, and its annotation names this parent.
    pub fn names_only(&self, parent: &Object, kind: &Kind) -> bool {
        self.controller.is_none() && self.parent_name(kind).as_ref() == Some(&parent.name)
    }

    /// The parent of this kind that the object says it has. No namespaced parent has children elsewhere.
    pub fn parent_name(&self, kind: &Kind) -> Option<Name> {
        let near = |name: &str| Name::new(if kind.namespaced { &self.name.namespace } else { "" }, name);
        match &self.controller {
            Some(owner) => (owner.kind == kind.name).then(|| near(&owner.name)),
            None => {
                let said = self.annotation(names::PARENT)?;
                Some(near(said.rsplit('/').next()?)).filter(|name| said == names::parent(kind, name))
            }
        }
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

fn member<'a, T: Deserialize<'a> + Default>(members: &Members<'a>, name: &str) -> Result<T, serde_json::Error> {
    let found = members.get(name).map(|raw| serde_json::from_str::<Option<T>>(raw.get())).transpose()?;
    Ok(found.flatten().unwrap_or_default())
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
