//! What a revision would change for one parent. `operon diff`, preflight, the waves and the dashboard all ask here.
//!
//! The parent is first settled under its own revision, so that drift and unfinished work aren't laid at the candidate's
//! door. The candidate then goes on from there until nothing changes.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use serde_json::{Value, json};

use super::{
    changes::{ChildChange, FieldChange, Verb},
    compare, summary,
};
use crate::{
    guest::redact::Redactor,
    json,
    k8s::{
        conditions::{self, Health, Verdict},
        kind::Name,
        object::{Live, Object},
        schema,
    },
    problem::{Problem, Reason},
    reconcile::LoadedRevision,
    simulation::{Forecast, Forecaster, Store, Upstream},
};

#[derive(Debug, Clone)]
pub struct Preview {
    pub parent: Name,
    /// Its own revision serves it without failing, and it isn't Stalled.
    pub works_today: bool,
    /// Why the candidate can't serve it.
    pub failure: Option<String>,
    /// Why it perhaps can't, which only a wave will show.
    pub doubt: Option<String>,
    pub children: Vec<ChildChange>,
    pub catalog: Vec<FieldChange>,
    pub redactor: Redactor,
    /// What the preview started from.
    objects: (Arc<Object>, Vec<Live>),
}

/// How a candidate fares with no children, by what parents have in common. One parent of each sort is tried.
#[derive(Default)]
pub struct NewAppTrials(Mutex<HashMap<String, Arc<Trial>>>);

type Trial = OnceLock<Result<Option<String>, Problem>>;

#[derive(Clone, Copy)]
pub struct Previewer<'a> {
    pub candidate: Forecaster<'a>,
    /// Without these, no parent is tried as a new app.
    pub new_apps: Option<&'a NewAppTrials>,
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
        let start = self.with_new_defaults(working.map_or(&today, |old| &old.store), current);
        let new = self.candidate.run(&start)?;

        let mut redactor = new.trace.redactor.clone();
        old.iter().for_each(|old| redactor.absorb(&old.trace.redactor));
        let (children, catalog) = compare::changes(old.as_ref(), &start, &new, self.candidate.revision, &redactor);
        let mut preview = Preview {
            parent: parent.name.clone(),
            works_today: working.is_some()
                && (parent.is_ready() || !conditions::is_true(&parent.part("status"), conditions::STALLED)),
            failure: failure(old.as_ref(), &new),
            doubt: new.doubt.as_ref().map(|doubt| doubt.message.clone()),
            children,
            catalog,
            redactor,
            objects: (parent.clone(), live.to_vec()),
        };
        if let Some(trials) = self.new_apps.filter(|_| preview.works_today && preview.failure.is_none()) {
            let sort = sort_of(&preview, &new);
            let trial = trials.0.lock().unwrap_or_else(PoisonError::into_inner).entry(sort).or_default().clone();
            let failure = trial.get_or_init(|| {
                let failure = self.try_as_new(&today, &new.store, current)?;
                Ok(failure.map(|why| format!("with no children, as a new app is: {}", preview.generalise(&why))))
            });
            preview.failure = failure.clone()?;
        }
        Ok(preview)
    }

    /// Runs a preview's parent again, with each write put to `server` as a dry run. That finds what it rejects, and
    /// what has to be recreated. A fault of the server's, or of our rights, is an error and no verdict.
    pub fn confirm(&self, preview: &mut Preview, server: &dyn Upstream) -> Result<(), Problem> {
        if preview.failure.is_some() || preview.children.is_empty() {
            return Ok(());
        }
        let (candidate, (parent, live)) = (Forecaster { upstream: server, ..self.candidate }, &preview.objects);
        let tried = candidate.run(&self.with_new_defaults(&candidate.start(parent, live), None))?;
        for child in preview.children.iter_mut().filter(|child| child.verb == Verb::Update) {
            if compare::is_recreated(&tried, &child.address) {
                child.verb = Verb::Recreate;
            }
        }
        preview.failure = match (&tried.failure, &tried.trace.rejection) {
            (Some(problem), _) if problem.reason == Reason::ChildConflict => Some(problem.message.clone()),
            (Some(problem), Some((address, why))) if is_rejection(problem) => {
                Some(format!("{address} would be rejected: {why}"))
            }
            _ => None,
        };
        preview.failure.iter_mut().for_each(|failure| tried.trace.redactor.scrub(failure));
        Ok(())
    }

    /// The parent as it will read once the candidate's CRD is installed.
    fn with_new_defaults(&self, store: &Store, current: Option<Forecaster>) -> Store {
        let crd = &self.candidate.revision.program.description.crd;
        if current.is_some_and(|current| current.revision.program.description.crd == *crd) {
            return store.clone();
        }
        let mut parent = store.parent().value();
        schema::fill_defaults(&mut parent, crd.schema());
        // A parent that is too deep to read stays as it is.
        store.with_parent(parent).unwrap_or_else(|_| store.clone())
    }

    /// Why the candidate can't start this parent from nothing, where its own revision can. `served` is what the
    /// candidate makes of the parent as it is.
    fn try_as_new(
        &self,
        today: &Store,
        served: &Store,
        current: Option<Forecaster>,
    ) -> Result<Option<String>, Problem> {
        let mut new = today.parent().value();
        json::merge(&mut new, &json!({ "metadata": { "generation": 1, "finalizers": null }, "status": null }));
        let Ok(empty) = today.with_parent(new).map(|store| store.without_children()) else { return Ok(None) };
        let trial = self.candidate.run(&self.with_new_defaults(&empty, current))?;
        // Once it has all the children that the parent is served with, what it misses is what only a cluster adds.
        let has = |child: &Live| trial.store.children().iter().any(|made| made.key() == child.key());
        let is_stuck = trial.trace.writes.is_empty() || !served.children().iter().all(has);
        let Some(failure) = trial.failure.filter(|_| is_stuck) else { return Ok(None) };
        let today = current.map(|current| current.run(&empty)).transpose()?;
        Ok(today.is_none_or(|today| today.failure.is_none()).then_some(failure.message))
    }
}

impl Preview {
    pub fn changes_children(&self) -> bool {
        !self.children.is_empty() || self.failure.is_some()
    }
}

/// Such a parent is served all the same, with its repairs slowed down.
fn is_restless(problem: &Problem) -> bool {
    problem.reason == Reason::FieldContested
}

fn is_rejection(problem: &Problem) -> bool {
    matches!(problem.reason, Reason::ChildRejected | Reason::ImmutableField | Reason::Forbidden)
}

fn failure(old: Option<&Forecast>, new: &Forecast) -> Option<String> {
    let was_restless = old.and_then(|old| old.failure.as_ref()).is_some_and(is_restless);
    if let Some(problem) = &new.failure {
        return Some(problem.message.clone()).filter(|_| !(was_restless && is_restless(problem)));
    }
    // With no child written, no wave would see this, and nothing would come to mend it.
    let was_ready = new.trace.writes.is_empty() && old?.verdict()?.health == Health::Ready;
    let Verdict { reason, message, .. } =
        new.verdict().filter(|verdict| was_ready && verdict.health != Health::Ready)?;
    Some(format!("it would stop being Ready, with no child changed: {reason}: {message}"))
}

/// What a template is likely to branch on: how the parent changes, which children it has, and which fields it sets.
fn sort_of(preview: &Preview, new: &Forecast) -> String {
    let keys: Vec<_> =
        new.output().iter().flat_map(|output| &output.children).map(|child| preview.generalise(&child.key)).collect();
    let spec = preview.objects.0.part("spec");
    let fields: Vec<_> = json::members(&spec).map(|(name, value)| (name, Value::as_bool(value))).collect();
    format!("{} {keys:?} {fields:?}", summary::fingerprint(preview).0)
}
