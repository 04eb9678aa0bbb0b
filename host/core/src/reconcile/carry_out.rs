//! Sends a plan's writes.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use super::{
    Effects, LoadedRevision, Reconcile, Stop,
    contests::Occasion,
    plan::{self, Action, Plan, PlannedChild, Situation, Write},
    refusals::failure,
    restore::{self, RESTORE_TIME},
    status::Obstacles,
};
use crate::{
    guest::{
        delegation,
        output::{Child, Output},
        program::Program,
    },
    k8s::{
        allocated, fields,
        kind::{Address, Kind},
        leftovers::Leftovers,
        object::{Live, Object},
        part::Part,
        rejection::{ApiResult, Meaning},
        request::{Propagation, Request},
    },
    problem::{Problem, Reason},
    revision::id::RevisionId,
    units::Span,
};

type Receipts = BTreeMap<String, String>;

impl<'a, E: Effects> Reconcile<'a, E> {
    pub(super) async fn carry_out(
        &mut self,
        revision: &Arc<LoadedRevision>,
        output: &Output,
        receipts: &mut Receipts,
    ) -> Result<Obstacles, Stop> {
        output.children.iter().for_each(|child| self.look_at(&child.address));
        receipts.extend(self.unreported.clone());
        receipts.retain(|key, _| output.has_key(key));
        self.list_far_children(output).await?;
        self.recall_way_back(&revision.id, output).await?;
        self.retry_jobs(output).await?;
        let (parent, live, known) = (self.parent.clone(), self.live(), receipts.clone());
        let put_back = self.crossing.put_back(&revision.id, output, &live);
        let sent = put_back.as_ref().unwrap_or(output);
        let spared = self.spare_claims(sent);
        let sent = spared.as_ref().unwrap_or(sent);
        let withheld = self.withhold_ttls(sent);
        let sent = withheld.as_ref().unwrap_or(sent);
        let (mut plan, mut unserved) = (plan::plan(sent, self.situation(&parent, &live, &known)), BTreeMap::new());
        for PlannedChild { child, action } in &mut plan.steps {
            if let Err(problem) =
                revision.rules.cluster.require(&child.address.kind, || format!("write {}", child.address))
            {
                unserved.insert(child.key.clone(), problem.clone());
                *action = Action::Blocked(problem);
            } else if self.has_run(child) {
                *action = Action::Unchanged;
            } else if let Action::Update(write, before) = action
                && self.has_other_content(child, before)
            {
                write.needs_new_object("spec");
            }
        }
        if let Some(waiting) = self.await_restore(&plan.steps) {
            return Ok(Obstacles { waiting: Some(waiting), is_restoring: true, ..Obstacles::default() });
        }
        self.keep_data(&revision.id, &mut plan);
        // What `finalize` returns is added to the children, and doesn't stand for them.
        self.dropped = plan.prune.iter().filter(|_| !self.is_leaving()).copied().cloned().collect();
        let set_aside = self.set_aside_refused(&revision.id, &mut plan).await?;
        if self.settings.keeps_order {
            let mut verdicts = Vec::new();
            if plan.hangs_on_verdicts() {
                let observed = self.judged_by(output);
                verdicts = self.call(revision, "assess", Program::assess, observed).await?.children;
            }
            plan.order(&verdicts);
        }
        self.effects.hurry(plan.steps.iter().any(PlannedChild::is_repair));
        let is_returning = self.crossing.returning_to(&revision.id).is_some();
        let obstacles =
            self.send(sent, &plan.steps, Obstacles { unserved, ..Obstacles::default() }, is_returning).await;
        self.effects.hurry(false);
        receipts.extend(self.unreported.clone().into_iter().filter(|(key, _)| output.has_key(key)));
        let obstacles = obstacles?;
        self.note_runs(output);
        Ok(Obstacles { failure: set_aside.or(obstacles.failure), ..obstacles })
    }

    /// Takes out of the prune what the passage protects.
    fn keep_data(&mut self, revision: &RevisionId, plan: &mut Plan) {
        let crossing = &mut self.crossing;
        if crossing.guarded.is_empty() && crossing.kept.is_empty() {
            return;
        }
        for live in plan.prune.extract_if(.., |live| crossing.protects(&live.address())).collect::<Vec<_>>() {
            crossing.keep(&live.address(), format!("revision {revision} doesn't render it"));
        }
        // One that is rendered again is guarded like any other. It is kept anew if it is still refused.
        for step in plan.steps.iter().filter(|step| step.change().is_none()) {
            let address = step.child.address.to_string();
            crossing.guarded.extend(crossing.kept.remove_entry(&address).map(|(address, _)| address));
        }
    }

    /// Children change together or not at all: a Service with a new selector is an outage if its Deployment is
    /// refused the same. So a failure stops every further change, but for those that may mend it. Repairs go on. On the
    /// way back to a revision, as much is put back as can be.
    async fn send(
        &mut self,
        output: &Output,
        steps: &[PlannedChild<'_>],
        mut obstacles: Obstacles,
        is_returning: bool,
    ) -> Result<Obstacles, Stop> {
        let (mut missing, mut has_mended) = (Vec::new(), false);
        self.is_unadmitted = false;
        if !is_returning && let Err(stop) = self.vet(steps).await {
            obstacles.add(failure(stop)?);
        }
        self.waiting = output.pending.keys().cloned().collect();
        for step in steps {
            let (child, stopped) = (step.child, step.change().filter(|_| obstacles.failure.is_some() && !is_returning));
            let may_go = stopped.is_none_or(|(_, before)| {
                self.is_unadmitted && Part::of(&child.address.kind).may_mend(before.is_none())
            });
            let is_served = !obstacles.unserved.contains_key(&child.key);
            if may_go && is_served && !missing.iter().any(|other| rests_on(child, other)) {
                let Some(obstacle) = self.take(step).await.or_else(|stop| failure(stop).map(Some))? else {
                    has_mended |= stopped.is_some();
                    continue;
                };
                obstacles.add(obstacle);
            }
            missing.push(child.address.clone());
            self.waiting.push(child.key.clone());
        }
        if has_mended {
            return Err(Stop::LookAgain);
        }
        obstacles.is_written = obstacles.is_empty();
        output.first_pending().into_iter().for_each(|problem| obstacles.add(problem));
        Ok(obstacles)
    }

    /// A restore passes over what exists, so a child made now would lose the backed-up one its count and its selector.
    fn await_restore(&mut self, steps: &[PlannedChild]) -> Option<Problem> {
        let missing = steps.iter().find(|step| matches!(&step.action, Action::Create(write) if !write.is_repair))?;
        let restored =
            self.parent.has_finalizer().then(|| restore::restored_at(&self.parent, self.settings.manager))??;
        let left = RESTORE_TIME
            .checked_sub(self.effects.now().duration_since(restored).unsigned_abs())
            .filter(|_| !self.is_leaving())?;
        self.history.again_in(left);
        let message = format!(
            "It seems to come from a backup, so {} has {} to follow it before a new one is made",
            missing.child.address,
            Span(RESTORE_TIME)
        );
        Some(Problem::new(Reason::ChildPending, message))
    }

    pub(super) fn situation<'s>(
        &mut self,
        parent: &'s Object,
        live: &'s [Live],
        receipts: &'s Receipts,
    ) -> Situation<'s>
    where
        'a: 's,
    {
        let (parent_kind, manager) = (self.settings.parent_kind, self.settings.manager);
        Situation {
            parent,
            parent_kind,
            live,
            receipts,
            manager,
            can_block_deletion: self.effects.can_block_deletion(),
        }
    }

    /// Finds what would stop a change after an earlier one has been made. The first needs no trial. A new parent's
    /// children are only looked for, which is far cheaper than a dry run.
    async fn vet(&mut self, steps: &[PlannedChild<'_>]) -> Result<(), Stop> {
        if let Some(conflict) = steps.iter().find_map(|step| match &step.action {
            Action::Blocked(problem) if problem.reason == Reason::ChildConflict => Some(problem),
            _ => None,
        }) {
            return Err(conflict.clone().into());
        }
        let changes: Vec<_> = steps.iter().filter_map(|step| Some((step, step.change()?))).collect();
        let (is_running, live) = (changes.iter().any(|(_, (_, before))| before.is_some()), self.live());
        for (at, (step, (write, before))) in changes.iter().copied().enumerate().skip(1) {
            if !is_running {
                if self.read_child(&step.child.address).await?.is_some() {
                    return Err(Stop::LookAgain);
                }
                continue;
            }
            // An earlier step may give up a node port that this one asks for.
            let gives_up = |holder: &Live| {
                changes[..at].iter().any(|(earlier, (sent, _))| {
                    holder.is_at(&earlier.child.address) && !allocated::collide(&write.body, &sent.body)
                })
            };
            let mut write = Cow::Borrowed(write);
            if let Some(holder) = step.takes_from(&live).filter(|holder| gives_up(holder)) {
                allocated::release(&mut write.to_mut().body, &holder.object.value());
            }
            self.try_out(step.child, &write, before).await?;
        }
        Ok(())
    }

    /// Returns what the child has to wait for, if it isn't written for that.
    pub(super) async fn take(
        &mut self,
        PlannedChild { child, action }: &PlannedChild<'_>,
    ) -> Result<Option<Problem>, Stop> {
        let (write, before) = match action {
            Action::Unchanged => return Ok(None),
            Action::Blocked(obstacle) => return Ok(Some(obstacle.clone())),
            Action::Create(write) => (write, None),
            Action::Update(write, before) => (write, Some(*before)),
        };
        let occasion = match self.occasion_for(child, write) {
            Ok(occasion) => occasion,
            Err(contest) => return Ok(Some(contest)),
        };
        self.confirm_parent().await?;
        let stored = match self.apply(child, write, before).await {
            Ok(stored) => stored,
            Err(error) => return self.overcome(child, write, before, error).await.map(Some),
        };
        self.learn(&child.address, Some(stored.clone()));
        self.unreported.insert(child.key.clone(), plan::receipt(child, write, &stored, self.settings.manager));
        if before.is_none_or(|before| before.resource_version != stored.resource_version) {
            self.count_write(child, occasion, before, &stored);
        }
        if let (Some(before), Some(revision)) = (before, self.serving.loaded()) {
            self.crossing.note_write(&revision.id, child, before, &stored);
        }
        Ok(None)
    }

    async fn apply(&mut self, child: &Child, write: &Write, before: Option<&Object>) -> ApiResult<Arc<Object>> {
        write.check_effect()?;
        let (kind, manager) = (&child.address.kind, self.settings.manager);
        let change_of_owners = |live: &Object| {
            if live.controller.is_none() && fields::applied_by(live, manager).is_null() {
                return Some(restore::rejoin(live, kind, manager));
            }
            let leftovers = Leftovers { live, body: &write.body, manager, leave: &child.leave };
            leftovers.outdated().map(|set| leftovers.claim(&set))
        };
        let Some((seen, patch)) = before.zip(before.and_then(change_of_owners)) else {
            return self.effects.write(Request::Apply { kind, body: &write.body }).await;
        };
        let patched = self.effects.write(Request::Patch { kind, seen, patch: &patch }).await?;
        self.learn(&child.address, Some(patched.clone()));
        let mut body = write.body.clone();
        body["metadata"]["resourceVersion"] = patched.resource_version.as_str().into();
        self.effects.write(Request::Apply { kind, body: &body }).await
    }

    fn count_write(&mut self, child: &Child, occasion: Occasion, before: Option<&Object>, stored: &Object) {
        let address = &child.address;
        self.wrote_children = true;
        let overridden =
            before.map(|before| fields::overridden(before, stored, self.settings.manager)).unwrap_or_default();
        let rival = overridden.first().map(|(manager, field)| format!("{manager} changed {field}"));
        match (before, &rival) {
            (None, _) => self.tell("Created", &format!("Created {address}")),
            (_, Some(rival)) => self.tell("Repaired", &format!("Repaired {address}: {rival}")),
            _ => self.tell("Updated", &format!("Updated {address}")),
        }
        self.history.contests.count(&child.key, occasion, rival, &self.settings.backoff);
    }

    pub(super) async fn delete(&mut self, live: &Live, reason: &str, why: &str) -> Result<(), Stop> {
        self.delete_with(Propagation::Background, live, reason, why).await
    }

    pub(super) async fn delete_with(
        &mut self,
        how: Propagation,
        live: &Live,
        reason: &str,
        why: &str,
    ) -> Result<(), Stop> {
        self.confirm_parent().await?;
        let address = live.address();
        match self.effects.delete(live, how).await {
            Ok(()) => {
                self.learn(&address, None);
                self.tell(reason, &format!("Deleted {address}: {why}"));
                Ok(())
            }
            Err(error) if error.meaning() == Meaning::Stale => Err(self.look_again(&address).await),
            Err(error) => Err(self.stop(&error, error.problem(&format!("delete {address}")))),
        }
    }
}

/// Whether the child would be written into, or bound to, whatever has the other's name. That may be someone else's.
fn rests_on(child: &Child, other: &Address) -> bool {
    (other.kind.is(&Kind::NAMESPACE) && other.name.name == child.address.name.namespace)
        || delegation::bound_role(child).is_some_and(|role| role.is(other))
}
