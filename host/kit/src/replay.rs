//! Runs a case's steps: the host's reconcile, against objects in memory.

mod reconcile;

use std::{collections::BTreeMap, rc::Rc};

use operon_core::{
    contract::Verdict,
    generated::Values,
    json::{self, items, members, text},
    kind::Kind,
    names,
    object::Object,
    output::{Child, Output, Rules},
    problem::{Problem, Reason},
    program::{Program, Transcript},
    suggest,
};
use serde_json::{Value, json};

use crate::{
    admission::Admission,
    case::{Act, Step},
    compare,
    stage::Stage,
    store::Store,
};

/// A plugin under one config.
pub struct Subject {
    pub program: Program,
    pub admission: Admission,
}

impl Subject {
    pub fn new(program: Program) -> Self {
        Self { admission: Admission::new(&program.description.crd), program }
    }
}

/// Where a step ended.
#[derive(Debug, Default)]
pub struct Outcome {
    pub output: Output,
    pub actions: BTreeMap<String, Act>,
    pub verdict: Option<Verdict>,
    pub status: Value,
    pub deleted: bool,
    pub error: Option<Problem>,
    pub transcript: Transcript,
}

pub struct Replay {
    subject: Rc<Subject>,
    rules: Rules,
    /// Whether children of Kubernetes's own kinds are checked against their fields.
    pub checks_kinds: bool,
    parent: Option<Value>,
    store: Store,
    related: Vec<Value>,
    secrets: Values,
}

/// The case's own mistake, after its field.
type Mistake = String;

impl Replay {
    pub fn new(subject: Rc<Subject>, first: &Step) -> Self {
        let name = first.plugin_name.as_ref().unwrap_or(&subject.program.description.name);
        let rules = Rules {
            grants: first.grants.clone().unwrap_or_default(),
            ..Rules::new(name, names::DEFAULT_NAMESPACE, None)
        };
        let (mut store, related, secrets): (Store, _, _) = Default::default();
        store.manager = names::manager(name);
        Self { subject, rules, checks_kinds: true, parent: None, store, related, secrets }
    }

    /// Goes on under another config, as after a rollout.
    pub fn swap(&mut self, subject: Rc<Subject>) {
        self.subject = subject;
    }

    /// The step's `parent` must be an object by now, and its `config` is the caller's to act on.
    pub fn step(&mut self, step: &Step) -> Result<Outcome, Mistake> {
        let mut outcome = Outcome::default();
        if let Some(Err(faults)) = step.parent.as_ref().map(|parent| self.edit_parent(parent)) {
            let message = format!("the API server would refuse the parent: {}", faults.join("; "));
            return Ok(Outcome { error: Some(Problem::new(Reason::InvalidSpec, message)), ..outcome });
        }
        let parent = self.parent.as_mut().ok_or("parent: there is none by this step")?;
        if step.delete {
            parent["metadata"]["deletionTimestamp"] = reconcile::NOW.into();
        }
        self.secrets.extend(step.secrets.clone());
        if let Some(related) = &step.related {
            self.related = related
                .iter()
                .enumerate()
                .map(|(at, one)| whole(one).map_err(|why| format!("related[{at}]: {why}")))
                .collect::<Result<_, _>>()?;
        }
        self.check_secrets(step)?;
        let mut states = self.place_whole(step.observed.as_ref().unwrap_or(&Value::Null))?;
        // A child that waits for another comes to exist only after that one has been given its state.
        loop {
            self.settle(&mut outcome);
            let (present, absent): (Vec<_>, Vec<_>) =
                states.into_iter().partition(|(key, _)| self.store.keyed(key).is_some());
            if outcome.error.is_some() || (present.is_empty() && absent.is_empty()) {
                return Ok(outcome);
            }
            if let (true, Some((key, _))) = (present.is_empty(), absent.first()) {
                let hint = suggest::hint(key, outcome.output.children.iter().map(|child| child.key.as_str()));
                return Err(format!("observed.{key}: no child of this key exists by then{hint}"));
            }
            for (key, state) in present {
                self.set_state(key, state).map_err(|why| format!("observed.{key}: {why}"))?;
            }
            states = absent;
        }
    }

    fn check_secrets(&self, step: &Step) -> Result<(), Mistake> {
        let observe = || self.observe(&self.parent().ok()?, &mut Transcript::default()).ok();
        let Some(asked) = (!step.secrets.is_empty()).then(observe).flatten().map(|observed| observed.secrets) else {
            return Ok(());
        };
        match step.secrets.keys().find(|name| !asked.contains_key(*name)) {
            Some(name) => Err(format!(
                "secrets.{name}: the plugin doesn't ask for it{}",
                suggest::hint(name, asked.keys().map(String::as_str))
            )),
            None => Ok(()),
        }
    }

    fn edit_parent(&mut self, change: &Value) -> Result<(), Vec<String>> {
        let kind = &self.subject.program.description.crd.kind;
        let metadata = json!({ "name": "example", "uid": "00000000-0000-4000-8000-000000000000", "generation": 1 });
        let new = || json!({ "apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata });
        let mut parent = self.parent.clone().unwrap_or_else(new);
        json::merge(&mut parent, change);
        let mut parent = self.subject.admission.admit(parent, self.parent.as_ref())?;
        if let Some(old) = &self.parent {
            if ["name", "namespace"].iter().any(|field| old["metadata"][field] != parent["metadata"][field]) {
                return Err(vec!["metadata: its name and namespace can't change".into()]);
            }
            let generation =
                old["metadata"]["generation"].as_i64().unwrap_or(1) + i64::from(old["spec"] != parent["spec"]);
            parent["metadata"]["generation"] = generation.into();
        }
        self.parent = Some(parent);
        Ok(())
    }

    fn parent(&self) -> Result<Object, Problem> {
        let (kind, parent) = (&self.subject.program.description.crd.kind, self.parent.as_ref().unwrap_or(&Value::Null));
        Object::parse(kind, &parent.to_string())
            .map_err(|error| Problem::new(Reason::InvalidSpec, format!("metadata: {error}")))
    }

    /// Stores the whole objects among those observed, and returns the rest: states and patches, by key.
    fn place_whole<'a>(&mut self, observed: &'a Value) -> Result<Vec<(&'a str, &'a Value)>, Mistake> {
        if !(observed.is_null() || observed.is_object() || observed.is_array()) {
            return Err("observed: must be a map by child key, or a list of objects".into());
        }
        let is_whole = |object: &Value| object.get("apiVersion").is_some() && object.get("kind").is_some();
        for (key, object) in members(observed).filter(|(_, object)| is_whole(object)) {
            self.place(Some(key), object).map_err(|why| format!("observed.{key}: {why}"))?;
        }
        for (at, object) in items(observed).iter().enumerate() {
            self.place(None, object).map_err(|why| format!("observed[{at}]: {why}"))?;
        }
        Ok(members(observed)
            .filter(|(_, object)| !is_whole(object))
            .map(|(key, state)| (key.as_str(), state))
            .collect())
    }

    fn place(&mut self, key: Option<&str>, given: &Value) -> Result<(), String> {
        let (mut object, parent) = (whole(given)?, self.parent().map_err(|problem| problem.message)?);
        let (subject, name) = (self.subject.clone(), text(&given["metadata"]["name"]));
        let description = &subject.program.description;
        let kind = description.child_kinds().into_iter().find(|kind| is_of(given, kind));
        let kind = kind.ok_or_else(|| format!("the plugin doesn't write the kind {}", text(&given["kind"])))?;
        let rendered =
            self.render(&parent, &mut Transcript::default()).map(|(_, output)| output.children).unwrap_or_default();
        let rendered =
            rendered.iter().find(|child: &&Child| child.address.kind == kind && child.address.name.name == name);
        let key =
            key.or(given["metadata"]["annotations"][names::KEY].as_str()).or(rendered.map(|child| child.key.as_str()));
        let key = key.ok_or("the plugin renders no such child, so give it under a key: make `observed` a map")?;

        let owner = json!({
            "apiVersion": description.crd.kind.api_version,
            "kind": description.crd.kind.name,
            "name": parent.name.name,
            "uid": parent.uid,
            "controller": true,
            "blockOwnerDeletion": true,
        });
        let keep = rendered
            .and_then(|child| child.keep.annotation())
            .map_or(given["metadata"]["annotations"][names::KEEP].clone(), Value::from);
        let digest = rendered
            .filter(|child| child.object["data"] == object["data"])
            .map(|child| &child.object["metadata"]["annotations"][names::CONTENT_DIGEST]);
        let marks = json!({
            "namespace": kind.namespaced.then(|| given["metadata"]["namespace"].as_str().unwrap_or(&parent.name.namespace)),
            "generation": given["metadata"]["generation"].as_i64().or(given.get("spec").map(|_| 1)),
            "labels": { names::MANAGED_BY: self.store.manager },
            "annotations": {
                names::KEY: key,
                names::PARENT: names::parent(&description.crd.kind, &parent.name),
                names::KEEP: keep,
                names::CONTENT_DIGEST: digest,
            },
            "ownerReferences": [owner],
        });
        json::merge(&mut object["metadata"], &marks);
        self.store.put(&kind, object)
    }

    fn set_state(&mut self, key: &str, state: &Value) -> Result<(), String> {
        let live = self.store.keyed(key).ok_or("it has gone")?;
        let stage = match state.as_str() {
            _ if state.is_object() => return self.store.patch(&live, &compare::with_data(state)),
            Some("ready") => Stage::Ready,
            Some("progressing") => Stage::MidRollout,
            Some("failed") => Stage::Failed,
            Some("new") => Stage::New,
            Some("absent") => {
                self.store.remove(&live);
                return Ok(());
            }
            _ => {
                return Err(
                    "must be ready, progressing, failed, new or absent, or else a patch or a whole object".into()
                );
            }
        };
        self.store.patch(&live, &json!({ "status": null }))?;
        let live = self.store.keyed(key).ok_or("it has gone")?;
        self.store.patch(&live, &json!({ "status": stage.status(&live.object.value()) }))
    }
}

fn is_of(object: &Value, kind: &Kind) -> bool {
    object["apiVersion"] == *kind.api_version && object["kind"] == *kind.name
}

fn whole(object: &Value) -> Result<Value, String> {
    let mut object = compare::with_data(object);
    if [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]].iter().any(|part| text(part).is_empty()) {
        return Err("it needs an apiVersion, a kind and a metadata.name".into());
    }
    json::drop_nulls(&mut object);
    crate::builtin::metadata_faults(&object["metadata"]).pop().map_or(Ok(object), Err)
}
