//! A parent's deletion. The garbage collector deals with the children that it owns, so unless the plugin has a
//! finalize hook, nothing is needed of it.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{
    Effects, End, LoadedRevision, Reconcile, Serving, Stop, Withdrawal,
    status::{Obstacles, Record, Report, add_way_out},
};
use crate::{
    guest::program::{Cleanup, Program, refused},
    k8s::{
        conditions::{Health, Verdict},
        data::holds_data,
        far,
        keep::Keep,
        kind::Kind,
        names,
        object::Live,
        request::{DryRun, Propagation},
    },
    problem::{Problem, Reason, examples},
};

/// Nothing watches the namespace, so its deletion has to be polled for.
const NAMESPACE_POLL: Duration = Duration::from_secs(10);
const SKIPPED: &str = "FinalizeSkipped";
const TERMINATING: &str = "the namespace is being deleted, so nothing can run in it";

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
                (record.orphaned, record.in_doubt) = (true, true);
            }
            let revision = self.serving.loaded();
            self.find_subject(revision.as_deref()).await?;
            if has_hook && !record.finalized && !self.finalize(status, record.clone()).await? {
                return Ok(());
            }
            self.delete_unowned(has_hook, &record).await?;
            self.hold_subject(false).await?;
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
            && !parent.is_held_by("foregroundDeletion")
            && live.iter().any(|live| Keep::of(&live.object).goes_with_release())
            && !live.iter().any(|live| live.object.is_controlled_by(parent))
            && record.receipts.keys().all(|key| is_there(key) || is_tidied(key))
    }

    /// Whether the hook is done with. That is recorded before any child goes, since it couldn't run again without them.
    pub(super) async fn finalize(&mut self, status: &Value, record: Record) -> Result<bool, Stop> {
        let mut report = Report { verdict: skipped(String::new()), assessment: None, drift: None, record };
        let mut failure = None;
        if self.parent.is_set(names::SKIP_FINALIZE) {
            report.verdict = skipped(format!("the annotation {} is true", names::SKIP_FINALIZE));
        } else if self.is_terminating(&self.parent.name.namespace.clone()).await {
            report.verdict = skipped(TERMINATING.into());
        } else if self.settings.parent_kind.is_attachment() && self.tie.subject.is_none() {
            report.verdict = skipped("its subject has gone".into());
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
        let (Cleanup { output, assessment, .. }, removed) = self.ask_hook(&revision, report.record.orphaned).await?;
        self.check_writes(&revision, "finalize", &output).await?;
        // The hook of a Namespace that is being deleted can still work elsewhere.
        let home = revision.program.description.home(&self.parent.name).to_owned();
        let works_at_home = output.children.iter().any(|child| child.address.name.namespace == home);
        if works_at_home && home != self.parent.name.namespace && self.is_terminating(&home).await {
            report.verdict = skipped(TERMINATING.into());
            return Ok(None);
        }
        for live in &removed {
            self.delete_with(Propagation::Foreground, live, "Deleted", "the finalize hook asks for that").await?;
            // It stays until its dependents have gone, and the hook mustn't think otherwise.
            self.read_child(&live.address()).await?;
            self.has_more = true;
        }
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

    /// Also returns the children that it removes. One that must stay is hidden from it, so that it goes on.
    async fn ask_hook(
        &mut self,
        revision: &Arc<LoadedRevision>,
        is_orphaned: bool,
    ) -> Result<(Cleanup, Vec<Live>), Stop> {
        let mut cleanup =
            self.call_with_needs(revision, ("finalize", Program::finalize), |cleanup| &mut cleanup.output).await?;
        let mut observed = self.observed();
        loop {
            let is_named = |live: &Live| cleanup.remove.iter().any(|key| live.key() == Some(key));
            let can_go = |live: &Live| {
                !is_orphaned
                    && !self.crossing.protects(&live.address())
                    && self
                        .seen_at(&live.address())
                        .is_some_and(|real| real.is_child_of(&self.parent, self.settings.parent_kind))
            };
            if observed.live.extract_if(.., |live| is_named(live) && !can_go(live)).count() == 0 {
                observed.live.retain(|live| is_named(live) && !live.object.deleting);
                return Ok((cleanup, observed.live));
            }
            cleanup = self.call(revision, "finalize", Program::finalize, observed.clone()).await?;
            if !cleanup.output.needs.is_empty() {
                return Err(refused("finalize", "it asks for more once it has begun to remove children").into());
            }
        }
    }

    /// The API server refuses to create anything in such a namespace. An Event is what every plugin may create.
    async fn is_terminating(&mut self, namespace: &str) -> bool {
        let probe = json!({
            "metadata": { "name": "operon-probe", "namespace": namespace },
            "involvedObject": { "namespace": namespace },
        });
        let probe = DryRun::Create { kind: &Kind::EVENT, body: &probe };
        !namespace.is_empty() && self.effects.dry_run(probe).await.is_err_and(|error| error.is_namespace_terminating())
    }

    /// Deletes the children that the garbage collector doesn't: those that were kept for the hook, and far ones. In
    /// doubt, only a far one that holds no data goes, since a binding that is left behind is a risk of its own.
    async fn delete_unowned(&mut self, has_hook: bool, record: &Record) -> Result<(), Stop> {
        if record.orphaned && !record.in_doubt {
            return Ok(());
        }
        let has_far = self.parent.annotation(names::FAR_CHILDREN).is_some();
        if (has_hook && !self.effects.has_all_children()) || (has_far && !self.effects.sees_every_kind()) {
            return Err(End::Interrupted.into());
        }
        let (kind, mut kept) = (self.settings.parent_kind, Vec::new());
        for live in self.live() {
            let child = &live.object;
            if !Keep::of(child).goes_with_release() || !child.is_child_of(&self.parent, kind) || child.deleting {
                continue;
            }
            if record.in_doubt
                && (far::is_near(&self.parent.name, kind, &child.name) || holds_data(&live, self.settings.manager))
            {
                kept.push(live.address().to_string());
            } else {
                self.delete(&live, "Deleted", "its parent is being deleted").await?;
            }
        }
        if !kept.is_empty() {
            let kept = examples(kept.iter().cloned(), kept.len());
            let message =
                format!("It was deleted while no host ran, perhaps with --cascade=orphan, so these are kept: {kept}");
            self.warn("ChildrenKept", &message);
        }
        Ok(())
    }
}

fn skipped(why: String) -> Verdict {
    Verdict { health: Health::Ready, reason: SKIPPED.into(), message: format!("The finalize hook is skipped: {why}") }
}
