//! Checks what `render` returned. One fault refuses all of it, before any write.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};

use crate::{
    digest::Digest,
    guest::{
        contract::{self, Content},
        description::Description,
        entries,
        limits::MAX_DEPTH,
        needs::Needs,
        rules::Rules,
        secrets,
    },
    json::{self, PointerBuf},
    k8s::{
        keep::Keep,
        kind::{Address, Kind, Name},
        names,
        object::Live,
    },
    problem::{Problem, Reason},
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Output {
    /// Namespaces first, then in the plugin's order.
    pub children: Vec<Child>,
    /// Why each child that can't be rendered yet can't, by key.
    pub pending: BTreeMap<String, String>,
    /// By catalog key.
    pub catalog: BTreeMap<String, String>,
    /// If it asks for anything, it is void until that has been given.
    pub needs: Needs,
    /// The plugin says that it would render the same once these children and the status have been written.
    pub is_settled: bool,
    /// The plugin says that nothing in the parent's status counts for it.
    pub ignores_status: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Child {
    pub key: String,
    pub address: Address,
    /// With its namespace and the host's labels and annotations, but no owner reference.
    pub object: Value,
    pub after: Vec<String>,
    pub leave: Vec<PointerBuf>,
    pub keep: Keep,
    pub recreate: bool,
}

impl Output {
    pub fn check(
        raw: contract::Output,
        parent: &Name,
        description: &Description,
        rules: &Rules,
    ) -> Result<Self, String> {
        contract::check_options(raw.options.as_deref())?;
        if raw.children.is_empty() && !raw.childless {
            return Err("it has no children, and doesn't say that it means to have none".into());
        }
        if raw.children.len() > rules.max_children {
            return Err(format!(
                "it has {} children, and limits.children is {}",
                raw.children.len(),
                rules.max_children
            ));
        }
        let mut output = Self { catalog: entries::check(&rules.plugin, parent, raw.catalog)?, ..Self::default() };
        for child in raw.children {
            let key = child.key.clone();
            if !names::is_key(&key) {
                return Err(format!("the child key `{key}` must be 1 to 253 letters, digits, `-`, `_` or `.`"));
            }
            if output.has_key(&key) || key == secrets::KEY {
                return Err(format!("the child key `{key}` is used twice, or is the host's own"));
            }
            output.add(child, parent, description, rules).map_err(|why| format!("child `{key}`: {why}"))?;
        }
        output.children.sort_by_key(|child| !child.address.kind.is(&Kind::NAMESPACE));
        let granted = &rules.grants.namespaces;
        let mut abroad = output.abroad(description.home(parent));
        abroad
            .find(|child| !granted.may_cover(&child.address.name.namespace))
            .map_or(Ok(()), |child| Err(child.ungranted()))?;
        drop(abroad);
        check_order(&output).map(|()| output)
    }

    /// Whatever each says of itself.
    pub fn has_content_of(&self, other: &Self) -> bool {
        (&self.children, &self.pending, &self.catalog, &self.needs)
            == (&other.children, &other.pending, &other.catalog, &other.needs)
    }

    /// Why the first child that can't be rendered yet can't.
    pub fn first_pending(&self) -> Option<Problem> {
        self.pending.first_key_value().map(|(key, why)| Problem::new(Reason::ChildPending, format!("{key}: {why}")))
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.pending.contains_key(key) || self.children.iter().any(|child| child.key == key)
    }

    /// Whether the object is one of the children, or stands for one that can't be rendered yet.
    pub fn wants(&self, live: &Live) -> bool {
        self.children.iter().any(|child| live.is_at(&child.address))
            || live.key().is_some_and(|key| self.pending.contains_key(key))
    }

    fn add(
        &mut self,
        raw: contract::Child,
        parent: &Name,
        description: &Description,
        rules: &Rules,
    ) -> Result<(), String> {
        contract::check_options(raw.options.as_deref())?;
        let text = match raw.content {
            Content::Object(text) => text,
            Content::NotYet(why) => {
                self.pending.insert(raw.key, why);
                return Ok(());
            }
        };
        let mut object: Value =
            serde_json::from_str(&text).map_err(|error| format!("it isn't readable JSON: {error}"))?;
        if json::deeper_than(&object, MAX_DEPTH) {
            return Err(format!("it nests more than {MAX_DEPTH} levels deep"));
        }
        json::drop_nulls(&mut object);
        let address = address(&object, parent, description, rules)?;
        if let Some(twin) = self.children.iter().find(|earlier| earlier.address == address) {
            return Err(format!("{address} is also the child `{}`", twin.key));
        }
        if !rules.is_printing {
            check_metadata(&object, description, rules)?;
        }
        if description.generates_secrets && address == secrets::address(parent, &rules.plugin) {
            return Err(format!("{address} is where the host keeps generated secrets"));
        }
        let leave = raw.leave.iter().map(|pointer| left_path(pointer, &object)).collect::<Result<_, _>>()?;
        let keep = Keep {
            when_omitted: raw.keep_when_omitted,
            // No garbage collector follows a namespaced parent elsewhere, so the host has to.
            until_finalized: (raw.keep_until_finalized && description.finalizes)
                || (!parent.namespace.is_empty() && address.name.namespace != parent.namespace),
            after_parent: raw.keep_after_parent,
        };
        let mut child = Child { key: raw.key, address, object, after: raw.after, leave, keep, recreate: raw.recreate };
        child.stamp(parent, description, rules);
        if child.address.kind.is(&Kind::SECRET) && !rules.is_printing {
            normalise_secret(&mut child.object)?;
        }
        self.children.push(child);
        Ok(())
    }

    /// The children that need a grant for their namespace: it is neither the parent's own nor one of the children.
    pub fn abroad(&self, home: &str) -> impl Iterator<Item = &Child> {
        self.children.iter().filter(move |child| {
            let namespace = &child.address.name.namespace;
            !namespace.is_empty() && namespace != home && self.namespace(namespace).is_none()
        })
    }

    /// The child that is this Namespace.
    pub fn namespace(&self, name: &str) -> Option<&Child> {
        self.children.iter().find(|child| child.address.kind.is(&Kind::NAMESPACE) && child.address.name.name == name)
    }
}

/// Refuses an `after` that names no child, and any cycle.
fn check_order(output: &Output) -> Result<(), String> {
    let mut waiting: Vec<_> = output.children.iter().filter(|child| !child.after.is_empty()).collect();
    for child in &waiting {
        if let Some(unknown) = child.after.iter().find(|key| !output.has_key(key)) {
            return Err(format!("child `{}`: it comes after `{unknown}`, which isn't in the output", child.key));
        }
    }
    while !waiting.is_empty() {
        let keys: Vec<_> = waiting.iter().map(|child| child.key.as_str()).collect();
        waiting.retain(|child| child.after.iter().any(|key| keys.contains(&key.as_str())));
        if waiting.len() == keys.len() {
            return Err(format!("these children wait in a cycle, or on one: {}", keys.join(", ")));
        }
    }
    Ok(())
}

fn address(object: &Value, parent: &Name, description: &Description, rules: &Rules) -> Result<Address, String> {
    let (api_version, kind_name) = (json::text(&object["apiVersion"]), json::text(&object["kind"]));
    if api_version.is_empty() || kind_name.is_empty() {
        return Err("it needs an apiVersion and a kind".into());
    }
    let declared = description.writes.iter().map(|child| &child.kind);
    let metadata = &object["metadata"];
    let undeclared = rules.is_printing.then(|| Kind {
        api_version: api_version.to_owned().into(),
        name: kind_name.to_owned().into(),
        plural: kind_name.to_lowercase().into(),
        namespaced: metadata.get("namespace").is_some(),
    });
    let kind = declared
        .chain(&undeclared)
        .find(|kind| kind.api_version == api_version && kind.name == kind_name)
        .ok_or_else(|| format!("the plugin doesn't declare the kind {api_version} {kind_name}"))?;

    if metadata.get("generateName").is_some() {
        return Err("generateName would make a new object on every retry; give it a name".into());
    }
    let name = json::text(&metadata["name"]);
    if !names::is_path_segment(name) {
        return Err("it needs a metadata.name of at most 253 bytes, without `/` or `%`".into());
    }
    let namespace = match (json::text(&metadata["namespace"]), description.home(parent)) {
        _ if !kind.namespaced && description.crd.kind.namespaced && !rules.grants.cluster_scoped => {
            return Err(format!("a {kind_name} is cluster-scoped, which needs the Plugin's spec.grants.clusterScoped"));
        }
        ("", _) if !kind.namespaced => "",
        (_, _) if !kind.namespaced => return Err(format!("a {kind_name} has no namespace")),
        ("", "") => return Err("its parent is cluster-scoped, so it needs a metadata.namespace".into()),
        ("", home) => home,
        (own, _) if !names::is_dns_label(own) => return Err(format!("`{own}` can't be the name of a namespace")),
        (own, _) => own,
    };
    let touched = if kind.is(&Kind::NAMESPACE) { name } else { namespace };
    if touched == rules.host_namespace {
        return Err(format!("the namespace {touched} is the host's own"));
    }
    Ok(Address { kind: kind.clone(), name: Name::new(namespace, name) })
}

fn check_metadata(object: &Value, description: &Description, rules: &Rules) -> Result<(), String> {
    for (field, value) in json::members(&object["metadata"]) {
        match field.as_str() {
            "name" | "namespace" => {}
            "labels" | "annotations" => {
                if !value.is_object() {
                    return Err(format!("metadata.{field} isn't a map"));
                }
                if let Some((key, _)) = json::members(value).find(|(_, value)| !value.is_string()) {
                    return Err(format!("the value of {key} in metadata.{field} isn't a string"));
                }
                let is_the_hosts = |key: &str| key.starts_with(names::PREFIX) && !names::PLUGINS_OWN.contains(&key);
                if let Some((key, _)) = json::members(value).find(|(key, _)| is_the_hosts(key)) {
                    return Err(format!("{key} in metadata.{field} is the host's to set"));
                }
            }
            _ => {
                return Err(format!(
                    "a plugin sets only name, namespace, labels and annotations, not metadata.{field}"
                ));
            }
        }
    }
    let manager = names::manager(&rules.plugin);
    match object["metadata"]["labels"].get(names::MANAGED_BY) {
        Some(label) if *label != manager && !description.own_labels => {
            Err(format!("the label {} must be {manager}, or be left out", names::MANAGED_BY))
        }
        _ => Ok(()),
    }
}

impl Child {
    /// The value of [`names::RUN`].
    pub fn run(&self) -> Option<&str> {
        self.object["metadata"]["annotations"][names::RUN].as_str()
    }

    /// Why it is refused, if it is [abroad](Output::abroad) with no grant.
    pub fn ungranted(&self) -> String {
        format!(
            "child `{}`: it is in the namespace {}, which is neither its parent's, nor one of the children, nor in the \
             Plugin's spec.grants.namespaces",
            self.key, self.address.name.namespace
        )
    }

    pub(crate) fn stamp(&mut self, parent: &Name, description: &Description, rules: &Rules) {
        let object = &mut self.object;
        // Status belongs to the child's own controller. Typed objects often carry an empty one.
        if !rules.is_printing {
            json::remove(object, "/status");
        }
        if self.address.kind.namespaced {
            object["metadata"]["namespace"] = self.address.name.namespace.as_str().into();
        } else {
            json::remove(object, "/metadata/namespace");
        }
        let metadata = &mut object["metadata"];
        // Only an output that is being printed gets here with anything else there.
        for field in ["labels", "annotations"] {
            if !metadata[field].is_object() {
                metadata[field] = Map::new().into();
            }
        }
        metadata["labels"][names::tracking_label(description.own_labels)] = names::manager(&rules.plugin).into();
        metadata["annotations"][names::KEY] = self.key.as_str().into();
        metadata["annotations"][names::PARENT] = names::parent(&description.crd.kind, parent).into();
        if let Some(keep) = self.keep.annotation() {
            metadata["annotations"][names::KEEP] = keep.into();
        }
    }
}

/// The server moves `stringData` into `data`, where an applier of `stringData` neither owns keys nor removes them.
pub fn normalise_secret(secret: &mut Value) -> Result<(), String> {
    let mut data = Map::new();
    for field in ["data", "stringData"] {
        let Some(entries) = secret.as_object_mut().and_then(|secret| secret.remove(field)) else { continue };
        let Value::Object(entries) = entries else { return Err(format!("{field} isn't a map")) };
        for (key, value) in entries {
            let value = value.as_str().ok_or_else(|| format!("{field}.{key} isn't a string"))?;
            let bytes = match field {
                "data" => BASE64_STANDARD
                    .decode(value.replace(['\r', '\n'], ""))
                    .map_err(|_| format!("data.{key} isn't base64"))?,
                _ => value.into(),
            };
            data.insert(key, BASE64_STANDARD.encode(bytes).into());
        }
    }
    let data = Value::Object(data);
    secret["metadata"]["annotations"][names::CONTENT_DIGEST] = Digest::of(data.to_string()).to_string().into();
    secret["data"] = data;
    Ok(())
}

fn left_path(pointer: &str, object: &Value) -> Result<PointerBuf, String> {
    let path = json::pointer(pointer).ok_or_else(|| format!("`{pointer}` in leave isn't a JSON pointer"))?;
    let mut holders = std::iter::successors(path.parent(), |holder| holder.parent());
    if holders.any(|holder| object.pointer(holder.as_str()).is_some_and(|holder| !holder.is_object())) {
        return Err(format!("`{pointer}` in leave must lead through maps only"));
    }
    let steps: Vec<_> = path.tokens().map(|name| name.decoded().into_owned()).collect();
    let is_users_metadata = matches!(steps.as_slice(), [_, map, key]
        if (map == "labels" || map == "annotations") && key != names::MANAGED_BY && !key.starts_with(names::PREFIX));
    match steps[0].as_str() {
        "metadata" if is_users_metadata => Ok(path),
        "apiVersion" | "kind" | "metadata" => Err(format!("`{pointer}` can't be left to others")),
        _ => Ok(path),
    }
}

#[cfg(test)]
mod tests;
