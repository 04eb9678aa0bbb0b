//! One reconcile: observe, render, plan, carry out, assess, report.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use operon_core::{
    catalog::{Entries, Owner},
    conditions,
    contract::{Health, Verdict},
    json::text,
    keep::Keep,
    kind::Name,
    names,
    output::Output,
    plan,
    problem::{Problem, Reason},
    program::Program,
    rejection::Meaning,
    status::{self, Record, Report},
};
use serde_json::Value;

use super::{
    Fleet, Serving,
    memo::Memo,
    pass::{Halt, Pass},
};
use crate::{
    metrics::{by_plugin, by_plugin_and},
    queue::Cause,
};

/// How often one reconcile starts over because something changed under it.
const ATTEMPTS: usize = 5;
/// Nothing watches another's object, so its removal has to be polled for.
const CONFLICT_POLL: Duration = Duration::from_secs(15);

/// Returns when the parent is due again, if ever.
pub async fn reconcile(fleet: &Fleet, name: &Name, cause: Cause) -> Option<Instant> {
    let remembered = fleet.memos.lock().remove(name);
    if !fleet.api.may_write() {
        // Thawing sweeps, so this turn is made up for even if the pause was too short for the supervisor to see.
        fleet.set_frozen(true);
        return None;
    }
    let Some(parent) = fleet.parents.get(name) else {
        fleet.host.catalog.publish(owner(fleet, name), Entries::new());
        fleet.related.follow(name, std::iter::empty());
        return None;
    };
    let mut pass = Pass::new(fleet, parent);
    pass.memo = remembered
        .filter(|memo| memo.intent == pass.intent())
        .unwrap_or_else(|| Memo { intent: pass.intent(), ..Memo::default() });
    if !pass.memo.can_skip(pass.inputs(), cause) {
        let started = Instant::now();
        pass.memo.due = None;
        let outcome = pass.converge().await;
        pass.schedule(outcome);
        let (metrics, labels) = (&fleet.host.metrics, by_plugin(&fleet.plugin));
        metrics.reconciles.get_or_create(&labels).inc();
        metrics.reconcile_seconds.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
    }
    let due = pass.memo.due;
    fleet.memos.lock().insert(name.clone(), pass.memo);
    due
}

pub(super) fn owner(fleet: &Fleet, parent: &Name) -> Owner {
    Owner { plugin: fleet.plugin.clone(), parent: parent.clone() }
}

struct Served {
    report: Report,
    failure: Option<Problem>,
    /// The output, if nothing of it is left to do.
    carried_out: Option<Output>,
}

impl Pass<'_> {
    async fn converge(&mut self) -> Result<(), Halt> {
        for _ in 0..ATTEMPTS {
            match self.attempt().await {
                Err(Halt::LookAgain) => {}
                outcome => return outcome,
            }
        }
        Err(Halt::LookAgain)
    }

    async fn attempt(&mut self) -> Result<(), Halt> {
        let status = self.parent.part("status");
        if self.parent.deleting {
            return self.release(&status).await;
        }
        if self.parent.is_paused() {
            let why = Problem::new(
                Reason::Paused,
                format!("Nothing is reconciled while the annotation {} is true", names::PAUSED),
            );
            return self.write_status(status::paused(&status, &why, self.parent.generation, &crate::now())).await;
        }
        let serving = self.ready_revision().ok_or(Halt::Wait)?;
        let Served { mut report, failure, carried_out } = match self.serve(&serving, &status).await {
            Ok(served) => served,
            Err(Halt::Failed(problem)) => Served {
                report: Report::stopped_by(problem.clone(), &status),
                failure: Some(problem),
                carried_out: None,
            },
            Err(halt) => return Err(halt),
        };
        report.record.revision = serving.revision.clone();
        self.report(report, &status).await?;
        failure.map_or(Ok(()), |problem| Err(Halt::Failed(problem)))?;
        // If the written children don't change the render, a second reconcile would find nothing to do.
        if let Some(output) = carried_out.filter(|_| self.wrote_children && !serving.program.description.has_needs()) {
            self.wrote_children = self.call(&serving, "render", Program::render, self.observed()).await != Ok(output);
        }
        Ok(())
    }

    async fn serve(&mut self, serving: &Arc<Serving>, status: &Value) -> Result<Served, Halt> {
        self.meet_needs(serving).await?;
        let output = self.call(serving, "render", Program::render, self.observed()).await?;
        self.publish(&output.catalog, serving.program.description.finalizes).await?;

        let mut record = Record::of(status);
        let obstacles = self.carry_out(serving, &output, &mut record.receipts).await;
        self.claim = None;
        let obstacles = obstacles?;

        let assessment = self.call(serving, "assess", Program::assess, self.observed().judged_by(&output)).await;
        let (verdict, failure) = obstacles.weigh(&assessment);
        let assessment = assessment.ok();
        if let Some(delay) = assessment.as_ref().and_then(|assessment| assessment.requeue_after) {
            self.memo.again_by(Instant::now() + delay);
        }
        let added = || plan::additions(&output, &self.live(), self.fleet.api.manager()).filter(|_| failure.is_none());
        let is_complete = obstacles.is_empty();
        let report = Report { verdict, assessment, drift: obstacles.drift.or_else(added), record };
        // A kept child decides on the finalizer only once it exists.
        let is_final = is_complete && !output.children.iter().any(|child| child.keep.is_unowned());
        Ok(Served { report, failure, carried_out: is_final.then_some(output) })
    }

    /// The finalizer is there before anything that needs cleaning up is, and until the last of that has gone.
    async fn publish(&mut self, entries: &Entries, has_hook: bool) -> Result<(), Halt> {
        let (catalog, owner) = (&self.fleet.host.catalog, owner(self.fleet, &self.parent.name));
        if has_hook || !entries.is_empty() || self.live().iter().any(|live| Keep::of(&live.object).goes_with_release())
        {
            self.set_finalizer(true).await?;
        } else if self.parent.has_finalizer() && catalog.withdraw(owner.clone()) {
            self.set_finalizer(false).await?;
        }
        catalog.publish(owner, entries.clone());
        Ok(())
    }

    pub(super) async fn report(&mut self, mut report: Report, status: &Value) -> Result<(), Halt> {
        let (generation, now) = (self.parent.generation, crate::now());
        let mut outcome = self.write_status(report.merge(status, generation, &now)).await;
        if let Err(Halt::Failed(problem)) = &outcome
            && problem.reason == Reason::InvalidOutput
        {
            report = Report { verdict: problem.clone().into(), assessment: None, ..report };
            outcome = self.write_status(report.merge(status, generation, &now)).await.and(outcome);
        } else if outcome.is_err() {
            return outcome;
        }
        self.announce(&report, status);
        outcome
    }

    async fn write_status(&mut self, status: Option<Value>) -> Result<(), Halt> {
        let Some(status) = status else { return Ok(()) };
        let (fleet, parent) = (self.fleet, self.parent.clone());
        self.write_parent(fleet.api.set_status(&fleet.parents.kind, &parent, status), |error| match error.meaning() {
            Meaning::Invalid => {
                Problem::new(Reason::InvalidOutput, format!("the status from assess doesn't fit the CRD: {error}"))
            }
            _ => error.problem("write the status"),
        })
        .await
    }

    /// Events mark what has changed since the stored status, so a restart repeats none.
    fn announce(&self, report: &Report, before: &Value) {
        let (events, kind, Verdict { health, reason, message }) =
            (&self.fleet.events, &self.fleet.parents.kind, &report.verdict);
        let was = conditions::find(before, conditions::READY).unwrap_or(&Value::Null);
        match health {
            _ if was["reason"] == **reason && (was["status"] == "True") == (*health == Health::Ready) => {}
            Health::Ready => events.normal(kind, &self.parent, reason, message),
            Health::Progressing if reason != Reason::PluginError.as_str() && reason != Reason::ApiError.as_str() => {}
            _ => events.warning(kind, &self.parent, reason, message),
        }
        let said = conditions::find(before, conditions::DRIFTED).map(|condition| text(&condition["message"]));
        if let Some(drift) = report.drift.as_ref().filter(|drift| said != Some(&drift.message)) {
            events.warning(kind, &self.parent, drift.reason.as_str(), &drift.message);
        }
    }

    fn schedule(&mut self, outcome: Result<(), Halt>) {
        let (fleet, backoff) = (self.fleet, self.fleet.host.options.backoff);
        self.memo.inputs = Some(self.inputs());
        self.memo.holding = matches!(outcome, Err(Halt::Failed(_)));
        let wait = match outcome {
            Ok(()) => {
                self.memo.failures = 0;
                // A render may depend on the children, so it gets to see what was just written.
                return self.memo.due = if self.wrote_children { Some(Instant::now()) } else { self.memo.due };
            }
            Err(Halt::Wait) => return self.memo.inputs = None,
            Err(Halt::LookAgain | Halt::Throttled) => backoff.first,
            Err(Halt::Failed(problem)) => {
                tracing::debug!("failed: {problem}");
                fleet
                    .host
                    .metrics
                    .reconcile_errors
                    .get_or_create(&by_plugin_and(&fleet.plugin, "reason", problem.reason.as_str()))
                    .inc();
                self.memo.failures = self.memo.failures.saturating_add(1);
                let wait = backoff.after(self.memo.failures);
                match problem.reason {
                    Reason::InvalidSpec => return,
                    Reason::ChildConflict | Reason::SecretLost => {
                        self.memo.inputs = None;
                        wait.min(CONFLICT_POLL)
                    }
                    Reason::Forbidden => {
                        fleet.was_forbidden.store(true, Ordering::Relaxed);
                        wait
                    }
                    _ => wait,
                }
            }
        };
        self.memo.again_by(Instant::now() + wait);
    }
}
