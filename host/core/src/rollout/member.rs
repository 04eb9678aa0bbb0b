//! What a rollout needs to know of one parent.

use serde_json::Value;

use super::Policy;
use crate::{
    conditions,
    contract::Health,
    crd::Crd,
    digest::Digest,
    json::{self, text},
    kind::Name,
    names,
    object::Object,
    schema,
    status::Record,
};

/// Stands for a parent in the ledger. It comes from the name, which a backup keeps, and is short, since the ledger may
/// have to list every parent.
pub fn tag(name: &Name) -> String {
    Digest::of(name.to_string()).short().into()
}

#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    pub name: Name,
    pub tag: String,
    pub group: usize,
    pub held: bool,
    /// Paused or being deleted: a move has no effect.
    pub dormant: bool,
    /// A digest of the spec. Scaling changes it only to or from zero.
    pub spec: String,
    /// Changes whenever the parent or a child is scaled or otherwise edited.
    pub generations: i64,
    /// The revision that the status comes from. Empty if the status isn't about the current spec.
    pub reported: String,
    pub health: Health,
    pub idle: bool,
    /// The Ready condition's reason and message.
    pub why: String,
    /// The target revision changes its children.
    pub changes: bool,
}

impl Member {
    /// `generations` and `changes` are left for the caller.
    pub fn of(parent: &Object, policy: &Policy, crd: &Crd) -> Self {
        let mut value = parent.value();
        // A default that is new in the CRD shows only with the parent's next write, and mustn't look like an edit.
        schema::fill_defaults(&mut value, crd.schema());
        let (status, labels) = (parent.part("status"), value["metadata"]["labels"].clone());
        let path: Vec<_> = crd.scale_path().unwrap_or_default().split('.').skip(1).map(String::from).collect();
        let is_zero = json::remove(&mut value, &path).is_some_and(|replicas| replicas == 0);
        let (record, ready) =
            (Record::of(&status), conditions::find(&status, conditions::READY).unwrap_or(&Value::Null));
        let is_current = status["observedGeneration"] == parent.generation;
        Self {
            name: parent.name.clone(),
            tag: tag(&parent.name),
            group: policy.group_of(&labels),
            held: parent.is_set(names::HOLD),
            dormant: parent.is_paused() || parent.deleting,
            spec: Digest::of(format!("{} {is_zero}", value["spec"])).hex()[..6].into(),
            generations: parent.generation,
            reported: if is_current { record.revision } else { String::new() },
            health: match () {
                () if parent.is_ready() => Health::Ready,
                () if is_current && conditions::is_true(&status, conditions::STALLED) => Health::Failed,
                () => Health::Progressing,
            },
            idle: record.idle || is_zero,
            why: format!("{}: {}", text(&ready["reason"]), text(&ready["message"])),
            changes: false,
        }
    }

    /// Never a stale Ready: the status must come from this revision, and be about the current spec.
    pub(super) fn is_ready_on(&self, revision: &str) -> bool {
        self.reported == revision && self.health == Health::Ready
    }
}
