//! Parents and children that come back from a backup, which drops status, UIDs and owner references.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    json::text,
    k8s::{
        fields::{applied, authors},
        kind::Kind,
        names,
        object::Object,
    },
};

/// A merge patch for a restored child, all of whose fields belong to the tool that restored it. They become nobody's,
/// so the next apply removes none of them, and those that it sets become the plugin's alone.
pub fn rejoin(live: &Object, kind: &Kind, manager: &str) -> Value {
    let (_, mut entries) = authors(live, |entry| entry["operation"] == "Apply");
    entries.push(applied(manager, kind, names::tracking_label_in(&live.part("metadata")), &[]));
    json!({ "metadata": { "managedFields": entries } })
}

/// How long a restored object waits for the rest of its family.
pub const RESTORE_TIME: Duration = Duration::from_secs(300);

/// When an object that the plugin had written to was restored, if it was: the plugin hasn't since its creation.
pub fn restored_at(object: &Object, manager: &str) -> Option<Timestamp> {
    let created = object.part("metadata")["creationTimestamp"].take();
    let (own, others) = authors(object, |entry| entry["manager"] != manager);
    // The API server records no author at all of an object that was created with no fields.
    let is_tracked = !own.is_empty() || others.iter().any(|entry| entry["subresource"].is_null());
    (is_tracked && own.iter().all(|entry| text(&entry["time"]) < text(&created)))
        .then(|| text(&created).parse().ok())?
}

/// Whether a child that has no parent has just been restored, so that its parent may follow.
pub fn may_await_parent(child: &Object, manager: &str, now: Timestamp) -> bool {
    restored_at(child, manager).is_some_and(|restored| now.duration_since(restored).unsigned_abs() < RESTORE_TIME)
}
