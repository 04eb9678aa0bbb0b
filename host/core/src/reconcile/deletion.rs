//! A parent's deletion. The garbage collector deals with the children that it owns, so unless the plugin has a
//! finalize hook, nothing is needed of it.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{
    Effects, End, Reconcile, Serving, Stop, Withdrawal,
    status::{Obstacles, Record, Report, add_way_out},
};
use crate::{
    guest::program::{Cleanup, Program},
    k8s::{
        conditions::{Health, Verdict},
        keep::Keep,
        kind::Kind,
        names,
        request::DryRun,
    },
    problem::{Problem, Reason},
};

/// Nothing watches the namespace, so its deletion has to be polled for.
const NAMESPACE_POLL: Duration = Duration::from_secs(10);
const SKIPPED: &str = "FinalizeSkipped";

impl<E: Effects> Reconcile<'_, E> {
    pub(super) async fn release(&mut self, status: &Value) -> Result<(), Stop> {
        if self.parent.has_finalizer() {
            let has_hook = match &self.serving {
                Serving::Unknown => return Err(End::Waiting.into()),
                Serving::Unloaded { finalizes } => *finalizes,
                Serving::Loaded(revision) => revision.program.description.finalizes,
            };
            let mut record = Record::of(status);
            self.crossing = Default::default();
            record.orphaned |= self.is_orphaned();
            if !record.orphaned && self.may_be_orphaned(status, &record) {
                record.orphaned = true;
                let message =
                    "It was deleted while no host ran, perhaps with --cascade=orphan, so its children are kept";
                self.warn("ChildrenKept", message);
            }
            if has_hook && !record.finalized && !self.finalize(status, record.clone()).await? {
                return Ok(());
            }
            if !record.orphaned {
                self.delete_unowned(has_hook).await?;
            }
        }
        match self.effects.withdraw() {
            Withdrawal::Gone => self.set_finalizer(false).await,
            Withdrawal::Stuck(why) if self.parent.has_finalizer() => {
                let problem =
                    Problem::new(Reason::CatalogPending, format!("Deletion waits for the catalog entry to go: {why}"));
                let status = self.parent.part("status");
                self.report(Report::stopped_by(problem, &status), &status).await
            }
            Withdrawal::Stuck(_) | Withdrawal::UnderWay => Ok(()),
        }
    }

    /// A host that was down meanwhile can still tell, by a child that has lost its owner reference.
    fn is_orphaned(&self) -> bool {
        let (parent, kind) = (&self.parent, self.settings.parent_kind);
        parent.is_orphaning()
            || self.effects.saw_orphaning(parent) == Some(true)
            || self
                .live()
                .iter()
                .any(|live| live.object.names_only(parent, kind) && !Keep::of(&live.object).is_unowned())
    }

    /// Whether children are at stake, and nothing shows how the parent was deleted. A child that is still owned shows
    /// it, and so does one that the garbage collector has taken.
    fn may_be_orphaned(&self, status: &Value, record: &Record) -> bool {
        let (parent, live) = (&self.parent, self.live());
        let is_there = |key: &String| live.iter().any(|live| live.key() == Some(key));
        let is_tidied = |key: &String| record.runs.values().any(|run| run.key == *key);
        self.effects.saw_orphaning(parent).is_none()
            && status["observedGeneration"] != parent.generation
            && !parent.finalizers.iter().any(|finalizer| finalizer == "foregroundDeletion")
            && live.iter().any(|live| Keep::of(&live.object).goes_with_release())
            && !live.iter().any(|live| live.object.is_controlled_by(parent))
            && record.receipts.keys().all(|key| is_there(key) || is_tidied(key))
    }

    /// Whether the hook is done with. That is recorded before any child goes, since it couldn't run again without them.
    async fn finalize(&mut self, status: &Value, record: Record) -> Result<bool, Stop> {
        let mut report = Report { verdict: skipped(String::new()), assessment: None, drift: None, record };
        let mut failure = None;
        if self.parent.is_set(names::SKIP_FINALIZE) {
            report.verdict = skipped(format!("the annotation {} is true", names::SKIP_FINALIZE));
        } else if self.is_namespace_terminating().await {
            report.verdict = skipped("the namespace is being deleted, so nothing can run in it".into());
        } else {
            self.history.again_in(NAMESPACE_POLL);
            failure = match self.call_hook(&mut report).await {
                Err(Stop::With(End::Failed(problem))) => {
                    report.verdict = problem.clone().into();
                    Some(problem)
                }
                called => called?,
            };
        }
        let is_done = report.verdict.health == Health::Ready;
        report.record.finalized = is_done;
        if is_done {
            if report.verdict.reason == SKIPPED {
                self.warn(SKIPPED, &report.verdict.message);
            }
            report.verdict.health = Health::Progressing;
        } else {
            add_way_out(&mut report.verdict);
        }
        self.report(report, status).await?;
        failure.map_or(Ok(is_done), |problem| Err(problem.into()))
    }

    async fn call_hook(&mut self, report: &mut Report) -> Result<Option<Problem>, Stop> {
        let unloaded = || Problem::new(Reason::PluginError, "the revision with the finalize hook isn't loaded");
        let revision = self.serving.loaded().ok_or_else(unloaded)?;
        self.meet_needs(&revision).await?;
        let Cleanup { output, assessment } =
            self.call(&revision, "finalize", Program::finalize, self.observed()).await?;
        let (output, mut obstacles) = (Arc::new(output), Obstacles::default());
        self.output = Some(output.clone());
        if assessment.verdict.health != Health::Ready {
            obstacles = self.carry_out(&revision, &output, &mut report.record.receipts).await?;
            report.record.runs = self.runs.clone();
        }
        assessment.requeue_after.into_iter().for_each(|wait| self.history.again_in(wait));
        let assessment = Ok(assessment);
        report.verdict = obstacles.weigh(&assessment).0;
        report.assessment = assessment.ok();
        Ok(obstacles.failure)
    }

    /// The API server refuses to create anything in such a namespace. An Event is what every plugin may create.
    async fn is_namespace_terminating(&mut self) -> bool {
        let namespace = &self.parent.name.namespace;
        let probe = json!({
            "metadata": { "name": "operon-probe", "namespace": namespace },
            "involvedObject": { "namespace": namespace },
        });
        let probe = DryRun::Create { kind: &Kind::EVENT, body: &probe };
        !namespace.is_empty() && self.effects.dry_run(probe).await.is_err_and(|error| error.is_namespace_terminating())
    }

    /// Deletes the children that were kept from the garbage collector for the hook's sake.
    async fn delete_unowned(&mut self, has_hook: bool) -> Result<(), Stop> {
        if has_hook && !self.effects.has_all_children() {
            return Err(End::Interrupted.into());
        }
        for live in self.live() {
            let (child, kind) = (&live.object, self.settings.parent_kind);
            if Keep::of(child).goes_with_release() && child.is_child_of(&self.parent, kind) && !child.deleting {
                self.delete(&live, "Deleted", "its parent is being deleted").await?;
            }
        }
        Ok(())
    }
}

fn skipped(why: String) -> Verdict {
    Verdict { health: Health::Ready, reason: SKIPPED.into(), message: format!("The finalize hook is skipped: {why}") }
}
