//! Parents and children that come back from a backup, which drops status, UIDs and owner references.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    json::text,
    k8s::{
        fields::{applied, authors},
        kind::Kind,
        object::Object,
    },
};

/// A merge patch for a restored child, all of whose fields belong to the tool that restored it. They become nobody's,
/// so the next apply removes none of them, and those that it sets become the plugin's alone.
pub fn rejoin(live: &Object, kind: &Kind, manager: &str) -> Value {
    let (_, mut entries) = authors(live, |entry| entry["operation"] == "Apply");
    entries.push(applied(manager, kind, &[]));
    json!({ "metadata": { "managedFields": entries } })
}

/// When a parent was restored, if it was: it has the finalizer, and the plugin hasn't written to it since its creation.
pub fn restored_at(parent: &Object, manager: &str) -> Option<Timestamp> {
    let created = parent.has_finalizer().then(|| parent.part("metadata")["creationTimestamp"].take())?;
    let (own, _) = authors(parent, |entry| entry["manager"] != manager);
    own.iter().all(|entry| text(&entry["time"]) < text(&created)).then(|| text(&created).parse().ok())?
}
