//! The reconcile with its writes made in memory: alone for `operon test` and `render`, or laid over a cluster's objects
//! for previews.

mod apply;
mod effects;
mod forecast;
mod imagine;
#[path = "../../../../plugins/sdk/src/testing/stage.rs"]
mod stage;
mod store;

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::FutureExt;
use serde_json::Value;

use crate::{
    backoff::Backoff,
    fault::Fault,
    guest::{
        contract::LogLine,
        needs::Query,
        output::Output,
        redact::Redactor,
        room::{Found, Room},
        secrets::Values,
    },
    k8s::{
        kind::Address,
        names,
        object::{Live, Object},
        rejection::{ApiError, ApiResult},
        request::{DryRun, Request},
    },
    problem::{Problem, Reason},
    reconcile::{End, History, LoadedRevision, Outcome, Passage, Reconcile, STATUS_STEPS, Serving, Settings},
};

pub use forecast::{Forecast, Forecaster};
pub use imagine::Imagination;
pub use stage::Stage;
pub use store::Store;

/// The time in every simulation, so that each run gives the same result.
pub const NOW: &str = "2000-01-01T00:00:00Z";

/// Each round of writes lets at least one more child past its wait, so this is also the longest chain.
const ROUNDS: usize = 64;

/// What lies under the memory. It is only read.
pub trait Upstream {
    /// It may give up once the objects outgrow the room.
    fn find(&self, query: &Query, room: Room) -> ApiResult<Found>;

    /// An object that isn't known as one of the parent's children.
    fn read(&self, _address: &Address) -> ApiResult<Option<Arc<Object>>> {
        Ok(None)
    }

    /// The object as the write would leave it. `None` lets the memory work that out.
    fn dry_run(&self, _request: DryRun) -> ApiResult<Option<Object>> {
        Ok(None)
    }
}

/// A cluster with only these objects.
impl Upstream for Vec<Live> {
    fn find(&self, query: &Query, _: Room) -> ApiResult<Found> {
        Ok(Ok(self.iter().filter(|live| live.kind == query.kind && query.matches(&live.object)).cloned().collect()))
    }
}

/// Where the memory is the whole cluster, this has the API server's say in each write to a child. It stands in the
/// place of the upstream's dry runs, and is told which children the memory has before the write.
pub trait Server {
    fn dry_run(&self, request: DryRun, children: &[Live]) -> ApiResult<()>;

    /// The child as the write leaves it. `None` lets the memory work that out.
    fn write(&self, request: Request, children: &[Live]) -> ApiResult<Option<Value>>;
}

/// Finds what the API server would refuse in the plugin's fields of a status.
pub type StatusCheck<'a> = &'a dyn Fn(&Value) -> Vec<Fault>;

/// One write to a child. `None` is absence.
#[derive(Debug, Clone)]
pub struct Written {
    /// How many outputs had been carried out before the one that it comes of.
    pub round: usize,
    pub address: Address,
    pub before: Option<Arc<Object>>,
    pub after: Option<Arc<Object>>,
}

enum Extent {
    Whole,
    Render,
}

/// One parent under one revision.
pub struct Simulation<'a> {
    pub store: Store,
    pub status_check: Option<StatusCheck<'a>>,
    pub server: Option<&'a dyn Server>,
    /// What a written child is given, in a preview. In a test, a child has no status until the case gives it one.
    pub imagination: Option<Imagination>,
    /// Whether a child waits for those that it comes after.
    pub keeps_order: bool,
    /// By default the revision may delete anything, so that all that it would do is seen.
    pub passage: Passage,
    /// A child that is created under the name of one of these comes to be like it: its defaults, its status and all.
    pub models: &'a [Live],
    /// For secrets that are yet to be generated. Any other gets a stand-in.
    pub secrets: Values,
    /// How many more times the plugin may go on from the parent's own status.
    pub status_steps: u8,
    pub trace: Trace,
    revision: Arc<LoadedRevision>,
    upstream: &'a dyn Upstream,
    /// What the upstream has under each name that has been written, or asked about.
    underneath: HashMap<Address, Option<Arc<Object>>>,
}

/// What has happened in a simulation, in order.
#[derive(Default)]
pub struct Trace {
    pub writes: Vec<Written>,
    pub outputs: Vec<Arc<Output>>,
    /// The keys of the children that had to wait at some point.
    pub waited: Vec<String>,
    /// Each line after the name of its call.
    pub logs: Vec<(&'static str, LogLine)>,
    pub queries: Vec<Query>,
    /// Knows every secret value that any reconcile saw.
    pub redactor: Redactor,
    /// The last write that the upstream refused.
    pub rejection: Option<(Address, ApiError)>,
    /// The upstream failed, or our rights in it did. The outcome then says nothing of the plugin.
    pub trouble: Option<Problem>,
}

impl<'a> Simulation<'a> {
    pub fn new(revision: &Arc<LoadedRevision>, store: Store, upstream: &'a dyn Upstream) -> Self {
        Self {
            underneath: store.children().iter().map(|live| (live.address(), Some(live.object.clone()))).collect(),
            store,
            status_check: None,
            server: None,
            imagination: None,
            keeps_order: true,
            passage: Passage { may_destroy: true, ..Passage::default() },
            models: &[],
            secrets: Values::new(),
            status_steps: STATUS_STEPS,
            trace: Trace::default(),
            revision: revision.clone(),
            upstream,
        }
    }

    /// Says which children the upstream really has, where the memory starts from others.
    pub fn over(mut self, real: &[Live]) -> Self {
        self.underneath.values_mut().for_each(|object| *object = None);
        self.underneath.extend(real.iter().map(|live| (live.address(), Some(live.object.clone()))));
        self
    }

    /// One reconcile, by a host that has just started.
    pub fn reconcile(&mut self) -> Outcome {
        self.run(Extent::Whole)
    }

    /// As much of one as it takes to have the plugin's output. No child is written.
    pub fn render(&mut self) -> Outcome {
        self.run(Extent::Render)
    }

    fn run(&mut self, extent: Extent) -> Outcome {
        let (revision, mut history) = (self.revision.clone(), History::default());
        let settings = Settings {
            parent_kind: &self.store.parent_kind().clone(),
            manager: &names::manager(&revision.rules.plugin),
            backoff: Backoff { first: Duration::ZERO, max: Duration::ZERO },
            keeps_order: self.keeps_order,
            skips_delays: self.imagination.is_some(),
            passage: &self.passage.clone(),
        };
        let (serving, parent, children) =
            (Serving::Loaded(revision.clone()), self.store.parent().clone(), self.store.children().to_vec());
        let reconcile = Reconcile::new(self, &mut history, settings, serving, parent, children);
        let outcome = match extent {
            Extent::Whole => reconcile.run().now_or_never(),
            Extent::Render => reconcile.render_only().now_or_never(),
        };
        let outcome = outcome.expect("no effect in memory waits");
        self.trace.outputs.extend(outcome.output.clone());
        self.trace.redactor.absorb(&outcome.redactor);
        self.trace.waited.extend(outcome.waiting.iter().cloned());
        outcome
    }

    /// Reconciles until no more children are written, and the status rests or is out of steps. A failure that comes
    /// with writes may be mended by them.
    pub fn settle(&mut self) -> Outcome {
        let mut rounds = 1;
        loop {
            let earlier = self.trace.writes.len();
            let outcome = self.reconcile();
            let written = &self.trace.writes[earlier..];
            let goes_on = match outcome.end {
                _ if self.store.is_parent_gone() || self.trace.trouble.is_some() => false,
                End::Done if outcome.is_render_outdated || written.iter().any(|write| write.after.is_none()) => true,
                End::Done => outcome.is_status_moving && self.take_status_step(),
                _ => !written.is_empty(),
            };
            if !goes_on {
                return outcome;
            }
            if rounds == ROUNDS {
                let message = "the plugin renders its children differently each time";
                return Outcome { end: End::Failed(Problem::new(Reason::FieldContested, message)), ..outcome };
            }
            rounds += 1;
        }
    }

    /// Whether there was one left.
    fn take_status_step(&mut self) -> bool {
        self.status_steps.checked_sub(1).inspect(|left| self.status_steps = *left).is_some()
    }
}
