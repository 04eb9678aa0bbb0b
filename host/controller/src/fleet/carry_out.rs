//! Sends a plan's writes, and turns each refusal into the right next step.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use operon_core::{
    backoff::Repairs,
    fields, handover, json,
    object::Object,
    output::{Child, Output},
    plan::{self, Action, Live, Situation, Step, Write},
    problem::{Problem, Reason},
    program::Program,
    rejection::Meaning,
    status::Obstacles,
    units::Span,
};

use super::{
    Serving,
    memo::Contest,
    pass::{Halt, Pass},
};
use crate::api;

/// How often to try `blockOwnerDeletion` again while the API server doesn't know the parent's kind.
const OWNER_KIND_POLL: Duration = Duration::from_secs(5);

/// How long a restored parent waits for its children.
const RESTORE_TIME: Duration = Duration::from_secs(300);

type Receipts = BTreeMap<String, String>;

impl<'a> Pass<'a> {
    /// Children change together or not at all: a Service with a new selector is an outage if its Deployment is
    /// refused the same. So a failure stops every further change. Repairs go on, and nothing is pruned.
    pub async fn carry_out(
        &mut self,
        serving: &Arc<Serving>,
        output: &Output,
        receipts: &mut Receipts,
    ) -> Result<Obstacles, Halt> {
        output.children.iter().for_each(|child| self.look_at(&child.address));
        receipts.extend(self.unreported.clone());
        receipts.retain(|key, _| output.has_key(key));
        let (parent, live, known) = (self.parent.clone(), self.live(), receipts.clone());
        let mut plan = plan::plan(output, self.situation(&parent, &live, &known));
        let mut obstacles = Obstacles::default();
        if let Some(waiting) = self.await_restore(&plan.steps) {
            return Ok(Obstacles { waiting: Some(waiting), is_restoring: true, ..obstacles });
        }
        let mut verdicts = Vec::new();
        if plan.hangs_on_verdicts() {
            verdicts = self.call(serving, "assess", Program::assess, self.observed().judged_by(output)).await?.children;
        }
        plan.order(&verdicts);
        self.claim = plan.steps.iter().any(Step::is_repair).then(|| self.fleet.precedence.claim());
        match self.vet(&plan.steps).await {
            Err(Halt::Failed(problem)) => obstacles.add(problem),
            other => other?,
        }
        let mut missing_namespaces = Vec::new();
        for step in &plan.steps {
            let is_stopped = obstacles.failure.is_some() && step.change().is_some();
            if is_stopped || missing_namespaces.contains(&&step.child.address.name.namespace) {
                continue;
            }
            match self.take(step).await {
                Ok(()) => continue,
                Err(Halt::Failed(problem)) => obstacles.add(problem),
                Err(halt) => return Err(halt),
            }
            if output.namespace(&step.child.address.name.name) == Some(step.child) {
                missing_namespaces.push(&step.child.address.name.name);
            }
        }
        receipts.extend(self.unreported.clone().into_iter().filter(|(key, _)| output.has_key(key)));
        // What `finalize` returns is added to the children, and doesn't stand for them.
        if obstacles.is_empty() && !parent.deleting {
            for unwanted in plan.prune {
                match self.delete(unwanted, "Pruned", "it left the plugin's output").await {
                    Err(Halt::Failed(problem)) => obstacles.add(problem),
                    other => other?,
                }
            }
        }
        output.first_pending().into_iter().for_each(|problem| obstacles.add(problem));
        Ok(obstacles)
    }

    /// A restore passes over what exists, so a child made now would lose the backed-up one its count and its selector.
    fn await_restore(&mut self, steps: &[Step]) -> Option<Problem> {
        let missing = steps.iter().find(|step| matches!(&step.action, Action::Create(write) if !write.is_repair))?;
        let restored: jiff::Timestamp = handover::restored_at(&self.parent, self.fleet.api.manager())?.parse().ok()?;
        let left = RESTORE_TIME
            .checked_sub(jiff::Timestamp::now().duration_since(restored).unsigned_abs())
            .filter(|_| !self.parent.deleting)?;
        self.memo.again_by(Instant::now() + left);
        let message = format!(
            "It seems to come from a backup, so {} has {} to follow it before a new one is made",
            missing.child.address,
            Span(RESTORE_TIME)
        );
        Some(Problem::new(Reason::ChildPending, message))
    }

    pub fn situation<'s>(&mut self, parent: &'s Object, live: &'s [Live], receipts: &'s Receipts) -> Situation<'s>
    where
        'a: 's,
    {
        let fleet = self.fleet;
        let unknown_until = fleet.owner_kind_unknown.lock().filter(|until| *until > Instant::now());
        unknown_until.into_iter().for_each(|until| self.memo.again_by(until));
        let (parent_kind, manager) = (&fleet.parents.kind, fleet.api.manager());
        Situation { parent, parent_kind, live, receipts, manager, can_block_deletion: unknown_until.is_none() }
    }

    /// Finds what would stop a change after an earlier one has been made. The first needs no trial. A new parent's
    /// children are only looked for, which is far cheaper than a dry run.
    async fn vet(&mut self, steps: &[Step<'_>]) -> Result<(), Halt> {
        if let Some(conflict) = steps.iter().find_map(|step| match &step.action {
            Action::Blocked(problem) if problem.reason == Reason::ChildConflict => Some(problem),
            _ => None,
        }) {
            return Err(conflict.clone().into());
        }
        let changes: Vec<_> = steps.iter().filter_map(|step| Some((step.child, step.change()?))).collect();
        let is_running = changes.iter().any(|(_, (_, before))| before.is_some());
        for (child, (write, before)) in changes.into_iter().skip(1) {
            let (api, address) = (&self.fleet.api, &child.address);
            if !is_running {
                let found = api.get(&address.kind, &address.name).await;
                if let Some(found) =
                    found.map_err(|error| self.halt(&error, error.problem(&format!("read {address}"))))?
                {
                    self.learn(address, Some(found.into()));
                    return Err(Halt::LookAgain);
                }
                continue;
            }
            match api.try_apply(&address.kind, &write.body).await {
                Err(error) if error.is_not_found() || (child.recreate && error.meaning() == Meaning::Immutable) => {}
                Err(error) => return Err(self.refused(child, write, before, error).await),
                Ok(_) => {}
            }
        }
        Ok(())
    }

    pub async fn take(&mut self, Step { child, action }: &Step<'_>) -> Result<(), Halt> {
        let (write, before) = match action {
            Action::Unchanged => return Ok(()),
            Action::Blocked(problem) => return Err(problem.clone().into()),
            Action::Create(write) => (write, None),
            Action::Update(write, before) => (write, Some(*before)),
        };
        self.hold_back(child)?;
        self.confirm_parent().await?;
        let (fleet, address) = (self.fleet, &child.address);
        let apply = async {
            let is_restored =
                |live: &&Object| live.controller.is_none() && fields::applied_by(live, fleet.api.manager()).is_null();
            let Some(restored) = before.filter(is_restored) else {
                return fleet.api.apply(&address.kind, &write.body).await;
            };
            let (patch, mut body) =
                (handover::rejoin(restored, &address.kind, fleet.api.manager()), write.body.clone());
            body["metadata"]["resourceVersion"] =
                fleet.api.amend(&address.kind, restored, patch).await?.resource_version.into();
            fleet.api.apply(&address.kind, &body).await
        };
        let stored = match self.write_child(address, apply).await {
            Ok(stored) => stored,
            Err(error) => return Err(self.refused(child, write, before, error).await),
        };
        self.unreported.insert(child.key.clone(), plan::receipt(child, write, &stored, fleet.api.manager()));
        if before.is_none_or(|before| before.resource_version != stored.resource_version) {
            self.count_write(child, before, &stored);
        }
        Ok(())
    }

    /// Fails if this child has been written so often that the next write must wait.
    fn hold_back(&mut self, child: &Child) -> Result<(), Halt> {
        let backoff = &self.fleet.host.options.backoff;
        // Labels and annotations don't raise the generation, and a plugin may render from them.
        let metadata = self.parent.part("metadata");
        let marks = super::pass::digest(format!("{} {}", metadata["labels"], metadata["annotations"]));
        if std::mem::replace(&mut self.memo.marks, marks) != marks {
            self.memo.contests.clear();
        }
        let Some(contest) = self.memo.contest(&child.key) else { return Ok(()) };
        let (next, problem) = (contest.repairs.next(backoff), contested(child, contest));
        if next <= Instant::now() {
            return Ok(());
        }
        self.memo.again_by(next);
        Err(problem.into())
    }

    fn count_write(&mut self, child: &Child, before: Option<&Object>, stored: &Object) {
        let (fleet, address) = (self.fleet, &child.address);
        self.wrote_children = true;
        let overridden =
            before.map(|before| fields::overridden(before, stored, fleet.api.manager())).unwrap_or_default();
        let rival = overridden.first().map(|(manager, field)| format!("{manager} changed {field}"));
        let (reason, message) = match (before, &rival) {
            (None, _) => ("Created", format!("Created {address}")),
            (_, Some(rival)) => ("Repaired", format!("Repaired {address}: {rival}")),
            _ => ("Updated", format!("Updated {address}")),
        };
        fleet.events.normal(&fleet.parents.kind, &self.parent, reason, &message);
        let earlier = self.memo.contest(&child.key).map(|contest| contest.repairs);
        let repairs = Repairs::count(earlier, Instant::now(), &fleet.host.options.backoff);
        self.memo.record(Contest { key: child.key.clone(), repairs, rival });
    }

    async fn refused(&mut self, child: &Child, write: &Write, before: Option<&Object>, error: api::Error) -> Halt {
        let address = &child.address;
        let problem = match (error.meaning(), before) {
            (Meaning::Stale, _) => return self.look_again(address).await,
            (Meaning::OwnerKindUnknown, _) => {
                *self.fleet.owner_kind_unknown.lock() = Some(Instant::now() + OWNER_KIND_POLL);
                return Halt::LookAgain;
            }
            (Meaning::Immutable, Some(before)) if child.recreate => return self.recreate(child, write, before).await,
            (Meaning::Immutable, _) => Problem::new(
                Reason::ImmutableField,
                format!("{address} can't be changed in place, and the plugin doesn't allow recreating it: {error}"),
            ),
            (Meaning::Invalid, _) => Problem::new(
                Reason::ChildRejected,
                format!("{address} was rejected: {error}{}", self.rivals(before, &error)),
            ),
            _ => error.problem(&format!("write {address}")),
        };
        self.halt(&error, problem)
    }

    /// An apply is merged with what others have set, so the fault may be theirs.
    fn rivals(&self, before: Option<&Object>, error: &api::Error) -> String {
        let (Some(before), api::Error::Rejected(rejection)) = (before, error) else { return String::new() };
        let named = rejection.details.causes.iter().find_map(|cause| {
            let field = cause.field.split('[').next()?;
            let managers = Vec::from_iter(fields::others_under(before, self.fleet.api.manager(), field));
            (!managers.is_empty()).then(|| format!(". {field} was also changed by {}", managers.join(", ")))
        });
        named.unwrap_or_default()
    }

    /// Deletes the child only once a dry run shows that its replacement would be accepted.
    async fn recreate(&mut self, child: &Child, write: &Write, before: &Object) -> Halt {
        let (address, mut replacement) = (&child.address, write.body.clone());
        for field in ["uid", "resourceVersion"] {
            json::remove(&mut replacement, &["metadata".into(), field.into()]);
        }
        match self.fleet.api.try_create(&address.kind, &replacement).await {
            // The name is checked last, so "already exists" means that all else passed.
            Err(api::Error::Rejected(rejection)) if rejection.reason == "AlreadyExists" => {}
            Ok(_) => {}
            Err(error) => {
                let problem = Problem::new(
                    Reason::ImmutableField,
                    format!("{address} needs recreating, but its replacement is refused: {error}"),
                );
                return self.halt(&error, problem);
            }
        }
        let old = Live { kind: address.kind.clone(), object: before.clone().into() };
        match self.delete(&old, "Recreating", "a field that can't change has to").await {
            Ok(()) => self.look_again(address).await,
            Err(halt) => halt,
        }
    }

    pub async fn delete(&mut self, live: &Live, reason: &str, why: &str) -> Result<(), Halt> {
        self.confirm_parent().await?;
        let (fleet, address) = (self.fleet, live.address());
        match fleet.api.delete(&live.kind, &live.object).await {
            Ok(()) => {
                self.learn(&address, None);
                fleet.events.normal(&fleet.parents.kind, &self.parent, reason, &format!("Deleted {address}: {why}"));
                Ok(())
            }
            Err(error) if error.meaning() == Meaning::Stale => Err(self.look_again(&address).await),
            Err(error) => Err(self.halt(&error, error.problem(&format!("delete {address}")))),
        }
    }
}

fn contested(child: &Child, contest: &Contest) -> Problem {
    let cause = contest
        .rival
        .as_deref()
        .unwrap_or("something removes it or its fields, or the plugin renders it differently each time");
    Problem::new(
        Reason::FieldContested,
        format!("{} keeps changing, so its repairs have slowed down: {cause}", child.address),
    )
}
