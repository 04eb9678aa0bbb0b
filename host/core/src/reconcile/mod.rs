//! One reconcile: observe, render, plan, carry out, assess, report.
//!
//! This is the only loop. The host runs it against a cluster, and every command runs it in a
//! [simulation](crate::simulation). They differ only in their [`Effects`].

mod abroad;
mod carry_out;
pub mod catalog;
mod causes;
mod claims;
mod contests;
mod deletion;
mod effects;
mod history;
mod needs;
mod order;
mod outgoing;
mod passage;
pub mod plan;
mod refusals;
mod report;
mod restore;
mod runs;
mod second_look;
mod set_aside;
mod state;
mod stateful;
pub mod status;
mod subject;

use std::sync::Arc;

pub use causes::Noted;
pub use effects::{Call, Effects, Event, LoadedRevision, Serving, Withdrawal};
pub use history::History;
pub use passage::{Exemption, Passage};
pub(crate) use refusals::is_in_the_way;
pub use restore::may_await_parent;
pub use runs::end_of as end_of_job;
pub use second_look::STATUS_STEPS;
use serde_json::Value;
use state::Stop;
pub use state::{End, Outcome, Reconcile, Settings};
use status::{Record, Report};

use crate::{
    guest::{output::Output, program::Program},
    k8s::{conditions::Health, keep::Keep},
    problem::Problem,
};

/// How often one reconcile starts over because something changed under it.
const ATTEMPTS: usize = 5;

/// What serving a parent came to.
struct Served {
    report: Report,
    failure: Option<Problem>,
    /// Nothing of the output is left to do.
    is_complete: bool,
}

impl<E: Effects> Reconcile<'_, E> {
    pub async fn run(mut self) -> Outcome {
        for _ in 0..ATTEMPTS {
            match self.attempt().await {
                Ok(()) => return self.end(End::Done),
                Err(Stop::LookAgain) => {}
                Err(Stop::With(end)) => return self.end(end),
            }
        }
        self.end(End::Interrupted)
    }

    /// Goes only as far as an output that has been checked.
    pub(crate) async fn render_only(mut self) -> Outcome {
        let Some(revision) = self.serving.loaded() else { return self.end(End::Waiting) };
        let rendered = async {
            self.find_subject(Some(&revision)).await?;
            let (output, _) = self.render(&revision).await?;
            self.check_writes(&revision, "render", &output).await?;
            self.output = Some(output);
            Ok(())
        };
        let end = match rendered.await {
            Ok(()) => End::Done,
            Err(Stop::LookAgain) => End::Interrupted,
            Err(Stop::With(end)) => end,
        };
        self.end(end)
    }

    async fn attempt(&mut self) -> Result<(), Stop> {
        let status = self.parent.part("status");
        let Record { runs, outgoing, .. } = Record::of(&status);
        (self.outgoing, self.dropped) = (outgoing, Vec::new());
        self.recall_runs(runs);
        if self.parent.deleting {
            return self.release(&status).await;
        }
        if self.parent.is_paused() {
            return self.report_pause(&status).await;
        }
        let revision = self.serving.loaded().ok_or(End::Waiting)?;
        self.embark(&revision.id, &status);
        let served = match self.follow_subject(&revision).await {
            Ok(()) if !self.tie.is_loose => self.serve(&revision, &status).await,
            Ok(()) if self.may_detach(&revision, &status).await? => self.detach(&revision).await,
            Ok(()) => return Ok(()),
            Err(stop) => Err(stop),
        };
        let Served { mut report, failure, is_complete } = match served {
            Err(Stop::With(End::Failed(problem))) => Served {
                report: Report::stopped_by(problem.clone(), &status),
                failure: Some(problem),
                is_complete: false,
            },
            served => served?,
        };
        self.explain(&revision.id, &mut report, failure.is_none()).await;
        self.record_passage(&revision.id, &mut report, failure.as_ref(), &status);
        (report.record.runs, report.record.outgoing) = (self.runs.clone(), self.outgoing.clone());
        let unreported = self.parent.clone();
        self.report(report, &status).await?;
        self.history.departed = Vec::new();
        failure.map_or(Ok(()), Err)?;
        let replaced = Some(&status).filter(|_| self.parent.resource_version != unreported.resource_version);
        self.render_again(&revision, is_complete && self.crossing.guarded.is_empty(), replaced).await;
        if replaced.is_some() {
            self.assess_again(&revision).await;
        }
        Ok(())
    }

    async fn serve(&mut self, revision: &Arc<LoadedRevision>, status: &Value) -> Result<Served, Stop> {
        let (output, unrenderable) = self.render(revision).await?;
        self.check_writes(revision, "render", &output).await?;
        self.output = Some(output.clone());
        self.publish(&output, revision.program.description.finalizes).await?;

        // A subject may be selected again after its hook has run.
        let mut record = Record { finalized: false, ..Record::of(status) };
        let mut obstacles = self.carry_out(revision, &output, &mut record.receipts).await?;
        let judged = self.judged_by(&output);
        let assessment = self.call(revision, "assess", Program::assess, judged.clone()).await;
        self.assessed = assessment.clone().ok().map(|said| (judged, said));
        if obstacles.is_written {
            let is_returning = self.crossing.returning_to(&revision.id).is_some();
            obstacles.failure =
                self.prune(&output, assessment.as_ref().ok(), is_returning).await?.or(obstacles.failure);
            self.list_far_children(&output).await?;
        }
        self.note_outgoing(&output);
        let stuck = self.free_stuck_pods(&output).await?;
        let ungrown = if obstacles.failure.is_none() { self.grow_claims(&output).await? } else { None };
        let is_carried_out = obstacles.is_empty();
        obstacles.failure = obstacles.failure.or(unrenderable);

        let (mut verdict, failure) = obstacles.weigh(&assessment);
        self.add_retry_advice(&mut verdict);
        record.lacks_only_kinds = assessment.as_ref().is_ok_and(|assessment| obstacles.lacks_only_kinds(assessment));
        if is_carried_out {
            self.arrive(&revision.id, verdict.health == Health::Ready);
        }
        let assessment = assessment.ok();
        assessment.iter().flat_map(|assessment| assessment.requeue_after).for_each(|wait| self.history.again_in(wait));
        let (live, manager) = (self.live(), self.settings.manager);
        let added = || {
            let found = plan::retentions(&output, &live, manager).or_else(|| plan::additions(&output, &live, manager));
            found.filter(|_| failure.is_none())
        };
        // A kept child decides on the finalizer only once it exists.
        let is_complete = obstacles.is_empty() && !output.children.iter().any(|child| child.keep.is_unowned());
        let report =
            Report { verdict, assessment, drift: obstacles.drift.or(stuck).or(ungrown).or_else(added), record };
        Ok(Served { report, failure, is_complete })
    }

    /// On the way back, a spec that the revision refuses gives way to the one that it last served. Then the refusal is
    /// returned too.
    async fn render(&mut self, revision: &Arc<LoadedRevision>) -> Result<(Arc<Output>, Option<Problem>), Stop> {
        let mut refusal = None;
        self.stand_in = None;
        loop {
            let rendered = self.call_with_needs(revision, ("render", Program::render), |output| output).await;
            match (rendered, refusal) {
                (Ok(output), refusal) => return Ok((output.into(), refusal)),
                (Err(Stop::With(End::Failed(problem))), None) if problem.reason.is_the_plugins() => {
                    self.stand_in = Some(self.earlier_self(&revision.id).ok_or_else(|| problem.clone())?);
                    refusal = Some(problem);
                }
                (Err(Stop::With(End::Failed(_))), Some(first)) => {
                    self.stand_in = None;
                    return Err(first.into());
                }
                (Err(stop), _) => return Err(stop),
            }
        }
    }

    /// The finalizer is there before anything that needs cleaning up is, and until the last of that has gone. An
    /// attachment's could hold up the deletion of a namespace, so it has one only for a hook, and is cleaned up after.
    async fn publish(&mut self, output: &Output, has_hook: bool) -> Result<(), Stop> {
        let (live, rendered) = (self.live(), output.children.iter().map(|child| child.keep));
        let leaves_something = !output.catalog.is_empty()
            || live.iter().map(|live| Keep::of(&live.object)).chain(rendered).any(Keep::goes_with_release);
        if has_hook || (leaves_something && !self.settings.parent_kind.is_attachment()) {
            self.set_finalizer(true).await?;
            self.hold_subject(true).await?;
        } else if self.parent.has_finalizer() && (leaves_something || self.effects.withdraw() == Withdrawal::Gone) {
            self.hold_subject(false).await?;
            self.set_finalizer(false).await?;
        }
        self.effects.publish(&output.catalog);
        Ok(())
    }
}
