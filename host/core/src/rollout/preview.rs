//! What a revision would change for one parent. `operon diff`, preflight, the waves and the dashboard all ask here.
//!
//! The parent is first settled under its own revision, so that drift and unfinished work aren't laid at the candidate's
//! door. The candidate then goes on from there until nothing changes.

use std::sync::Arc;

pub use super::trials::Trials;
use super::{
    Effect, Removal,
    changes::{ChildChange, FieldChange, Verb},
    compare,
    summary::Grouping,
};
use crate::{
    guest::{output::Output, redact::Redactor},
    k8s::{
        conditions::{self, Health, Verdict},
        kind::{Kind, Name},
        object::{Live, Object},
        schema,
    },
    problem::{Problem, Reason},
    reconcile::{LoadedRevision, STATUS_STEPS},
    simulation::{Forecast, Forecaster, Store, Upstream},
};

#[derive(Clone)]
pub struct Preview {
    pub parent: Name,
    /// Its own revision serves it without failing, and it isn't Stalled.
    pub works_today: bool,
    /// Why the candidate can't serve it.
    pub failure: Option<String>,
    /// Why it perhaps can't, which only a wave will show.
    pub doubt: Option<String>,
    /// As in the candidate's [`Forecast`].
    is_cut_short: bool,
    /// It would newly need a kind that the cluster lacks, so it stays on its revision until that is served.
    pub awaited: Option<String>,
    /// A default that is new in the candidate's CRD changes what the parent's own revision renders. That reaches it as
    /// soon as the CRD is installed, outside any wave.
    pub is_changed_by_default: bool,
    pub children: Vec<ChildChange>,
    pub catalog: Vec<FieldChange>,
    pub redactor: Redactor,
    basis: Arc<Basis>,
}

/// What the candidate goes on from.
struct Basis {
    /// The children as the cluster has them.
    live: Vec<Live>,
    /// The objects, and the render, once the parent's own revision has nothing left to do.
    start: Store,
    output: Option<Arc<Output>>,
}

#[derive(Clone, Copy)]
pub struct Previewer<'a> {
    /// Its upstream is asked only for what the plugin reads.
    pub candidate: Forecaster<'a>,
    /// Checks writes too, for the few parents that stand for others.
    pub server: &'a dyn Upstream,
    /// Without these, no parent is tried as a new app, or as one that is deleted.
    pub trials: Option<&'a Trials>,
}

impl Previewer<'_> {
    /// `current` is the parent's revision, if that can be loaded. It fails only if the upstream does.
    pub fn preview(
        &self,
        parent: &Arc<Object>,
        live: &[Live],
        current: Option<&Arc<LoadedRevision>>,
    ) -> Result<Preview, Problem> {
        let current = current.map(|revision| Forecaster { revision, status_check: None, ..self.candidate });
        let today = self.candidate.start(parent, live);
        let old = current.map(|current| current.run(&today)).transpose()?;
        let working = old.as_ref().filter(|old| old.failure.as_ref().is_none_or(is_restless));
        let settled = working.map_or(&today, |old| &old.store);
        let start = self.with_new_defaults(settled, current);
        let is_changed_by_default = match current {
            Some(current) if start.parent().part("spec") != settled.parent().part("spec") => {
                let defaulted = current.run(&start)?;
                !defaulted.trace.writes.is_empty() || (working.is_some() && defaulted.failure.is_some())
            }
            _ => false,
        };
        let new = self.candidate.run(&start)?;

        let mut preview = Preview {
            is_changed_by_default,
            works_today: (working.is_some() || (current.is_none() && !live.is_empty()))
                && (parent.is_ready() || !conditions::is_true(&parent.part("status"), conditions::STALLED)),
            ..Preview::starting(start, live, old.as_ref())
        };
        self.take_in(&mut preview, &new);
        preview.awaited = self.newly_lacking(old.as_ref(), &new).filter(|_| preview.works_today);
        if preview.awaited.is_some() {
            return Ok(preview);
        }
        preview.failure = failure(old.as_ref(), &new, preview.children.is_empty());
        if preview.failure.is_none() && !preview.children.is_empty() {
            preview.failure = compare::lost_route(&preview.basis.start, &new.store);
            preview.failure.iter_mut().for_each(|why| preview.redactor.scrub(why));
        }
        if let (Some(trials), Some(current), Some(old)) = (self.trials, current, working)
            && preview.works_today
            && preview.failure.is_none()
        {
            preview.failure = trials.verdict(&preview, (current, old), (self.candidate, &new), self.server)?;
        }
        Ok(preview)
    }

    /// Runs the candidate again, with each write put to the server as a dry run. That finds what it rejects, what has
    /// to be recreated, and what follows from its defaults. A fault of the server's, or of our rights, is an error and
    /// no verdict.
    pub(super) fn confirm(&self, preview: &mut Preview) -> Result<(), Problem> {
        if preview.failure.is_some() || preview.awaited.is_some() || preview.children.is_empty() {
            return Ok(());
        }
        let basis = preview.basis.clone();
        let tried =
            Forecaster { upstream: self.server, real: Some(&basis.live), ..self.candidate }.run(&basis.start)?;
        match (&tried.failure, &tried.trace.rejection) {
            (None, _) => self.take_in(preview, &tried),
            (Some(problem), _) if matches!(problem.reason, Reason::ChildConflict | Reason::MissingRbac) => {
                preview.failure = Some(problem.message.clone())
            }
            (Some(problem), Some((address, why))) if is_rejection(problem) => {
                preview.failure =
                    Some(format!("{address} would be rejected: {}", tried.trace.redactor.scrubbed(why.clone())));
            }
            (Some(_), _) => {}
        }
        Ok(())
    }

    fn newly_lacking(&self, old: Option<&Forecast>, new: &Forecast) -> Option<String> {
        if let Some(failure) = &new.failure {
            return (failure.reason == Reason::UnknownKind).then(|| failure.message.clone());
        }
        let had = |kind: &Kind| {
            old.and_then(Forecast::output).is_some_and(|old| old.children.iter().any(|one| one.address.kind == *kind))
        };
        let mut added = new.output()?.children.iter().map(|child| &child.address).filter(|address| !had(&address.kind));
        let cluster = &self.candidate.revision.rules.cluster;
        added.find_map(|address| Some(cluster.require(&address.kind, || format!("write {address}")).err()?.message))
    }

    pub(super) fn take_in(&self, preview: &mut Preview, new: &Forecast) {
        preview.redactor.absorb(&new.trace.redactor);
        let Basis { start, output, .. } = &*preview.basis;
        (preview.children, preview.catalog) =
            compare::changes(output.as_deref(), start, new, self.candidate.revision, &preview.redactor);
        preview.doubt = new.doubt.as_ref().map(|doubt| doubt.message.clone());
        preview.is_cut_short = new.is_cut_short;
    }

    /// The parent as it will read once the candidate's CRD is installed.
    fn with_new_defaults(&self, store: &Store, current: Option<Forecaster>) -> Store {
        let crd = &self.candidate.revision.program.description.crd;
        if current.is_some_and(|current| current.revision.program.description.crd == *crd) {
            return store.clone();
        }
        let mut parent = store.parent().value();
        schema::fill_defaults(&mut parent, crd.schema_of(store.parent_kind().version()));
        // A parent that is too deep to read stays as it is.
        store.with_parent(parent).unwrap_or_else(|_| store.clone())
    }
}

impl Preview {
    /// With nothing found yet. `old` is the forecast that `start` comes of.
    pub(super) fn starting(start: Store, live: &[Live], old: Option<&Forecast>) -> Self {
        Self {
            parent: start.parent().name.clone(),
            works_today: false,
            failure: None,
            doubt: None,
            is_cut_short: false,
            awaited: None,
            is_changed_by_default: false,
            children: Vec::new(),
            catalog: Vec::new(),
            redactor: old.map(|old| old.trace.redactor.clone()).unwrap_or_default(),
            basis: Arc::new(Basis { live: live.to_vec(), start, output: old.and_then(Forecast::output).cloned() }),
        }
    }

    /// Says so if these are only the changes of the first steps.
    pub fn incompleteness(&self) -> Option<String> {
        self.is_cut_short.then(|| format!("its status hasn't rested after {STATUS_STEPS} steps, so more may follow"))
    }

    /// The children that are pruned or recreated. A Job that gives way to its next run is no loss.
    pub fn removals(&self) -> impl Iterator<Item = &ChildChange> {
        self.children.iter().filter(|child| match child.verb {
            Verb::Recreate => child.may_recreate || !child.address.kind.is(&Kind::JOB),
            verb => verb == Verb::Prune,
        })
    }

    /// `grouping` tells which parents change alike.
    pub fn effect(&self, grouping: &mut Grouping) -> Effect {
        match (&self.failure, self.children.is_empty()) {
            _ if self.awaited.is_some() => Effect::Fails,
            (Some(_), _) if self.works_today => Effect::Fails,
            // What fails under both revisions is written by neither.
            (Some(_), _) | (None, true) => Effect::Unchanged,
            (None, false) => {
                let holds_data = self.removals().map(|child| child.holds_data).max();
                Effect::Changes {
                    alike: grouping.place(self).0,
                    removes: holds_data.map(|holds_data| Removal { holds_data }),
                }
            }
        }
    }
}

/// Such a parent is served all the same, with its repairs slowed down.
fn is_restless(problem: &Problem) -> bool {
    problem.reason == Reason::FieldContested
}

fn is_rejection(problem: &Problem) -> bool {
    matches!(problem.reason, Reason::ChildRejected | Reason::ImmutableField | Reason::Forbidden)
}

fn failure(old: Option<&Forecast>, new: &Forecast, changes_no_child: bool) -> Option<String> {
    let was_restless = old.and_then(|old| old.failure.as_ref()).is_some_and(is_restless);
    if let Some(problem) = &new.failure {
        return Some(problem.message.clone()).filter(|_| !(was_restless && is_restless(problem)));
    }
    // With no child changed, no wave would see this, and nothing would come to mend it.
    let was_ready = changes_no_child && old?.is_ready();
    let Verdict { reason, message, .. } =
        new.verdict().filter(|verdict| was_ready && verdict.health != Health::Ready)?;
    Some(format!("it would stop being Ready, with no child changed: {reason}: {message}"))
}
