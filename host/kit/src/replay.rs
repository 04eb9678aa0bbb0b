//! Runs a case's steps: the host's reconcile, against objects in memory.

mod first_render;
mod given;
mod parent;
mod subject;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
};

use given::Related;
use operon_core::{
    digest::Digest,
    fault::{self, Fault},
    guest::{
        contract::LogLine,
        hooks::User,
        output::{Child, Output},
        program::Program,
        redact::Redactor,
        rules::Rules,
        secrets::{self, Values},
    },
    json,
    k8s::{
        conditions::Verdict,
        facts,
        kind::{Kind, Name},
        names,
        object::{Live, Object},
    },
    problem::{Problem, Reason},
    reconcile::{End, LoadedRevision},
    simulation::{NOW, Simulation, Store, Trace},
    suggest,
};
use serde_json::{Value, json};

use crate::{
    admission::Admission,
    case::{Act, CaseStep},
    server::Authority,
};

/// The UID of a parent that no API server has stored.
pub const PARENT_UID: &str = "00000000-0000-4000-8000-000000000000";

/// A plugin under one config.
pub struct PluginUnderTest {
    pub program: Arc<Program>,
    pub admission: Admission,
    /// The kinds of the children that it has rendered in any case.
    pub rendered: RefCell<BTreeSet<Kind>>,
}

impl PluginUnderTest {
    pub fn new(program: Program) -> Self {
        Self {
            admission: Admission::new(&program.description.crd),
            program: program.into(),
            rendered: RefCell::default(),
        }
    }

    pub fn kind(&self) -> &Kind {
        &self.program.description.crd.kind
    }

    /// The kind of a case's parent, which for a plugin that attaches is that of its subjects.
    pub fn given_kind(&self) -> &Kind {
        self.program.description.given_kind()
    }

    pub fn under(&self, rules: &Rules) -> Arc<LoadedRevision> {
        Arc::new(LoadedRevision { id: "offline".into(), program: self.program.clone(), rules: rules.clone() })
    }
}

/// Where a step ended.
#[derive(Debug, Default)]
pub struct Outcome {
    pub output: Output,
    pub actions: BTreeMap<String, Act>,
    pub verdict: Option<Verdict>,
    /// As it is stored, and then in each other version.
    pub parent: Vec<Value>,
    /// What whoever wrote it is told.
    pub warnings: Vec<String>,
    pub status: Value,
    pub deleted: bool,
    pub error: Option<Problem>,
    /// The child behind that, if a create of it would be refused, and why.
    pub refused: Option<(Child, Vec<Fault>)>,
    pub logs: Vec<LogLine>,
    /// Whether the plugin has asked for objects of others.
    pub has_read: bool,
    pub redactor: Redactor,
}

pub struct Replay {
    plugin: Rc<PluginUnderTest>,
    rules: Rules,
    pub authority: Authority,
    /// `None` until a parent has been admitted.
    store: Option<Store>,
    /// The case's parent, if the plugin attaches to it. The store then has its attachment.
    subject: Option<Live>,
    related: Vec<Value>,
    secrets: Values,
    admits: Option<bool>,
    user: User,
    /// The `apiVersion` that the case has last written its parent in.
    writes_as: Option<String>,
    /// The digests of the CRDs that have served.
    served: Vec<Digest>,
}

impl Replay {
    pub fn new(plugin: Rc<PluginUnderTest>, first: &CaseStep) -> Self {
        let name = first.plugin_name.as_ref().unwrap_or(&plugin.program.description.name);
        let (grants, cluster) = (first.grants.clone().unwrap_or_default(), facts::ClusterFacts::unknown());
        let rules = Rules { grants, cluster, doubts_claims: true, ..Rules::new(name, names::DEFAULT_NAMESPACE) };
        Self {
            served: vec![plugin.program.description.crd.digest()],
            admits: None,
            user: User { name: "someone".into(), groups: vec!["system:authenticated".into()] },
            writes_as: None,
            plugin,
            rules,
            authority: Authority::default(),
            store: None,
            subject: None,
            related: Vec::new(),
            secrets: Values::new(),
        }
    }

    /// The step's `parent` must be an object by now, and its `config` is the caller's to act on. An error is the case's
    /// own mistake.
    pub fn step(&mut self, step: &CaseStep) -> Result<Outcome, Fault> {
        let mut outcome = Outcome::default();
        if let Some(cluster) = &step.cluster {
            let declared: Vec<_> = self.plugin.program.description.reach().kinds().map(facts::label).collect();
            if let Some(unknown) = cluster.lacks.iter().find(|kind| !declared.contains(kind)) {
                let hint = suggest::hint(unknown, declared.iter().map(String::as_str));
                return Err(Fault::new("cluster.lacks", format!("the plugin declares no {unknown}{hint}")));
            }
            self.rules.cluster = cluster.clone();
        }
        if let Some(related) = &step.related {
            let whole = |(at, one)| given::whole(one).map_err(|why| Fault::new(format!("related[{at}]"), why));
            self.related = related.iter().enumerate().map(whole).collect::<Result<_, _>>()?;
        }
        self.admits = step.admission.or(self.admits);
        step.user.iter().for_each(|user| self.user = user.clone());
        if let Some(Err(problem)) = step.parent.as_ref().map(|parent| self.edit_parent(parent, &mut outcome.warnings)) {
            return Ok(Outcome { error: Some(problem), ..outcome });
        }
        let store = self.store.clone().filter(|store| !store.is_parent_gone());
        let mut store = store.ok_or_else(|| Fault::new("parent", "there is none by this step"))?;
        self.give_secrets(&mut store, &step.secrets)?;
        let mut states = self.place_whole(&mut store, step.observed.as_ref().unwrap_or(&Value::Null))?;
        if step.delete || store.parent().deleting {
            self.delete_subject()?;
            self.delete(&mut store, &mut outcome)?;
        }
        // A child that waits for another comes to exist only after that one has been given its state.
        loop {
            store = self.settle(store, &mut outcome);
            let (present, absent): (Vec<_>, Vec<_>) =
                states.into_iter().partition(|(key, _)| keyed(&store, key).is_some());
            if outcome.error.is_some() || (present.is_empty() && absent.is_empty()) {
                break;
            }
            if let (true, Some((key, _))) = (present.is_empty(), absent.first()) {
                let hint = suggest::hint(key, outcome.output.children.iter().map(|child| child.key.as_str()));
                return Err(Fault::new(
                    format!("observed.{key}"),
                    format!("no child of this key exists by then{hint}"),
                ));
            }
            for (key, state) in present {
                given::set_state(&mut store, key, state).map_err(|why| Fault::new(format!("observed.{key}"), why))?;
            }
            states = absent;
        }
        match self.in_every_version(&store) {
            Ok(parent) => outcome.parent = parent,
            Err(problem) => outcome.error = Some(problem),
        }
        self.store = Some(store);
        Ok(outcome)
    }

    /// Deletes the parent as one that the host has been serving, and that no other finalizer holds.
    fn delete(&self, store: &mut Store, outcome: &mut Outcome) -> Result<(), Fault> {
        let (mut parent, before) = (store.parent().value(), store.children().to_vec());
        // What the host deletes after an attachment, it deletes before any other parent.
        let is_held =
            store.parent().has_finalizer() || self.plugin.program.description.finalizes || self.subject.is_some();
        let finalizers = Vec::from_iter(is_held.then_some(names::FINALIZER));
        json::merge(&mut parent["metadata"], &json!({ "deletionTimestamp": NOW, "finalizers": finalizers }));
        store.put(self.plugin.kind(), parent)?;
        outcome.note_departures(&before, store);
        Ok(())
    }

    fn upstream(&self, parent: &Name) -> Related<'_> {
        Related {
            objects: &self.related,
            subject: self.subject.as_ref(),
            namespace: self.plugin.program.description.home(parent).into(),
        }
    }

    fn simulate<T>(
        &self,
        store: Store,
        authority: &Authority,
        run: impl FnOnce(&mut Simulation) -> T,
    ) -> (T, Store, Trace) {
        let related = self.upstream(&store.parent().name);
        authority.real.iter().for_each(|real| real.surround_with(related.all()));
        let check = |status: &Value| match (self.plugin.admission.status_faults(status), &authority.real) {
            (faults, Some(real)) if faults.is_empty() && self.subject.is_none() => real.status_faults(status),
            (faults, _) => faults,
        };
        let mut simulation = Simulation::new(&self.plugin.under(&self.rules), store, &related);
        simulation.status_check = Some(&check);
        simulation.server = Some(authority);
        simulation.secrets = self.secrets.clone();
        (run(&mut simulation), simulation.store, simulation.trace)
    }

    /// Reconciles until nothing more is written, and adds what happened to the step's outcome.
    fn settle(&self, start: Store, outcome: &mut Outcome) -> Store {
        let mut store = start.clone();
        if !store.is_parent_gone() {
            let (mut last, mut trace);
            (last, store, trace) = self.simulate(store, &self.authority, |simulation| simulation.settle());
            // A status that never rests has no end to expect, so it moves once in each step.
            if last.is_status_moving {
                (last, store, trace) = self.simulate(start.clone(), &self.authority, |simulation| {
                    simulation.status_steps = 0;
                    simulation.settle()
                });
            }
            // A child that is still waiting for another is checked too, so that a case needn't get as far as writing it.
            let children = trace.outputs.iter().flat_map(|output| &output.children);
            let mut refusals = children.map(|child| (child, self.authority.refusal(child, store.children())));
            outcome.refused = refusals.find(|(_, faults)| !faults.is_empty()).map(|(child, why)| (child.clone(), why));
            let rejection = outcome.refused.as_ref().map(|(Child { key, address, .. }, faults)| {
                let mut message =
                    format!("child `{key}`: the API server would reject {address}: {}", fault::listed(faults));
                trace.redactor.scrub(&mut message);
                Problem::new(Reason::ChildRejected, message)
            });
            outcome.error = rejection.or_else(|| match last.end {
                End::Failed(problem) => Some(problem),
                _ if last.is_assessment_settled() && !last.is_assessed_alike(&self.plugin.under(&self.rules)) => {
                    Some(false_claim("assess", "the status is"))
                }
                _ => self.unsettled(&store, &trace),
            });
            let rendered = trace.outputs.iter().flat_map(|output| &output.children);
            self.plugin.rendered.borrow_mut().extend(rendered.map(|child| child.address.kind.clone()));
            outcome.take_in(trace, start.children(), &store);
        }
        (outcome.status, outcome.deleted) = (store.parent().part("status"), store.is_parent_gone());
        outcome.verdict = outcome.error.clone().map(Verdict::from).or_else(|| Verdict::of_status(&outcome.status));
        if outcome.deleted {
            (outcome.verdict, outcome.output) = (None, Output::default());
        }
        store
    }

    /// Makes the render that a `settled` output has spared, and says so if that differs.
    fn unsettled(&self, store: &Store, trace: &Trace) -> Option<Problem> {
        let has_written = trace.writes.last()?.round + 1 == trace.outputs.len();
        let last = trace.outputs.last().filter(|last| last.is_settled && has_written)?;
        let (next, ..) = self.simulate(store.clone(), &self.authority, |simulation| simulation.render().output);
        let is_same = next.is_some_and(|next| next.has_content_of(last));
        (!is_same).then(|| false_claim("render", "its children and the status are"))
    }
}

/// `what_is` completes "once … written".
fn false_claim(call: &str, what_is: &str) -> Problem {
    let message = format!(
        "the output of {call} says `settled`, and yet the next {call} differs once {what_is} written. A host would notice \
         only at the next resync"
    );
    Problem::new(Reason::InvalidOutput, message)
}

/// Of two that share a key, the one that was written last.
fn keyed(store: &Store, key: &str) -> Option<Live> {
    store.children().iter().rfind(|live| live.key() == Some(key)).cloned()
}

impl Outcome {
    fn take_in(&mut self, trace: Trace, before: &[Live], store: &Store) {
        for write in &trace.writes {
            match (&write.before, &write.after) {
                (None, Some(created)) => self.note(created, Act::Create),
                (Some(_), Some(updated)) => self.note(updated, Act::Update),
                (deleted, None) => deleted.iter().for_each(|deleted| self.note(deleted, Act::Delete)),
            }
        }
        trace.waited.iter().for_each(|key| self.note_key(key, Act::Wait));
        let last = trace.outputs.last();
        for live in store.children() {
            let is_left_over = store.is_parent_gone() || last.is_some_and(|output| !output.wants(live));
            self.note(&live.object, if is_left_over { Act::Keep } else { Act::Unchanged });
        }
        self.note_departures(before, store);
        last.into_iter().for_each(|output| self.output = (**output).clone());
        self.logs.extend(trace.logs.into_iter().map(|(_, line)| line));
        self.redactor.absorb(&trace.redactor);
        self.has_read |= !trace.queries.is_empty();
    }

    /// The garbage collector's deletions are no writes of the host's.
    fn note_departures(&mut self, before: &[Live], store: &Store) {
        for live in before.iter().filter(|_| store.is_parent_gone()) {
            self.note(&live.object, if store.get(&live.address()).is_some() { Act::Keep } else { Act::Delete });
        }
    }

    fn note(&mut self, child: &Object, act: Act) {
        child
            .annotation(names::KEY)
            .filter(|key| *key != secrets::KEY)
            .into_iter()
            .for_each(|key| self.note_key(key, act));
    }

    fn note_key(&mut self, key: &str, act: Act) {
        let noted = self.actions.entry(key.into()).or_insert(act);
        *noted = act.min(*noted);
    }
}
