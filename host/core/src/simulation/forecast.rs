//! Where a revision would take a parent of a real cluster: the reconcile, run until nothing changes.

use std::sync::Arc;

use super::{Imagination, Simulation, StatusCheck, Store, Trace, Upstream};
use crate::{
    guest::output::Output,
    k8s::{
        builtin::Type,
        conditions::{Health, Verdict},
        object::{Live, Object},
    },
    problem::Problem,
    reconcile::{End, LoadedRevision, status::Record},
};

#[derive(Clone, Copy)]
pub struct Forecaster<'a> {
    pub revision: &'a Arc<LoadedRevision>,
    pub upstream: &'a dyn Upstream,
    pub status_check: Option<StatusCheck<'a>>,
    /// These three as in a [`Simulation`]. `real` are the upstream's children, where they aren't those to start from.
    pub keeps_order: bool,
    pub models: &'a [Live],
    pub real: Option<&'a [Live]>,
}

pub struct Forecast {
    /// The objects as they end up.
    pub store: Store,
    pub trace: Trace,
    pub failure: Option<Problem>,
    /// A failure that may come only of what can't be known here: what a written child's controller adds to it.
    pub doubt: Option<Problem>,
    /// The plugin was still going on from the parent's status when the steps ran out.
    pub is_cut_short: bool,
}

impl Forecast {
    /// What the plugin rendered last.
    pub fn output(&self) -> Option<&Arc<Output>> {
        self.trace.outputs.last()
    }

    pub fn is_ready(&self) -> bool {
        self.verdict().is_some_and(|verdict| verdict.health == Health::Ready)
    }

    pub fn verdict(&self) -> Option<Verdict> {
        Verdict::of_status(&self.store.parent().part("status"))
    }
}

impl<'a> Forecaster<'a> {
    /// No child waits for another, since nobody can say when an imagined one would be ready.
    pub fn new(
        revision: &'a Arc<LoadedRevision>,
        upstream: &'a dyn Upstream,
        status_check: Option<StatusCheck<'a>>,
    ) -> Self {
        Self { revision, upstream, status_check, keeps_order: false, models: &[], real: None }
    }

    /// The parent with its children, as it would be served if it weren't paused or being deleted.
    pub fn start(&self, parent: &Arc<Object>, children: &[Live]) -> Store {
        Store::new(&self.revision.program.description.crd.kind_of(parent), parent.clone(), children.to_vec()).resumed()
    }

    /// Fails only if the upstream does.
    pub fn run(&self, start: &Store) -> Result<Forecast, Problem> {
        let mut likely = self.imagine(start, Imagination::Likely)?;
        if !likely.failure.as_ref().is_some_and(|problem| problem.reason.is_the_plugins())
            || likely.trace.writes.is_empty()
        {
            return Ok(likely);
        }
        // The failure may come only of what was imagined, or wasn't. It is certain if nothing else mends it.
        let generous = self.imagine(start, Imagination::Generous)?;
        if generous.failure.is_none() {
            return Ok(generous);
        }
        let bare = self.imagine(start, Imagination::Bare)?;
        if bare.failure.is_none() {
            return Ok(Forecast { doubt: likely.failure, ..bare });
        }
        let created = likely.trace.writes.iter().filter(|write| write.before.is_none());
        let mut unseen = created
            .filter(|write| !self.models.iter().any(|model| model.is_at(&write.address)))
            .flat_map(|write| &write.after);
        if unseen.any(|child| Type::of(&child.value()).is_custom()) {
            likely.doubt = likely.failure.take();
        }
        Ok(likely)
    }

    fn imagine(&self, start: &Store, imagination: Imagination) -> Result<Forecast, Problem> {
        let mut simulation =
            Simulation::new(self.revision, start.clone(), self.upstream).over(self.real.unwrap_or(start.children()));
        (simulation.keeps_order, simulation.models) = (self.keeps_order, self.models);
        (simulation.status_check, simulation.imagination) = (self.status_check, Some(imagination));
        // A forecast is of a revision that is being tried, even where the parent has been on it before.
        let on = Record::of(&start.parent().part("status")).revision;
        simulation.passage.home = on.filter(|on| *on != self.revision.id);
        let outcome = simulation.settle();
        let Simulation { store, mut trace, .. } = simulation;
        if let Some(mut trouble) = trace.trouble.take() {
            trace.redactor.scrub(&mut trouble.message);
            return Err(trouble);
        }
        let failure = if let End::Failed(problem) = outcome.end { Some(problem) } else { None };
        Ok(Forecast { store, trace, failure, doubt: None, is_cut_short: outcome.is_status_moving })
    }
}
