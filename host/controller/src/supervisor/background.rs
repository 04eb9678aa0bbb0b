//! Work that may be slow or may fail, kept from holding up a supervisor.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use operon_core::{
    backoff::Backoff,
    problem::{Problem, Reason},
    progress::{Phase, Progress},
};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::runtime::own_watches::Bell;

/// Short, since what is missing is often about to be applied by the same person or tool.
const BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), max: Duration::from_secs(15) };

/// It tries again until it succeeds, or fails in a way that only a new spec can mend.
pub struct BackgroundTask<T> {
    outcome: Arc<Mutex<Option<Result<T, Problem>>>>,
    _task: Option<AbortOnDropHandle<()>>,
}

impl<T: Clone + Send + 'static> BackgroundTask<T> {
    pub fn start<F>(changed: &Bell, attempt: impl Fn() -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<T, Problem>> + Send,
    {
        let (outcome, changed) = (Arc::new(Mutex::new(None)), changed.clone());
        let slot = outcome.clone();
        let task = async move {
            for failures in 1.. {
                let result = attempt().await;
                let is_final = |problem: &Problem| {
                    matches!(
                        problem.reason,
                        Reason::InvalidComponent | Reason::InvalidConfig | Reason::InvalidDescription
                    )
                };
                let is_over = result.as_ref().err().is_none_or(is_final);
                *slot.lock() = Some(result);
                changed.send_replace(());
                if is_over {
                    break;
                }
                tokio::time::sleep(BACKOFF.after(failures)).await;
            }
        };
        Self { outcome, _task: Some(AbortOnDropHandle::new(tokio::spawn(task.in_current_span()))) }
    }

    pub fn done(value: T) -> Self {
        Self { outcome: Arc::new(Mutex::new(Some(Ok(value)))), _task: None }
    }

    /// `doing` is the message while the first attempt runs.
    pub fn outcome(&self, doing: &str) -> Result<Progress<T>, Problem> {
        self.outcome
            .lock()
            .clone()
            .map_or_else(|| Ok(Progress::pending(Phase::Starting, doing)), |outcome| outcome.map(Progress::Done))
    }
}

/// The last outcome of a step that is taken on every tick, but after a failure only with backoff.
#[derive(Default)]
pub struct Retry {
    failures: u32,
    failed: Option<(Problem, Instant)>,
}

impl Retry {
    pub fn is_due(&self) -> bool {
        self.failed.as_ref().is_none_or(|(_, next)| *next <= Instant::now())
    }

    pub fn last(&self) -> Result<(), Problem> {
        self.failed.as_ref().map_or(Ok(()), |(problem, _)| Err(problem.clone()))
    }

    pub fn record(&mut self, outcome: Result<(), Problem>) -> Result<(), Problem> {
        self.failures = if outcome.is_ok() { 0 } else { self.failures.saturating_add(1) };
        self.failed = outcome.clone().err().map(|problem| (problem, Instant::now() + BACKOFF.after(self.failures)));
        outcome
    }
}
