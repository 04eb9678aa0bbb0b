//! What a revision would change for one parent. `operon diff`, preflight and the waves all ask here.

mod summary;

use serde_json::Value;
pub use summary::{Group, Summary, Trial};

use crate::{
    conditions,
    description::Description,
    json,
    kind::{Address, Kind, Name},
    names,
    object::Object,
    observed::Lookup,
    output::{Child, Output, Rules},
    plan::{self, Action, Live, Situation},
    problem::{Problem, Reason},
    program::{Program, Scene, Transcript},
    redact::Redactor,
    schema,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Create,
    Update,
    /// An update that the API server has shown to be possible only so.
    Recreate,
    Prune,
}

impl Verb {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Recreate => "recreate",
            Self::Prune => "prune",
        }
    }
}

/// Secret values are masked. `None` is absence.
#[derive(Debug, Clone, PartialEq)]
pub struct FieldChange {
    pub path: String,
    pub from: Option<Value>,
    pub to: Option<Value>,
}

#[derive(Debug, Clone)]
pub struct ChildChange {
    pub address: Address,
    pub verb: Verb,
    /// Of a created child, its top-level members.
    pub fields: Vec<FieldChange>,
    pub restarts: bool,
    pub may_recreate: bool,
    /// The apply that would be sent. It isn't masked.
    pub write: Option<Value>,
}

#[derive(Debug, Clone)]
pub struct Preview {
    pub parent: Name,
    /// It renders, and isn't Stalled.
    pub works_today: bool,
    /// Why the candidate can't render it.
    pub failure: Option<String>,
    pub children: Vec<ChildChange>,
    pub catalog: Vec<FieldChange>,
    pub redactor: Redactor,
}

/// A candidate, and what it would serve under.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub program: &'a Program,
    pub rules: &'a Rules,
    pub lookup: Lookup<'a>,
}

impl Preview {
    /// `current` is the parent's revision, if that can be loaded. It fails only if `lookup` does.
    pub fn of(
        parent: &Object,
        live: &[Live],
        current: Option<&Program>,
        Candidate { program, rules, lookup }: Candidate,
    ) -> Result<Self, Problem> {
        let mut transcript = Transcript::default();
        let mut render = |program: &Program, parent: &Object| match program.observe(
            (parent, live),
            rules,
            lookup,
            &mut transcript,
        ) {
            Err(problem) if matches!(problem.reason, Reason::ApiError | Reason::Forbidden) => Err(problem),
            Err(problem) => Ok(Err(problem)),
            Ok(observed) => Ok(program.render(Scene { parent, observed: &observed, rules }, &mut transcript)),
        };
        let old = current.map(|current| render(current, parent)).transpose()?.and_then(Result::ok);
        let is_same_crd = current.is_some_and(|current| current.description.crd == program.description.crd);
        let defaulted = if is_same_crd { None } else { with_defaults(parent, &program.description) };
        let new = render(program, defaulted.as_ref().unwrap_or(parent))?;
        let mut preview = Self {
            parent: parent.name.clone(),
            works_today: old.is_some()
                && (parent.is_ready() || !conditions::is_true(&parent.part("status"), conditions::STALLED)),
            failure: new.as_ref().err().map(|problem| problem.message.clone()),
            children: Vec::new(),
            catalog: Vec::new(),
            redactor: transcript.redactor,
        };
        if let Some(new) = new.ok().filter(|new| old.as_ref() != Some(new)) {
            let (receipts, manager) = (Default::default(), names::manager(&rules.plugin));
            let parent_kind = &program.description.crd.kind;
            let situation = Situation {
                parent,
                parent_kind,
                live,
                receipts: &receipts,
                manager: &manager,
                can_block_deletion: false,
            };
            preview.compare(old.as_ref(), &new, situation, &program.description);
        }
        Ok(preview)
    }

    fn compare(&mut self, old: Option<&Output>, new: &Output, situation: Situation, description: &Description) {
        let plan = plan::plan(new, situation);
        let rendered = |address: &Address| old?.children.iter().find(|child| child.address.is(address));
        for plan::Step { child, action } in plan.steps {
            let (write, exists) = match action {
                Action::Create(write) => (Some(write.body), false),
                Action::Update(write, _) => (Some(write.body), true),
                Action::Unchanged | Action::Blocked(_) => (None, false),
            };
            // With no render to compare with, what we own of the live object stands in for one.
            let live = situation.live.iter().find(|live| exists && live.is_at(&child.address));
            let before = rendered(&child.address)
                .map(|old| comparable(old, child))
                .or_else(|| Some(restricted(&live?.object.value(), &child.object)));
            let after = comparable(child, child);
            if before.as_ref() == Some(&after) {
                continue;
            }
            let kind = description.writes.iter().find(|declared| declared.kind == child.address.kind);
            let restarts_on = |path: &Vec<String>| {
                before.as_ref().is_some_and(|before| json::get(before, path) != json::get(&after, path))
            };
            let change = ChildChange {
                address: child.address.clone(),
                verb: if before.is_some() { Verb::Update } else { Verb::Create },
                fields: masked(
                    &self.redactor,
                    before.as_ref().unwrap_or(&Value::Object(Default::default())),
                    &after,
                    child.address.kind.is(&Kind::SECRET),
                ),
                restarts: kind.is_some_and(|kind| kind.restart_paths.iter().any(restarts_on)),
                may_recreate: child.recreate,
                write,
            };
            self.children.push(change);
        }
        let pruned = |address| ChildChange {
            address,
            verb: Verb::Prune,
            fields: Vec::new(),
            restarts: false,
            may_recreate: false,
            write: None,
        };
        self.children.extend(plan.prune.into_iter().map(Live::address).map(pruned));
        if let Some(old) = old {
            self.catalog =
                masked(&self.redactor, &serde_json::json!(old.catalog), &serde_json::json!(new.catalog), false);
        }
    }

    pub fn changes_children(&self) -> bool {
        !self.children.is_empty() || self.failure.is_some()
    }
}

/// Where two versions of a stored object differ, but for its status and the server's and the host's bookkeeping.
pub fn between(redactor: &Redactor, kind: &Kind, before: &Object, after: &Object) -> Vec<FieldChange> {
    let [before, after] = [before, after].map(|object| {
        let mut value = object.value();
        let annotations = json::members(&value["metadata"]["annotations"])
            .filter(|(name, _)| !name.starts_with(names::PREFIX) && !name.ends_with("/last-applied-configuration"));
        let annotations: serde_json::Map<_, _> =
            annotations.map(|(name, value)| (name.clone(), value.clone())).collect();
        let labels = value["metadata"]["labels"].as_object().cloned().unwrap_or_default();
        value["metadata"] = serde_json::json!({ "labels": labels, "annotations": annotations });
        json::remove(&mut value, &["status".into()]);
        value
    });
    masked(redactor, &before, &after, kind.is(&Kind::SECRET))
}

fn masked(redactor: &Redactor, before: &Value, after: &Value, is_secret: bool) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    walk("", Some(before), Some(after), &mut changes);
    changes.retain(|change| !change.path.ends_with(names::CONTENT_DIGEST));
    for FieldChange { path, from, to } in &mut changes {
        for value in [from, to].into_iter().flatten() {
            match value {
                Value::Object(data) if is_secret && path == "data" => {
                    data.values_mut().for_each(|value| *value = "***".into())
                }
                _ if is_secret && path.starts_with("data.") => *value = "***".into(),
                _ if is_secret && path == "metadata" => {
                    drop(json::remove(value, &["annotations".into(), names::CONTENT_DIGEST.into()]))
                }
                _ => redactor.scrub_value(value),
            }
        }
    }
    changes
}

/// The parent as it will read once the candidate's CRD is installed.
fn with_defaults(parent: &Object, description: &Description) -> Option<Object> {
    let mut value = Some(parent.value()).filter(Value::is_object)?;
    schema::fill_defaults(&mut value, description.crd.schema());
    Object::parse(&description.crd.kind, &value.to_string()).ok()
}

/// A child's object without the fields that `new` leaves to others, whose live values stay.
fn comparable(child: &Child, new: &Child) -> Value {
    let mut object = child.object.clone();
    new.leave.iter().for_each(|path| drop(json::remove(&mut object, path)));
    object
}

/// What `live` has in the places where `shape` has something.
fn restricted(live: &Value, shape: &Value) -> Value {
    match (live, shape) {
        (Value::Object(live), Value::Object(shape)) => {
            shape.iter().filter_map(|(name, inner)| Some((name.clone(), restricted(live.get(name)?, inner)))).collect()
        }
        (Value::Array(live), Value::Array(shape)) if live.len() == shape.len() => {
            live.iter().zip(shape).map(|(live, shape)| restricted(live, shape)).collect()
        }
        _ => live.clone(),
    }
}

/// Adds the places where two trees differ.
pub fn walk(path: &str, from: Option<&Value>, to: Option<&Value>, changes: &mut Vec<FieldChange>) {
    if from == to {
        return;
    }
    let found = changes.len();
    if let (Some(before), Some(after)) = (from.and_then(parts), to.and_then(parts)) {
        let added = after.iter().filter(|(step, _)| before.iter().all(|(old, _)| old != step));
        for (step, _) in before.iter().chain(added) {
            let [from, to] =
                [&before, &after].map(|side| side.iter().find(|(known, _)| known == step).map(|(_, value)| *value));
            walk(format!("{path}{step}").trim_start_matches('.'), from, to, changes);
        }
    }
    // A scalar, or a list whose items have only changed places.
    if changes.len() == found {
        changes.push(FieldChange { path: path.into(), from: from.cloned(), to: to.cloned() });
    }
}

/// A map's members, or a list's items: by name where each has its own, and else by place.
fn parts(value: &Value) -> Option<Vec<(String, &Value)>> {
    match value {
        Value::Object(members) => Some(members.iter().map(|(name, member)| (format!(".{name}"), member)).collect()),
        Value::Array(items) if items.iter().all(Value::is_object) => {
            let names: std::collections::BTreeSet<_> = items.iter().filter_map(|item| item["name"].as_str()).collect();
            let step = |at: usize, item: &Value| {
                if names.len() == items.len() { format!("[{}]", json::text(&item["name"])) } else { format!("[{at}]") }
            };
            Some(items.iter().enumerate().map(|(at, item)| (step(at, item), item)).collect())
        }
        _ => None,
    }
}
