//! The CustomResourceDefinition that a plugin serves.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    digest::Digest,
    guest::attachment,
    json::{items, members, text},
    k8s::{conditions, kind::Kind, names, object::Object},
    problem::{Problem, Reason},
};

/// The members of `status` that the host adds to every CRD.
pub const HOST_FIELDS: [&str; 3] = ["observedGeneration", "conditions", "operon"];

/// A plugin's CRD, checked, with the host's status fields added.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Crd {
    pub kind: Kind,
    spec: Value,
    /// The plugin checks each spec itself, so the schema may be loosened to keep what is stored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_loose: bool,
}

impl Crd {
    pub fn check(crd: &str) -> Result<Self, String> {
        let mut crd: Value = serde_json::from_str(crd).map_err(|error| format!("isn't JSON: {error}"))?;
        if crd["apiVersion"] != *Kind::CRD.api_version || crd["kind"] != *Kind::CRD.name {
            return Err(format!("isn't a {} of {}", Kind::CRD.name, Kind::CRD.api_version));
        }
        let mut spec = crd["spec"].take();
        crate::json::drop_nulls(&mut spec);
        if spec.get("conversion").is_some_and(|conversion| conversion["strategy"] != "None") {
            return Err("has a conversion webhook, which would send users' objects outside the sandbox".into());
        }
        let [version] = items(&spec["versions"]) else { return Err("must have exactly one version".into()) };
        let kind = Kind {
            api_version: format!("{}/{}", text(&spec["group"]), text(&version["name"])).into(),
            name: text(&spec["names"]["kind"]).to_owned().into(),
            plural: text(&spec["names"]["plural"]).to_owned().into(),
            namespaced: spec["scope"] == "Namespaced",
        };
        if !kind.is_well_formed() || !kind.group().contains('.') {
            return Err("needs a group with a dot in it, a version, a kind and a lower-case plural".into());
        }
        if kind.group() == names::GROUP {
            return Err(format!("is in the group {}, which is the host's", names::GROUP));
        }
        if !kind.namespaced && spec["scope"] != "Cluster" {
            return Err("needs the scope Namespaced or Cluster".into());
        }
        add_host_status(&mut spec["versions"][0])?;
        add_revision_column(&mut spec["versions"][0]);
        Ok(Self { kind, spec, is_loose: false })
    }

    /// A CRD that is in the cluster already.
    pub fn of_live(live: &Object) -> Result<Self, Problem> {
        let mut crd = live.value();
        if let Some(Value::Object(status)) =
            crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/status/properties")
        {
            status.retain(|name, _| !HOST_FIELDS.contains(&name.as_str()));
        }
        Self::check(&crd.to_string())
            .map_err(|why| Problem::new(Reason::IncompatibleCrd, format!("the installed CRD {} {why}", live.name)))
    }

    pub fn schema(&self) -> &Value {
        &self.spec["versions"][0]["schema"]["openAPIV3Schema"]
    }

    pub(crate) fn schema_mut(&mut self) -> &mut Value {
        &mut self.spec["versions"][0]["schema"]["openAPIV3Schema"]
    }

    /// Where the scale subresource keeps the count, as `.spec.replicas`.
    pub fn scale_path(&self) -> Option<&str> {
        self.spec["versions"][0]["subresources"]["scale"]["specReplicasPath"].as_str()
    }

    /// Whether the word names the kind that this one's objects are attached to.
    pub fn is_attached_to(&self, word: &str) -> bool {
        attachment::subjects_of(self).is_some_and(|[resource, kind]| {
            [resource, kind, resource.split('.').next().unwrap_or_default()]
                .iter()
                .any(|known| known.eq_ignore_ascii_case(word))
        })
    }

    /// Whether kubectl would take this word for the kind: its name, plural or a short name, with or without its group.
    pub fn answers_to(&self, word: &str) -> bool {
        let (kind, (name, group)) = (&self.kind, word.split_once('.').unwrap_or((word, "")));
        let mut known =
            [&*kind.name, &kind.plural].into_iter().chain(items(&self.spec["names"]["shortNames"]).iter().map(text));
        known.any(|known| known.eq_ignore_ascii_case(name))
            && ["", kind.group(), &format!("{}.{}", kind.version(), kind.group())].contains(&group)
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.spec.to_string())
    }

    /// The object to apply. Of the plugin's own metadata nothing is kept.
    pub fn manifest(&self, plugin: &str) -> Value {
        json!({
            "apiVersion": Kind::CRD.api_version,
            "kind": Kind::CRD.name,
            "metadata": { "name": self.kind.resource(), "annotations": { names::PLUGIN: plugin } },
            "spec": self.spec,
        })
    }

    /// Whether the live CRD says all that this one does. The server adds defaults to `names` alone.
    pub fn is_installed_as(&self, live: &Object) -> bool {
        let live = live.part("spec");
        is_stored_as(&self.spec["versions"], &live["versions"])
            && members(&self.spec["names"])
                .all(|(key, name)| live["names"][key] == *name || (is_blank(name) && live["names"][key].is_null()))
    }
}

/// The server drops most of a CRD's members that are empty, false or zero.
fn is_stored_as(sent: &Value, stored: &Value) -> bool {
    const KEPT: [&str; 4] = ["default", "example", "additionalProperties", "status"];
    match (sent, stored) {
        (Value::Object(ours), Value::Object(theirs)) => {
            let is_dropped = |name: &str, member| {
                is_blank(member) && !KEPT.contains(&name) && !name.starts_with("min") && !name.starts_with("max")
            };
            theirs.keys().all(|name| ours.contains_key(name))
                && ours.iter().all(|(name, member)| {
                    theirs.get(name).map_or(is_dropped(name, member), |other| is_stored_as(member, other))
                })
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(one, other)| is_stored_as(one, other))
        }
        _ => crate::json::same(sent, stored),
    }
}

fn is_blank(value: &Value) -> bool {
    [json!([]), json!({}), json!(""), json!(false), json!(0)].contains(value)
}

/// Whether the API server serves the CRD's objects.
pub fn is_established(live: &Object) -> bool {
    conditions::is_true(&live.part("status"), "Established")
}

/// Fails when another CRD of the group has taken the kind or a short name, so that this one isn't served.
pub fn check_names(live: &Object) -> Result<(), Problem> {
    match conditions::find(&live.part("status"), "NamesAccepted").filter(|names| names["status"] == "False") {
        Some(names) => Err(Problem::new(
            Reason::CrdConflict,
            format!("the names of the CRD {} aren't free: {}", live.name, text(&names["message"])),
        )),
        None => Ok(()),
    }
}

/// Refuses a CRD that was there before the Plugin, or that another Plugin serves.
pub fn check_claim(live: &Object, plugin: &str) -> Result<(), Problem> {
    let name = &live.name;
    let holder = match live.annotation(names::PLUGIN) {
        Some(holder) if holder == plugin => return Ok(()),
        Some(holder) => format!("belongs to the Plugin {holder}"),
        None => "exists and belongs to no Plugin".into(),
    };
    Err(Problem::new(
        Reason::CrdConflict,
        format!(
            "the CRD {name} {holder}. To hand it over, stop whatever serves it, then run: \
             kubectl annotate --overwrite crd {name} {}={plugin}",
            names::PLUGIN
        ),
    ))
}

/// For `kubectl get -o wide`. A CRD with no columns of its own keeps the server's.
fn add_revision_column(version: &mut Value) {
    if let Some(Value::Array(columns)) = version.get_mut("additionalPrinterColumns")
        && columns.iter().all(|column| column["name"] != "Revision")
    {
        columns.push(
            json!({ "name": "Revision", "type": "string", "jsonPath": ".status.operon.revision", "priority": 1 }),
        );
    }
}

fn add_host_status(version: &mut Value) -> Result<(), String> {
    let is_object_or_absent = |value: &Value| value.is_object() || value.is_null();
    let schema = &version["schema"]["openAPIV3Schema"];
    let status = &schema["properties"]["status"];
    if schema["type"] != "object"
        || ![&version["subresources"], &schema["properties"], status, &status["properties"]]
            .into_iter()
            .all(is_object_or_absent)
    {
        return Err("needs an openAPIV3Schema of type object".into());
    }
    if let Some(name) = HOST_FIELDS.iter().find(|name| status["properties"].get(name).is_some()) {
        return Err(format!("declares status.{name}, which the host adds"));
    }
    version["served"] = true.into();
    version["storage"] = true.into();
    version["subresources"]["status"] = json!({});
    let status = &mut version["schema"]["openAPIV3Schema"]["properties"]["status"];
    status["type"] = "object".into();
    // The host reports a failure before the plugin has given any field, and writes only what differs from storage.
    if let Some(status) = status.as_object_mut() {
        status.remove("required");
    }
    crate::k8s::schema::remove_defaults(status);
    for (name, schema) in members(&host_schema()) {
        status["properties"][name] = schema.clone();
    }
    // kstatus takes an object with no status for Current. This makes a new one InProgress until the host has seen it.
    status["default"] = json!({ "observedGeneration": -1 });
    Ok(())
}

/// The schemas of [`HOST_FIELDS`].
fn host_schema() -> Value {
    json!({
        "observedGeneration": {
            "description": "The generation of the spec that this status is about.",
            "type": "integer",
            "format": "int64",
        },
        "conditions": conditions::schema(),
        "operon": {
            "description": "Operon's own records.",
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": true,
            "properties": {
                "revision": { "description": "The revision of the plugin that serves this object.", "type": "string" },
            },
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    #[test]
    fn the_hosts_status_fields_are_added() {
        let crd = Crd::check(&fixtures::crd().to_string()).unwrap();
        let fields: Vec<_> =
            members(&crd.schema()["properties"]["status"]["properties"]).map(|(name, _)| name).collect();
        assert_eq!(fields, ["conditions", "observedGeneration", "operon"]);
        assert_eq!(crd.manifest("p")["spec"]["versions"][0]["subresources"]["status"], json!({}));
    }

    #[test]
    fn webhooks_the_hosts_group_and_odd_shapes_are_refused() {
        for (pointer, value, expected) in [
            ("/spec/conversion", json!({ "strategy": "Webhook" }), "webhook"),
            ("/spec/group", json!("operon.dev"), "the host's"),
            ("/spec/group", json!("apps"), "dot"),
            ("/spec/names/plural", json!("*"), "plural"),
            ("/spec/versions", json!([]), "one version"),
            ("/spec/versions", json!([{ "name": "v1", "schema": 7 }]), "openAPIV3Schema"),
            ("/spec", json!("text"), "one version"),
        ] {
            let mut crd = fixtures::crd();
            crate::json::set(&mut crd, &crate::json::pointer(pointer).unwrap(), value);
            let error = Crd::check(&crd.to_string()).unwrap_err();
            assert!(error.contains(expected), "{pointer}: {error}");
        }
    }
}
