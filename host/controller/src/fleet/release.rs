//! A parent's deletion. The garbage collector deals with the children that it owns, so unless the plugin has a
//! finalize hook, nothing is needed of it.

use std::time::{Duration, Instant};

use operon_core::{
    contract::{Health, Verdict},
    keep::Keep,
    kind::Kind,
    names,
    problem::{Problem, Reason},
    program::{Cleanup, Program},
    status::{Obstacles, Record, Report, add_way_out},
};
use serde_json::{Value, json};

use super::{
    pass::{Halt, Pass},
    reconcile::owner,
};

/// Nothing watches the namespace, so its deletion has to be polled for.
const NAMESPACE_POLL: Duration = Duration::from_secs(10);

impl Pass<'_> {
    pub async fn release(&mut self, status: &Value) -> Result<(), Halt> {
        let (fleet, roster) = (self.fleet, self.fleet.roster());
        if self.parent.has_finalizer() {
            if roster.default.is_empty() {
                return Err(Halt::Wait);
            }
            let mut record = Record::of(status);
            record.orphaned |= self.is_orphaned();
            let has_hook = roster.finalizing.contains(roster.revision_of(&self.parent.name));
            if has_hook && !record.finalized && !self.finalize(status, record.clone()).await? {
                return Ok(());
            }
            if !record.orphaned {
                self.delete_unowned(has_hook).await?;
            }
        }

        let catalog = &fleet.host.catalog;
        if catalog.withdraw(owner(fleet, &self.parent.name)) {
            return self.set_finalizer(false).await;
        }
        let Some(why) = catalog.problem().filter(|_| self.parent.has_finalizer()) else { return Ok(()) };
        let problem =
            Problem::new(Reason::CatalogPending, format!("Deletion waits for the catalog entry to go: {why}"));
        let status = self.parent.part("status");
        self.report(Report::stopped_by(problem, &status), &status).await
    }

    /// A host that was down meanwhile can still tell, by a child that has lost its owner reference.
    fn is_orphaned(&self) -> bool {
        let (parent, kind) = (&self.parent, &self.fleet.parents.kind);
        parent.is_orphaning()
            || self.fleet.orphaning.lock().contains(&parent.uid)
            || self
                .live()
                .iter()
                .any(|live| live.object.names_only(parent, kind) && !Keep::of(&live.object).is_unowned())
    }

    /// Whether the hook is done with. That is recorded before any child goes, since it couldn't run again without them.
    async fn finalize(&mut self, status: &Value, record: Record) -> Result<bool, Halt> {
        let mut report = Report { verdict: skipped(String::new()), assessment: None, drift: None, record };
        let mut failure = None;
        if self.parent.is_set(names::SKIP_FINALIZE) {
            report.verdict = skipped(format!("the annotation {} is true", names::SKIP_FINALIZE));
        } else if self.is_namespace_terminating().await {
            report.verdict = skipped("the namespace is being deleted, so nothing can run in it".into());
        } else {
            self.memo.again_by(Instant::now() + NAMESPACE_POLL);
            failure = match self.call_hook(&mut report).await {
                Ok(failure) => failure,
                Err(Halt::Failed(problem)) => {
                    report.verdict = problem.clone().into();
                    Some(problem)
                }
                Err(halt) => return Err(halt),
            };
        }
        let is_done = report.verdict.health == Health::Ready;
        report.record.finalized = is_done;
        if is_done {
            if report.verdict.reason == SKIPPED {
                self.fleet.events.warning(&self.fleet.parents.kind, &self.parent, SKIPPED, &report.verdict.message);
            }
            report.verdict.health = Health::Progressing;
        } else {
            add_way_out(&mut report.verdict);
        }
        self.report(report, status).await?;
        failure.map_or(Ok(is_done), |problem| Err(problem.into()))
    }

    async fn call_hook(&mut self, report: &mut Report) -> Result<Option<Problem>, Halt> {
        let unloaded = || Problem::new(Reason::PluginError, "the revision with the finalize hook isn't loaded");
        let serving = self.ready_revision().ok_or_else(unloaded)?;
        self.meet_needs(&serving).await?;
        let Cleanup { output, assessment } =
            self.call(&serving, "finalize", Program::finalize, self.observed()).await?;
        let mut obstacles = Obstacles::default();
        if assessment.verdict.health != Health::Ready {
            obstacles = self.carry_out(&serving, &output, &mut report.record.receipts).await?;
        }
        assessment.requeue_after.into_iter().for_each(|delay| self.memo.again_by(Instant::now() + delay));
        let (assessment, failure) = (Ok(assessment), obstacles.failure.clone());
        report.verdict = obstacles.weigh(&assessment).0;
        report.assessment = assessment.ok();
        Ok(failure)
    }

    /// The API server refuses to create anything in such a namespace. An Event is what every plugin may create.
    async fn is_namespace_terminating(&self) -> bool {
        let namespace = &self.parent.name.namespace;
        let probe = json!({
            "metadata": { "name": "operon-probe", "namespace": namespace },
            "involvedObject": { "namespace": namespace },
        });
        !namespace.is_empty()
            && self
                .fleet
                .api
                .try_create(&Kind::EVENT, &probe)
                .await
                .is_err_and(|error| error.is_namespace_terminating())
    }

    /// Deletes the children that were kept from the garbage collector for the hook's sake.
    async fn delete_unowned(&mut self, has_hook: bool) -> Result<(), Halt> {
        let is_listed =
            |watch: &std::sync::Arc<crate::watch::Watch>| self.has_listed(&watch.kind) || watch.trouble().is_some();
        if has_hook && !self.fleet.child_watches().iter().all(is_listed) {
            return Err(Halt::Throttled);
        }
        for live in self.live() {
            let (child, kind) = (&live.object, &self.fleet.parents.kind);
            if Keep::of(child).goes_with_release() && child.is_child_of(&self.parent, kind) && !child.deleting {
                self.delete(&live, "Deleted", "its parent is being deleted").await?;
            }
        }
        Ok(())
    }
}

const SKIPPED: &str = "FinalizeSkipped";

fn skipped(why: String) -> Verdict {
    Verdict { health: Health::Ready, reason: SKIPPED.into(), message: format!("The finalize hook is skipped: {why}") }
}
