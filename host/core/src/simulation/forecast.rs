//! Where a revision would take a parent of a real cluster: the reconcile, run until nothing changes.

use std::sync::Arc;

use super::{Imagination, Simulation, StatusCheck, Store, Trace, Upstream};
use crate::{
    guest::output::Output,
    k8s::{
        builtin::Type,
        conditions::Verdict,
        object::{Live, Object},
    },
    problem::{Problem, Reason},
    reconcile::{End, LoadedRevision, status::plugin_fields},
};

#[derive(Clone, Copy)]
pub struct Forecaster<'a> {
    pub revision: &'a Arc<LoadedRevision>,
    pub upstream: &'a dyn Upstream,
    pub status_check: Option<StatusCheck<'a>>,
}

pub struct Forecast {
    /// The objects as they end up.
    pub store: Store,
    pub trace: Trace,
    pub failure: Option<Problem>,
    /// A failure that may come only of what can't be known here: the fields of a new child of a custom kind.
    pub doubt: Option<Problem>,
}

impl Forecast {
    /// What the plugin rendered last.
    pub fn output(&self) -> Option<&Arc<Output>> {
        self.trace.outputs.last()
    }

    pub fn verdict(&self) -> Option<Verdict> {
        Verdict::of_status(&self.store.parent().part("status"))
    }
}

impl Forecaster<'_> {
    /// The parent with its children, as it would be served if it weren't paused or being deleted.
    pub fn start(&self, parent: &Arc<Object>, children: &[Live]) -> Store {
        Store::new(&self.revision.program.description.crd.kind, parent.clone(), children.to_vec()).resumed()
    }

    /// Fails only if the upstream does.
    pub fn run(&self, start: &Store) -> Result<Forecast, Problem> {
        let sparing = self.imagine(start, Imagination::Sparing)?;
        let is_plugins = |problem: &Problem| {
            matches!(
                problem.reason,
                Reason::InvalidSpec | Reason::PluginError | Reason::PluginTrapped | Reason::InvalidOutput
            )
        };
        if !sparing.failure.as_ref().is_some_and(is_plugins) || sparing.trace.writes.is_empty() {
            return Ok(sparing);
        }
        // The plugin may have missed a default, or a status, that the written children would have in a cluster.
        let mut generous = self.imagine(start, Imagination::Generous)?;
        let mut created =
            generous.trace.writes.iter().filter(|write| write.before.is_none()).flat_map(|write| &write.after);
        if created.any(|child| Type::of(&child.value()).is_custom()) {
            generous.doubt = generous.failure.take();
        }
        Ok(generous)
    }

    fn imagine(&self, start: &Store, imagination: Imagination) -> Result<Forecast, Problem> {
        let mut simulation = Simulation::new(self.revision, start.clone(), self.upstream);
        (simulation.status_check, simulation.imagination) = (self.status_check, Some(imagination));
        let mut outcome = simulation.settle();
        // A render may read the parent's own status.
        let own_fields = |parent: &Object| plugin_fields(&parent.part("status"));
        if outcome.end == End::Done && own_fields(&outcome.parent) != own_fields(start.parent()) {
            outcome = simulation.settle();
        }
        let Simulation { store, mut trace, .. } = simulation;
        if let Some(mut trouble) = trace.trouble.take() {
            trace.redactor.scrub(&mut trouble.message);
            return Err(trouble);
        }
        let failure = if let End::Failed(problem) = outcome.end { Some(problem) } else { None };
        Ok(Forecast { store, trace, failure, doubt: None })
    }
}
