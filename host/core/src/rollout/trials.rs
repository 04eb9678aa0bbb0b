//! The two ends of a parent's life, which no running parent shows: starting with no children, and being deleted.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use serde_json::{Value, json};

use super::{preview::Preview, summary};
use crate::{
    guest::output::Child,
    json,
    k8s::{conditions::Verdict, names, object::Live, rejection::Meaning, request::DryRun},
    problem::Problem,
    reconcile::End,
    simulation::{Forecast, Forecaster, NOW, Simulation, Upstream},
};

/// Whether a candidate has passed, by what parents have in common. One parent of each sort is tried.
#[derive(Default)]
pub struct Trials(Mutex<HashMap<String, Arc<OnceLock<bool>>>>);

/// Why the revision fails, if it does. An error is the upstream's.
type Finding = Result<Option<String>, Problem>;

/// A revision, and what it makes of the parent as that is now.
type Served<'a> = (Forecaster<'a>, &'a Forecast);

impl Trials {
    /// How the candidate fails parents of this one's sort, where their own revision doesn't.
    pub(super) fn verdict(
        &self,
        preview: &Preview,
        current: Served,
        candidate: Served,
        server: &dyn Upstream,
    ) -> Finding {
        let newly = |trial: &dyn Fn(Served) -> Finding| match trial(candidate)? {
            Some(why) if trial(current)?.is_none() => Finding::Ok(Some(why)),
            _ => Ok(None),
        };
        let try_both = || match newly(&|served| as_new_app(served, server))? {
            Some(why) => Ok(Some(format!("with no children, as a new app is: {why}"))),
            None => Ok(newly(&when_deleted)?.map(|why| format!("when it is deleted: {why}"))),
        };
        let sort = sort_of(preview, candidate.1);
        let has_passed = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(sort).or_default().clone();
        // Once one has failed, each of its sort is tried, so that all are counted, and each in its own words.
        if *has_passed.get_or_init(|| try_both() == Ok(None)) { Ok(None) } else { try_both() }
    }
}

/// What a template is likely to branch on: how the parent changes, which children it has, and which fields it sets.
fn sort_of(preview: &Preview, new: &Forecast) -> String {
    let keys: Vec<_> =
        new.output().iter().flat_map(|output| &output.children).map(|child| preview.generalise(&child.key)).collect();
    let spec = new.store.parent().part("spec");
    let fields: Vec<_> = json::members(&spec).map(|(name, value)| (name, Value::as_bool(value))).collect();
    format!("{} {keys:?} {fields:?} {}", summary::fingerprint(preview).0, new.is_ready())
}

/// The children that the parent has are the best model of what a new app's will become. If they make it Ready, a new
/// app's can be waited for in order.
fn as_new_app((forecaster, served): Served, server: &dyn Upstream) -> Finding {
    let new = json!({ "metadata": { "generation": 1, "finalizers": null }, "status": null });
    let Ok(start) = served.store.with_parent_patched(&new) else { return Ok(None) };
    let forecaster = Forecaster { models: served.store.children(), keeps_order: served.is_ready(), ..forecaster };
    let trial = forecaster.run(&start.without_children())?;
    if let Some(failure) = trial.failure {
        return Ok(Some(failure.message));
    }
    let is_modelled = |live: &Live| served.store.get(&live.address()).is_some();
    let lacks = |child: &&Child| trial.store.children().iter().all(|made| made.key() != Some(&child.key));
    if served.is_ready()
        && !trial.is_ready()
        && trial.store.children().iter().all(is_modelled)
        && let Some(missing) = served.output().iter().flat_map(|output| &output.children).find(lacks)
    {
        let why = trial.verdict().map(|Verdict { message, .. }| message).unwrap_or_default();
        return Ok(Some(format!("the child `{}` is never made: {why}", missing.key)));
    }
    Ok(rejected_creation(&trial, served, server))
}

/// Dry-runs what is rendered only for a child that doesn't exist yet. The name is checked last, so a taken one is a
/// pass. Whatever keeps the server from answering is no verdict.
fn rejected_creation(trial: &Forecast, served: &Forecast, server: &dyn Upstream) -> Option<String> {
    let refusal = |child: &Child| {
        let refusal = server.dry_run(DryRun::Create { kind: &child.address.kind, body: &child.object }).err();
        refusal.filter(|error| error.meaning() == Meaning::Invalid)
    };
    trial.trace.writes.iter().filter(|write| write.before.is_none()).find_map(|write| {
        let is_it = |child: &&Child| child.address.is(&write.address);
        let first = trial.trace.outputs[write.round..].iter().flat_map(|output| &output.children).find(is_it)?;
        let settled = served.output()?.children.iter().find(is_it);
        let error = refusal(Some(first).filter(|first| settled != Some(first))?)?;
        // The real child may be in the way of a copy, as with a fixed node port.
        settled
            .and_then(refusal)
            .is_none()
            .then(|| format!("{} would be rejected: {}", first.address, trial.trace.redactor.scrubbed(error)))
    })
}

/// Only the hook's first call, which sees nothing that is imagined.
fn when_deleted((forecaster, served): Served) -> Finding {
    if !forecaster.revision.program.description.finalizes {
        return Ok(None);
    }
    let going = json!({ "metadata": { "deletionTimestamp": NOW, "finalizers": [names::FINALIZER] } });
    let Ok(start) = served.store.with_parent_patched(&going) else { return Ok(None) };
    let mut simulation = Simulation::new(forecaster.revision, start, forecaster.upstream);
    let outcome = simulation.reconcile();
    match (simulation.trace.trouble, outcome.end) {
        (Some(trouble), _) => Err(trouble),
        (None, End::Failed(problem)) if outcome.output.is_none() => Ok(Some(problem.message)),
        _ => Ok(None),
    }
}
