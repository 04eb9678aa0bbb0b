//! Helm's records of its releases, and what Helm expects of the objects that it manages.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    json::{self, items, members, text},
    k8s::{
        fields,
        kind::{Kind, Name},
        names,
        object::{Live, Object},
    },
    migrate::handover,
};

/// Helm's field manager. It is also the label `owner` by which Helm finds its records.
pub const HELM: &str = "helm";
/// The `owner` of a record that Helm is not to find.
pub const RETIRED: &str = "operon";
/// Where Helm's two drivers keep records.
pub const RECORD_KINDS: [Kind; 2] = [Kind::SECRET, Kind::CONFIG_MAP];
/// The key of the chart plugin's own child, which is none of the release's.
pub const MEMORY: &str = "operon.memory";
const RECORD_PREFIX: &str = "sh.helm.release.v1.";
/// Far more than a record of 1 MiB unpacks to.
const MAX_RECORD: u64 = 64 << 20;

/// What Helm last did with a release.
pub struct Release {
    pub name: Name,
    pub revision: u64,
    /// Such as `deployed`.
    pub status: String,
    pub chart: String,
    pub version: String,
    /// Those that its user gave.
    pub values: Value,
    /// Its objects as YAML, and each of its hooks.
    pub manifest: String,
    pub hooks: Vec<String>,
}

/// Each release's records, the latest last. Their metadata is enough.
pub fn histories(records: Vec<Live>) -> BTreeMap<Name, Vec<Live>> {
    let label = |record: &Live, name: &str| text(&record.object.part("metadata")["labels"][name]).to_owned();
    let mut all: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for record in records.into_iter().filter(|record| record.object.name.name.starts_with(RECORD_PREFIX)) {
        all.entry(Name::new(&record.object.name.namespace, &label(&record, "name"))).or_default().push(record);
    }
    all.values_mut()
        .for_each(|history| history.sort_by_cached_key(|record| label(record, "version").parse::<u64>().ok()));
    all
}

impl Release {
    /// `None` for a record that is damaged.
    pub fn read(kind: &Kind, record: &Object) -> Option<Self> {
        let mut packed = BASE64_STANDARD.decode(text(&record.part("data")["release"])).ok()?;
        if kind.is(&Kind::SECRET) {
            packed = BASE64_STANDARD.decode(packed).ok()?;
        }
        let mut unpacked = Vec::new();
        GzDecoder::new(packed.as_slice()).take(MAX_RECORD).read_to_end(&mut unpacked).ok()?;
        let release: Value = serde_json::from_slice(&unpacked).ok()?;
        let chart = &release["chart"]["metadata"];
        Some(Self {
            name: Name::new(&record.name.namespace, release["name"].as_str()?),
            revision: release["version"].as_u64()?,
            status: text(&release["info"]["status"]).into(),
            chart: text(&chart["name"]).into(),
            version: text(&chart["version"]).into(),
            values: release["config"].as_object().cloned().unwrap_or_default().into(),
            manifest: text(&release["manifest"]).into(),
            hooks: items(&release["hooks"]).iter().map(|hook| text(&hook["manifest"]).into()).collect(),
        })
    }

    /// The Secret in which Helm would have it. Its chart has no templates, so it is one to upgrade from.
    pub fn record(&self, now: Timestamp) -> Value {
        let (Name { namespace, name }, now) = (&self.name, format!("{now:.0}"));
        let release = json!({
            "name": name,
            "namespace": namespace,
            "version": self.revision,
            "info": { "status": self.status, "description": "Ejected from Operon", "first_deployed": now, "last_deployed": now },
            "chart": { "metadata": { "apiVersion": "v2", "name": self.chart, "version": self.version } },
            "config": self.values,
            "manifest": self.manifest,
            "apply_method": "ssa",
        });
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        let packed =
            write!(encoder, "{release}").and_then(|()| encoder.finish()).expect("writing to memory can't fail");
        let labels =
            json!({ "owner": HELM, "name": name, "status": self.status, "version": self.revision.to_string() });
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "helm.sh/release.v1",
            "metadata": { "name": format!("{RECORD_PREFIX}{name}.v{}", self.revision), "namespace": namespace, "labels": labels },
            "stringData": { "release": BASE64_STANDARD.encode(packed) },
        })
    }

    /// The name that the chart plugin gives itself for this release's chart.
    pub fn plugin_name(&self) -> String {
        let lower = self.chart.to_ascii_lowercase();
        let words = lower.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let name = Vec::from_iter(words).join("-");
        name[..name.len().min(names::MAX_PLUGIN_NAME)].trim_end_matches('-').into()
    }

    pub fn parent(&self, kind: &Kind) -> Value {
        let annotations = json!({ names::HELM_REVISION: self.revision.to_string() });
        let metadata = json!({ "name": self.name.name, "namespace": self.name.namespace, "annotations": annotations });
        json!({ "apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": self.values })
    }
}

/// The managers of an object other than Helm, whose fields an upgrade would leave alone: `kubectl rollout restart`'s, say.
pub fn other_managers(live: &Object) -> Vec<String> {
    let managers = fields::authors(live, |_| false).0.into_iter().map(|entry| text(&entry["manager"]).to_owned());
    managers.filter(|manager| !manager.contains(HELM)).collect()
}

pub fn is_hook(object: &Object) -> bool {
    object.part("metadata")["annotations"]["helm.sh/hook"].is_string()
}

/// Whether a field's path leads to a mark of Helm's or of the host's, which every adoption changes.
pub fn is_bookkeeping(path: &str) -> bool {
    let marks = ["meta.helm.sh/", names::MANAGED_BY, names::TRACKED_BY];
    let name = path.strip_prefix("metadata.annotations.").or(path.strip_prefix("metadata.labels."));
    name.is_some_and(|name| marks.iter().any(|mark| name.starts_with(mark)))
}

/// Says so if going from one Secret or ConfigMap to the other changes or drops a value, which pods may be reading.
pub fn changed_data(before: &Value, after: &Value) -> Option<String> {
    let changed = members(&before["data"]).filter(|(key, value)| after["data"][key] != **value);
    let keys = Vec::from_iter(changed.map(|(key, _)| key.as_str()));
    (["Secret", "ConfigMap"].contains(&text(&before["kind"])) && !keys.is_empty()).then(|| {
        let (kind, name, keys) = (text(&before["kind"]), text(&before["metadata"]["name"]), keys.join(", "));
        format!("{kind} {name} would get another value for {keys}. To mend the values, --print the parent and apply it first")
    })
}

/// A merge patch like [`handover::release`] that leaves the child as if Helm had applied it, so that its next upgrade
/// neither refuses the object nor meets a conflict.
pub fn hand_back(kind: &Kind, live: &Object, parent: &Object, manager: &str) -> Value {
    let mut patch = handover::release(live, parent, manager);
    let (ours, mut entries) = fields::authors(live, |entry| entry["manager"] != manager);
    entries.retain(|entry| entry["manager"] != HELM || entry["operation"] != "Apply");
    entries.push(fields::applied(HELM, kind, names::MANAGED_BY, &ours));
    let annotations = json!({ "meta.helm.sh/release-name": parent.name.name, "meta.helm.sh/release-namespace": parent.name.namespace });
    members(&annotations).for_each(|(name, value)| patch["metadata"]["annotations"][name] = value.clone());
    patch["metadata"]["labels"][names::MANAGED_BY] = "Helm".into();
    patch["metadata"]["managedFields"] = entries.into();
    patch
}

/// What to give Helm so that it renders as the chart plugin does with this config.
pub fn values(config: &Value, spec: &Value) -> Value {
    fn lay(under: &mut Value, over: &Value, is_enforced: bool) {
        for (name, value) in members(over) {
            match &mut under[name] {
                inner if inner.is_object() && value.as_object().is_some_and(|map| !(is_enforced && map.is_empty())) => {
                    lay(inner, value, is_enforced)
                }
                inner => inner.clone_from(value),
            }
        }
    }
    let (mut config, mut values) = (config.clone(), json!({}));
    for pointer in items(&config["nulls"].take()).iter().filter_map(|pointer| json::pointer(text(pointer))) {
        json::set(&mut config, &pointer, Value::Null);
    }
    for (layer, is_enforced) in [(&config["values"], false), (spec, false), (&config["enforce"], true)] {
        lay(&mut values, layer, is_enforced);
    }
    values
}
