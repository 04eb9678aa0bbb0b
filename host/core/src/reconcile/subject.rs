//! The reconcile of an [attachment](crate::guest::attachment): following its subject, and letting go of it.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Effects, End, LoadedRevision, Reconcile, Served, Stop,
    status::{Record, Report},
};
use crate::{
    guest::{
        assessment::Assessment,
        attachment::{self, DETACHED},
        observed::Observed,
        output::Output,
    },
    k8s::{
        conditions::{Health, Verdict},
        keep::Keep,
        kind::Address,
        object::Live,
        rejection::Meaning,
    },
    problem::{Problem, Reason},
};

/// How a parent stands to its subject. One that is no attachment has the default.
#[derive(Default)]
pub(super) struct Tie {
    pub subject: Option<Live>,
    /// The subject comes from the API server, and no cache.
    is_fresh: bool,
    /// The revision doesn't select it.
    pub is_loose: bool,
    /// And no child is left.
    pub is_undone: bool,
}

impl<E: Effects> Reconcile<'_, E> {
    /// Finds the subject, if there is to be one, and whether the revision selects it.
    pub(super) async fn follow_subject(&mut self, revision: &LoadedRevision) -> Result<(), Stop> {
        let (Some(attach), kind) = (&revision.program.description.attach, self.settings.parent_kind) else {
            return Ok(());
        };
        revision.rules.cluster.require(&attach.kind, || "read its subject".into())?;
        // Its absence is never acted on: a version that is no longer served looks the same. If it has been deleted, the
        // garbage collector deletes the attachment.
        let Some(subject) = self.find_subject(Some(revision)).await? else {
            let message =
                format!("Its {} isn't there. Restore that, or delete this and with it the children", attach.kind.name);
            return Err(Problem::new(Reason::SubjectMissing, message).into());
        };
        let is_orphaned =
            subject.object.is_orphaning() || (subject.object.deleting && self.parent.controller.is_none());
        if let Some(patch) = attach.update(kind, &self.parent, &subject.object).filter(|_| !is_orphaned) {
            self.patch_parent(&patch, "record its subject").await?;
        }
        // Its own operator may need the children while it cleans up, so without a hook they go only after it.
        if is_orphaned || (subject.object.deleting && !revision.program.description.finalizes) {
            self.release_subject().await?;
            return Err(
                Problem::new(Reason::SubjectMissing, format!("Its {} is being deleted", attach.kind.name)).into()
            );
        }
        self.tie.is_loose = !attach.selects(&subject.object, &revision.rules);
        Ok(())
    }

    /// In the version that the revision asks for. One that has only its name is another object.
    pub(super) async fn find_subject(&mut self, revision: Option<&LoadedRevision>) -> Result<Option<Live>, Stop> {
        let Some(mut address) = attachment::subject_of(&self.parent, self.settings.parent_kind) else {
            return Ok(None);
        };
        revision.and_then(|revision| revision.program.description.attach.as_ref()).into_iter().for_each(|attach| {
            address.kind = attach.kind.clone();
        });
        self.tie.subject = self
            .consult(&address, self.tie.is_fresh)
            .await?
            .filter(|subject| self.parent.controller.is_none() || self.parent.is_controlled_by(&subject.object));
        Observed { subject: self.tie.subject.clone(), ..Observed::default() }.teach(&mut self.redactor);
        Ok(self.tie.subject.clone())
    }

    pub(super) async fn consult(&mut self, address: &Address, must_be_fresh: bool) -> Result<Option<Live>, Stop> {
        let found = self.effects.consult(address, must_be_fresh).await;
        let found = found.map_err(|error| self.stop(&error, error.problem(&format!("read {address}"))))?;
        Ok(found.map(|object| Live { kind: address.kind.clone(), object }))
    }

    pub(super) async fn confirm_subject(&mut self) -> Result<(), Stop> {
        let Some(seen) = self.tie.subject.clone().filter(|_| !self.tie.is_fresh) else { return Ok(()) };
        self.tie.is_fresh = true;
        let current = self.consult(&seen.address(), true).await?;
        let is_same = current.is_some_and(|current| current.object.resource_version == seen.object.resource_version);
        if is_same { Ok(()) } else { Err(Stop::LookAgain) }
    }

    /// The subject is held only while the attachment is, so that whoever releases that finds it.
    pub(super) async fn hold_subject(&mut self, is_held: bool) -> Result<(), Stop> {
        let Some(subject) = self.tie.subject.clone() else { return Ok(()) };
        match self.effects.hold(&subject, is_held).await {
            Ok(object) => self.tie.subject = Some(Live { object, ..subject }),
            Err(error) if error.is_not_found() => {}
            Err(error) if error.meaning() == Meaning::Stale => {
                self.tie.is_fresh = true;
                return Err(Stop::LookAgain);
            }
            Err(error) => {
                return Err(self.stop(&error, error.problem(&format!("change the finalizer of {}", subject.address()))));
            }
        }
        Ok(())
    }

    async fn release_subject(&mut self) -> Result<(), Stop> {
        self.hold_subject(false).await?;
        self.set_finalizer(false).await
    }

    /// Runs the finalize hook for a subject that has been served, and isn't selected any more. False while that goes on.
    pub(super) async fn may_detach(&mut self, revision: &LoadedRevision, status: &Value) -> Result<bool, Stop> {
        let record = Record::of(status);
        // A preview can't tell when the hook would be done, and has to show all that would then be deleted.
        let is_due = revision.program.description.finalizes && self.parent.has_finalizer() && self.settings.keeps_order;
        match is_due && !record.finalized {
            true if self.finalize(status, record).await? => Err(Stop::LookAgain),
            is_running => Ok(!is_running),
        }
    }

    /// Does what a parent's deletion would, but under the guard of a passage: a selector is part of a revision.
    pub(super) async fn detach(&mut self, revision: &LoadedRevision) -> Result<Served, Stop> {
        let nothing = Arc::new(Output::default());
        self.output = Some(nothing.clone());
        self.effects.follow(&[]);
        self.effects.publish(&nothing.catalog);
        if !self.effects.has_all_children() {
            return Err(End::Interrupted.into());
        }
        let is_deleted = self.tie.subject.as_ref().is_some_and(|subject| subject.object.deleting);
        let why = if is_deleted { "its parent is being deleted" } else { "its parent isn't selected any more" };
        let (kind, mut is_empty) = (self.settings.parent_kind, true);
        for live in self.live() {
            let (child, address) = (&live.object, live.address());
            if !child.is_child_of(&self.parent, kind) || child.deleting || Keep::of(child).after_parent {
                continue;
            }
            if self.crossing.protects(&address) {
                self.crossing.keep(&address, format!("revision {} doesn't select its parent", revision.id));
                is_empty = false;
            } else {
                self.delete(&live, "Pruned", why).await?;
            }
        }
        self.release_subject().await?;
        self.runs.clear();
        self.outgoing = Default::default();
        self.arrive(&revision.id, true);
        self.tie.is_undone = is_empty;
        let message = if is_deleted {
            "It is being deleted".into()
        } else {
            format!("Revision {} doesn't select it", revision.id)
        };
        let verdict = Verdict { health: Health::Ready, reason: DETACHED.into(), message };
        let assessment = Some(Assessment::only(verdict.clone()));
        Ok(Served {
            report: Report { verdict, assessment, drift: None, record: Record::default() },
            failure: None,
            is_complete: false,
        })
    }
}
