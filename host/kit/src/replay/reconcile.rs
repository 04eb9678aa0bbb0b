//! The host's loop, with each write made in memory.

use operon_core::{
    contract::Health,
    json::text,
    keep::Keep,
    needs::Query,
    object::Object,
    observed::Observed,
    output::Output,
    plan::{self, Action, Live, Situation},
    problem::{Problem, Reason},
    program::{Cleanup, Scene, Transcript},
    status::{Assessment, Obstacles, Record, Report, add_way_out},
};
use serde_json::Value;

use super::{Outcome, Replay, is_of};
use crate::{builtin, case::Act};

pub(super) const NOW: &str = "2000-01-01T00:00:00Z";
/// Each round of writes lets at least one more child past its wait, so this is also the longest chain.
const ROUNDS: usize = 64;

impl Replay {
    /// Reconciles until nothing more is written.
    pub(super) fn settle(&mut self, outcome: &mut Outcome) {
        let restless = || Problem::new(Reason::FieldContested, "the plugin renders its children differently each time");
        for _ in 0..ROUNDS {
            match self.reconcile(outcome) {
                Ok(true) => {}
                Ok(false) => return,
                Err(problem) => {
                    outcome.verdict = Some(problem.clone().into());
                    return outcome.error = Some(problem);
                }
            }
        }
        outcome.error = Some(restless());
    }

    /// Returns whether it wrote a child.
    fn reconcile(&mut self, outcome: &mut Outcome) -> Result<bool, Problem> {
        if outcome.deleted {
            return Ok(false);
        }
        let (parent, subject) = (self.parent()?, self.subject.clone());
        let (status, program) = (parent.part("status"), &subject.program);
        let mut record = Record::of(&status);
        let (obstacles, wrote, assessment);
        if !parent.deleting {
            let observed;
            (observed, outcome.output) = self.render(&parent, &mut outcome.transcript)?;
            (obstacles, wrote) = self.carry_out(&parent, &observed, &mut record, outcome)?;
            assessment = self.assess(&parent, observed, outcome)?;
        } else if program.description.finalizes {
            let observed = self.observe(&parent, &mut outcome.transcript)?;
            let scene = Scene { parent: &parent, observed: &observed, rules: &self.rules };
            Cleanup { output: outcome.output, assessment } = program.finalize(scene, &mut outcome.transcript)?;
            if assessment.verdict.health == Health::Ready {
                return Ok(self.release(outcome));
            }
            (obstacles, wrote) = self.carry_out(&parent, &observed, &mut record, outcome)?;
        } else {
            return Ok(self.release(outcome));
        }

        if let Some(fault) = subject.admission.status_faults(&Value::Object(assessment.fields.clone())).pop() {
            return Err(Problem::new(
                Reason::InvalidOutput,
                format!("the status from assess doesn't fit the CRD: {fault}"),
            ));
        }
        let assessment = Ok(assessment);
        let (mut verdict, failure) = obstacles.weigh(&assessment);
        if parent.deleting {
            add_way_out(&mut verdict);
        }
        let report = Report { verdict: verdict.clone(), assessment: assessment.ok(), drift: None, record };
        (outcome.verdict, outcome.status) =
            (Some(verdict), report.merge(&status, parent.generation, NOW).unwrap_or(status));
        self.parent.iter_mut().for_each(|parent| parent["status"] = outcome.status.clone());
        failure.map_or(Ok(wrote), Err)
    }

    pub(super) fn observe(&self, parent: &Object, transcript: &mut Transcript) -> Result<Observed, Problem> {
        let lookup = |query: &Query| {
            let placed = self.related.iter().filter(|object| is_of(object, &query.kind)).filter_map(|object| {
                let mut object = object.clone();
                if query.kind.namespaced && text(&object["metadata"]["namespace"]).is_empty() {
                    object["metadata"]["namespace"] = parent.name.namespace.as_str().into();
                }
                Object::parse(&query.kind, &object.to_string()).ok()
            });
            Ok(placed
                .filter(|object| query.matches(object))
                .map(|object| Live { kind: query.kind.clone(), object: object.into() })
                .collect())
        };
        let mut observed =
            self.subject.program.observe((parent, &self.store.live()), &self.rules, &lookup, transcript)?;
        for (name, value) in &mut observed.secrets {
            self.secrets.get(name).into_iter().for_each(|given| value.clone_from(given));
        }
        Ok(observed)
    }

    pub(super) fn render(&self, parent: &Object, transcript: &mut Transcript) -> Result<(Observed, Output), Problem> {
        let observed = self.observe(parent, transcript)?;
        let output =
            self.subject.program.render(Scene { parent, observed: &observed, rules: &self.rules }, transcript)?;
        Ok((observed, output))
    }

    fn assess(&self, parent: &Object, observed: Observed, outcome: &mut Outcome) -> Result<Assessment, Problem> {
        let observed = Observed { live: self.store.live(), ..observed }.judged_by(&outcome.output);
        self.subject.program.assess(Scene { parent, observed: &observed, rules: &self.rules }, &mut outcome.transcript)
    }

    fn carry_out(
        &mut self,
        parent: &Object,
        observed: &Observed,
        record: &mut Record,
        outcome: &mut Outcome,
    ) -> Result<(Obstacles, bool), Problem> {
        let (output, subject, manager) = (outcome.output.clone(), self.subject.clone(), self.store.manager.clone());
        for child in output.children.iter().filter(|_| self.checks_kinds) {
            let faults = builtin::faults(&child.object);
            if !faults.is_empty() {
                let message = format!(
                    "child `{}`: the API server would reject {}: {}",
                    child.key,
                    child.address,
                    faults.join("; ")
                );
                return Err(Problem::new(Reason::ChildRejected, message));
            }
        }
        let (parent_kind, known) = (&subject.program.description.crd.kind, record.receipts.clone());
        let situation = Situation {
            parent,
            parent_kind,
            live: &observed.live,
            receipts: &known,
            manager: &manager,
            can_block_deletion: true,
        };
        let mut plan = plan::plan(&output, situation);
        // An object that the case gave whole comes with no receipt, where the real one has one.
        let mut settled = Vec::new();
        for step in &mut plan.steps {
            if let Action::Update(write, before) = &mut step.action
                && self.store.is_given_as(before, &step.child.address.kind, &write.body)
            {
                write.is_repair = true;
                settled.push(&step.child.key);
            }
        }
        let verdicts = if plan.hangs_on_verdicts() {
            self.assess(parent, observed.clone(), outcome)?.children
        } else {
            Vec::new()
        };
        plan.order(&verdicts);

        let (mut obstacles, mut wrote) = (Obstacles::default(), false);
        for plan::Step { child, action } in &plan.steps {
            let (act, write) = match action {
                Action::Unchanged => (Act::Unchanged, None),
                Action::Blocked(problem) => {
                    obstacles.add(problem.clone());
                    (Act::Wait, None)
                }
                Action::Create(write) => (Act::Create, Some((write, None))),
                Action::Update(write, before) if settled.contains(&&child.key) => {
                    (Act::Unchanged, Some((write, Some(*before))))
                }
                Action::Update(write, before) => (Act::Update, Some((write, Some(*before)))),
            };
            if let Some((write, before)) = write {
                let stored = self.store.apply(&child.address.kind, &write.body, before);
                let stored = stored.map_err(|why| Problem::new(Reason::ChildRejected, why))?;
                record.receipts.insert(child.key.clone(), plan::receipt(child, write, &stored, &manager));
                wrote |= act != Act::Unchanged;
            }
            outcome.note(Some(&child.key), act);
        }
        for live in observed.live.iter().filter(|live| !output.wants(live)) {
            let is_pruned = obstacles.is_empty()
                && !parent.deleting
                && plan.prune.iter().any(|unwanted| unwanted.is_at(&live.address()));
            if is_pruned {
                self.store.remove(live);
            }
            wrote |= is_pruned;
            outcome.note(live.key(), if is_pruned { Act::Delete } else { Act::Keep });
        }
        output.pending.keys().for_each(|key| outcome.note(Some(key), Act::Wait));
        output.first_pending().into_iter().for_each(|problem| obstacles.add(problem));
        Ok((obstacles, wrote))
    }

    /// Lets the parent go, with all but its kept children. Nothing is written after that.
    fn release(&mut self, outcome: &mut Outcome) -> bool {
        for live in self.store.live() {
            let is_kept = Keep::of(&live.object).after_parent;
            outcome.note(live.key(), if is_kept { Act::Keep } else { Act::Delete });
            if !is_kept {
                self.store.remove(&live);
            }
        }
        (self.parent, outcome.deleted, outcome.verdict, outcome.output) = (None, true, None, Output::default());
        false
    }
}

impl Outcome {
    fn note(&mut self, key: Option<&str>, act: Act) {
        let noted = self.actions.entry(key.unwrap_or_default().into()).or_insert(act);
        *noted = act.min(*noted);
    }
}
