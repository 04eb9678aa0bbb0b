//! What a rollout needs to know of one parent.

use serde_json::Value;

use crate::{
    guest::crd::Crd,
    json::{self, text},
    k8s::{
        conditions::{self, Health},
        kind::Name,
        names,
        object::Object,
        schema,
    },
    reconcile::status::Record,
    revision::{
        id::{ParentTag, RevisionId, SpecDigest},
        placement::{Placement, Role},
        policy::Policy,
    },
};

#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    pub name: Name,
    pub tag: ParentTag,
    pub group: usize,
    pub held: bool,
    /// Paused or being deleted: a move has no effect.
    pub dormant: bool,
    /// Scaling changes it only to or from zero.
    pub spec: SpecDigest,
    /// Changes whenever the parent or a child is scaled or otherwise edited.
    pub generations: i64,
    /// The revision that the status comes from, if the status is about the current spec.
    pub reported: Option<RevisionId>,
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
        let path = crd.scale_path().unwrap_or_default().replace('.', "/");
        let is_zero = json::remove(&mut value, &path).is_some_and(|replicas| replicas == 0);
        let (record, ready) =
            (Record::of(&status), conditions::find(&status, conditions::READY).unwrap_or(&Value::Null));
        let is_current = status["observedGeneration"] == parent.generation;
        Self {
            name: parent.name.clone(),
            tag: ParentTag::of(&parent.name),
            group: policy.group_of(&labels),
            held: parent.is_set(names::HOLD),
            dormant: parent.is_paused() || parent.deleting,
            spec: SpecDigest::of(&format!("{} {is_zero}", value["spec"])),
            generations: parent.generation,
            reported: record.revision.filter(|_| is_current),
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

    /// The role of a witness with the spec that it has now, or else none.
    pub fn role(&self, is_witness: bool) -> Role {
        if is_witness { Role::Witness(self.spec.clone()) } else { Role::Bystander }
    }

    /// Whether it was Ready, with this spec, before the revision that it is on.
    pub(super) fn was_good(&self, placement: &Placement) -> bool {
        matches!(placement.entry(&self.tag), Some((_, Role::Witness(spec))) if *spec == self.spec)
    }

    /// Never a stale Ready: the status must come from this revision, and be about the current spec.
    pub(super) fn is_ready_on(&self, revision: &RevisionId) -> bool {
        self.reported.as_ref() == Some(revision) && self.health == Health::Ready
    }
}
