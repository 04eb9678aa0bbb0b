//! Sends a plan's writes, and turns each refusal into the right next step.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use operon_core::{
    backoff::Repairs,
    fields, json,
    object::Object,
    output::{Child, Output},
    plan::{self, Action, Live, Situation, Step, Write},
    problem::{Problem, Reason},
    rejection::Meaning,
};

use super::{
    memo::Contest,
    pass::{Halt, Pass},
};
use crate::api;

/// How often to try `blockOwnerDeletion` again while the API server doesn't know the parent's kind.
const OWNER_KIND_POLL: Duration = Duration::from_secs(5);

type Receipts = BTreeMap<String, String>;

/// What stands between the children and the output.
#[derive(Default)]
pub struct Carried {
    /// The first child that couldn't be written.
    pub failure: Option<Problem>,
    /// The first child that has to wait.
    pub waiting: Option<Problem>,
    /// The first repair that is being held back.
    pub drift: Option<Problem>,
}

impl Carried {
    fn is_complete(&self) -> bool {
        self.failure.is_none() && self.waiting.is_none() && self.drift.is_none()
    }
}

impl Pass<'_> {
    /// Children change together or not at all: a Service with a new selector is an outage if its Deployment is
    /// refused the same. So a failure stops every further change. Repairs go on, and nothing is pruned.
    pub async fn carry_out(&mut self, output: &Output, receipts: &mut Receipts) -> Result<Carried, Halt> {
        self.look_at(output);
        let (fleet, parent, live) = (self.fleet, self.parent.clone(), self.live());
        receipts
            .retain(|key, _| output.children.iter().any(|child| child.key == *key) || output.pending.contains_key(key));
        receipts.extend(self.unreported.clone());
        let known = receipts.clone();
        let unknown_until = fleet.owner_kind_unknown.lock().filter(|until| *until > Instant::now());
        unknown_until.into_iter().for_each(|until| self.memo.again_by(until));
        let situation = Situation {
            parent: &parent,
            parent_kind: &fleet.parents.kind,
            live: &live,
            receipts: &known,
            manager: fleet.api.manager(),
            can_block_deletion: unknown_until.is_none(),
        };
        let plan = plan::plan(output, situation);

        let mut carried = Carried::default();
        match self.vet(&plan.steps).await {
            Err(Halt::Failed(problem)) => carried.failure = Some(problem),
            other => other?,
        }
        let mut missing_namespaces = Vec::new();
        for step in &plan.steps {
            let is_stopped = carried.failure.is_some() && change_in(step).is_some();
            if is_stopped || missing_namespaces.contains(&&step.child.address.name.namespace) {
                continue;
            }
            let problem = match self.take(step).await {
                Ok(()) => continue,
                Err(Halt::Failed(problem)) => problem,
                Err(halt) => return Err(halt),
            };
            if output.namespace(&step.child.address.name.name) == Some(step.child) {
                missing_namespaces.push(&step.child.address.name.name);
            }
            match problem.reason {
                Reason::FieldContested => &mut carried.drift,
                Reason::ChildTerminating => &mut carried.waiting,
                _ => &mut carried.failure,
            }
            .get_or_insert(problem);
        }
        receipts.extend(self.unreported.clone());
        if carried.is_complete() {
            for unwanted in plan.prune {
                match self.delete(unwanted, "Pruned", "it left the plugin's output").await {
                    Err(Halt::Failed(problem)) => drop(carried.failure.get_or_insert(problem)),
                    other => other?,
                }
            }
        }
        if let Some((key, why)) = output.pending.first_key_value() {
            carried.waiting.get_or_insert(Problem::new(Reason::ChildPending, self.scrubbed(format!("{key}: {why}"))));
        }
        Ok(carried)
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
        let changes: Vec<_> = steps.iter().filter_map(|step| Some((step.child, change_in(step)?))).collect();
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

    async fn take(&mut self, Step { child, action }: &Step<'_>) -> Result<(), Halt> {
        let (write, before) = match action {
            Action::Unchanged => return Ok(()),
            Action::Blocked(problem) => return Err(problem.clone().into()),
            Action::Create(write) => (write, None),
            Action::Update(write, before) => (write, Some(*before)),
        };
        self.hold_back(child)?;
        self.confirm_parent().await?;
        let (fleet, address) = (self.fleet, &child.address);
        let stored = match self.write_child(address, fleet.api.apply(&address.kind, &write.body)).await {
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
        let Some(contest) = self.memo.contests.get(&child.key) else { return Ok(()) };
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
        let earlier = self.memo.contests.get(&child.key).map(|contest| contest.repairs);
        let repairs = Repairs::count(earlier, Instant::now(), &fleet.host.options.backoff);
        self.memo.contests.insert(child.key.clone(), Contest { repairs, rival });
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

    async fn delete(&mut self, live: &Live, reason: &str, why: &str) -> Result<(), Halt> {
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

/// The write of a step that asks for something new, and the object that it changes.
fn change_in<'a>(step: &'a Step) -> Option<(&'a Write, Option<&'a Object>)> {
    match &step.action {
        Action::Create(write) if !write.is_repair => Some((write, None)),
        Action::Update(write, before) if !write.is_repair => Some((write, Some(before))),
        _ => None,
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
