//! What a rollout needs to know of one parent.

use std::time::Duration;

use serde_json::Value;

use crate::{
    digest::hash,
    guest::crd::Crd,
    json::{self, text},
    k8s::{
        conditions::{self, Health},
        kind::Name,
        object::{Live, Object},
        schema,
    },
    reconcile::status::Record,
    revision::{
        id::{ParentTag, RevisionId, SpecDigest},
        placement::{Placement, Role},
        policy::{Policy, checks::Finding, pins::Holds},
    },
};

#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    pub name: Name,
    pub tag: ParentTag,
    /// A hash of its UID. One that is made again under the same name keeps its tag, and so its place.
    pub identity: u64,
    pub group: usize,
    /// By its owner, or by a pin.
    pub held: bool,
    /// The revision that a pin keeps it on.
    pub pin: Option<RevisionId>,
    /// Paused or being deleted: a move has no effect.
    pub dormant: bool,
    /// Scaling changes it only to or from zero.
    pub spec: SpecDigest,
    /// Changes whenever the parent or a child is scaled or otherwise edited.
    pub generations: i64,
    /// The revision that the status comes from.
    pub recorded: Option<RevisionId>,
    /// The same, if the status is about the current spec.
    pub reported: Option<RevisionId>,
    pub health: Health,
    /// A hash of when the Ready condition last changed, which shows a break that fell between two steps.
    pub transition: u64,
    /// It has failed only in that the cluster refuses a write or a pod, as a quota does. That may pass.
    pub is_refused: bool,
    pub idle: bool,
    /// A workload has pods, and none on its present template: as under `OnDelete`, or behind a partition.
    pub is_untried: bool,
    /// The Ready condition's reason and message.
    pub why: String,
    pub effect: Effect,
    pub reading: Option<Reading>,
}

/// What the policy's checks last said of a parent that was Ready on the target.
#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    /// On the clock of [`super::Input::now`].
    pub asked: Duration,
    pub finding: Finding,
}

/// What the target does to a parent's children, compared with the parent's last good revision.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Effect {
    Unchanged,
    Changes {
        /// The same for the parents that the preview groups together.
        alike: usize,
        removes: Option<Removal>,
    },
    /// The parent works, and the target can't serve it, or not until the cluster serves another kind.
    Fails,
}

/// Children are pruned or recreated.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Removal {
    pub holds_data: bool,
}

/// The parents that one proof speaks for: those of one group of the order that change alike.
pub(super) type Cohort = (usize, Option<usize>);

/// The reasons of a Ready condition that say what the cluster refuses.
const REFUSALS: [&str; 5] = ["ChildConflict", "ChildRejected", "Forbidden", "MissingRbac", "ReplicaFailure"];

impl Effect {
    pub fn changes(self) -> bool {
        matches!(self, Self::Changes { .. })
    }
}

impl Member {
    /// The children, the `effect` and the `reading` are left for the caller.
    pub fn of(parent: &Object, policy: &Policy, holds: &Holds, crd: &Crd) -> Self {
        let mut value = parent.value();
        // A default that is new in the CRD shows only with the parent's next write, and mustn't look like an edit.
        schema::fill_defaults(&mut value, crd.schema());
        let (status, labels) = (parent.part("status"), value["metadata"]["labels"].clone());
        let path = crd.scale_pointer(crd.kind.version()).unwrap_or_default();
        let is_zero = json::remove(&mut value, &path).is_some_and(|replicas| replicas == 0);
        let (record, ready) =
            (Record::of(&status), conditions::find(&status, conditions::READY).unwrap_or(&Value::Null));
        let (is_current, lacks_only_kinds) =
            (status["observedGeneration"] == parent.generation, record.lacks_only_kinds);
        // Its owner's hold keeps it from any move, once it is on a revision.
        let pin = holds.pin_of(parent).map(|pin| pin.revision.clone());
        let pin =
            pin.filter(|pin| !holds.is_by_owner(parent) || record.revision.as_ref().is_none_or(|runs| runs == pin));
        Self {
            name: parent.name.clone(),
            tag: ParentTag::of(&parent.name),
            identity: hash(&parent.uid),
            transition: hash(text(&ready["lastTransitionTime"])),
            group: policy.group_of(&labels),
            held: holds.cover(parent),
            pin,
            dormant: parent.is_paused() || parent.deleting,
            spec: SpecDigest::of(&format!("{} {is_zero}", value["spec"])),
            generations: parent.generation,
            reported: record.revision.clone().filter(|_| is_current),
            recorded: record.revision,
            health: match () {
                // A kind that the cluster lacks says nothing of a revision: no parent is moved to need a new one.
                () if parent.is_ready() || (is_current && lacks_only_kinds) => Health::Ready,
                () if is_current && conditions::is_true(&status, conditions::STALLED) => Health::Failed,
                () => Health::Progressing,
            },
            is_refused: REFUSALS.contains(&text(&ready["reason"])),
            idle: record.idle || is_zero,
            is_untried: false,
            why: format!("{}: {}", text(&ready["reason"]), text(&ready["message"])),
            effect: Effect::Unchanged,
            reading: None,
        }
    }

    pub fn with_children(mut self, children: &[Live]) -> Self {
        for Live { kind, object } in children {
            self.generations += object.generation;
            let [all, updated] = match (kind.group(), &*kind.name) {
                ("apps", "StatefulSet") => ["replicas", "updatedReplicas"],
                ("apps", "DaemonSet") => ["currentNumberScheduled", "updatedNumberScheduled"],
                _ => continue,
            };
            let status = object.part("status");
            self.is_untried |= status[all].as_u64() > Some(0) && status[updated].as_u64().unwrap_or(0) == 0;
        }
        self
    }

    pub(super) fn cohort(&self) -> Cohort {
        (self.group, if let Effect::Changes { alike, .. } = self.effect { Some(alike) } else { None })
    }

    /// Whether its being Ready on the target would say anything.
    pub(super) fn can_prove(&self) -> bool {
        self.effect.changes() && !self.idle
    }

    pub(super) fn has_spec_of(&self, role: &Role) -> bool {
        matches!(role, Role::Witness(spec) | Role::Proof(spec) if *spec == self.spec)
    }

    /// Whether it was Ready, with this spec, before the revision that it is on.
    pub(super) fn was_good(&self, placement: &Placement) -> bool {
        placement.role(&self.tag).is_some_and(|role| self.has_spec_of(role))
    }

    /// Never a stale Ready: the status must come from this revision, and be about the current spec.
    pub fn is_ready_on(&self, revision: &RevisionId) -> bool {
        self.reported.as_ref() == Some(revision) && self.health == Health::Ready
    }
}
