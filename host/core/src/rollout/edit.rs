//! What an edit of one parent would do to its children, under the revision that it is on.
//!
//! That takes the Plugin's config, which a namespace's own people can't read. So they put the edit into a `Preview`
//! object, and the host answers in its status.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    changes::{ChildChange, Verb},
    compare,
    preview::{Preview, Previewer},
};
use crate::{
    admission,
    fault::Fault,
    guest::{output::Child, redact::Redactor},
    json::{self, members},
    k8s::{
        kind::Kind,
        names,
        object::{Live, Object},
        pods,
    },
    problem::{Problem, Reason},
    revision::id::RevisionId,
    simulation::{Forecast, Store, Written},
};

/// The annotations that the host keeps on a parent.
const HOSTS_OWN: [&str; 2] = [names::GENERATED, names::FAR_CHILDREN];
/// How large an answer may be. It has to fit into one object, beside the question.
const ROOM: usize = 512 << 10;

/// Secret values are masked.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Consequences {
    pub revision: RevisionId,
    /// Why the plugin or the API server would refuse what comes of it.
    pub faults: Vec<Fault>,
    /// Why else it wouldn't be served.
    pub failure: Option<String>,
    pub children: Vec<ChildChange>,
    /// Every child, as the plugin would render it.
    pub rendered: Vec<Value>,
    pub warnings: Vec<String>,
}

/// A Preview's status.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Consequences(Consequences),
    Refusal(String),
}

impl Consequences {
    pub fn is_failing(&self) -> bool {
        !self.faults.is_empty() || self.failure.is_some()
    }

    pub fn restarts_pods(&self) -> bool {
        self.children.iter().any(|child| child.restarts)
    }

    pub fn note_pause(&mut self, is_plugin_paused: bool) {
        let warning = "the platform team has paused Operon for this kind, so none of this happens until they resume it";
        self.warnings.extend(is_plugin_paused.then(|| warning.into()));
    }

    /// Without the details that a Preview has no room for.
    pub fn fitted(mut self) -> Self {
        let is_too_large = |all: &Self| json!(all).to_string().len() > ROOM;
        if is_too_large(&self) {
            self.rendered.clear();
        }
        if is_too_large(&self) {
            self.children.iter_mut().for_each(|child| child.fields.clear());
            self.warnings.push("the changes to the fields are too large to show".into());
        }
        self
    }
}

/// The parent as the edit would leave it. Its identity, its status and the host's own marks aren't the editor's to give.
fn edited(kind: &Kind, stored: Option<&Arc<Object>>, edit: &Value) -> Result<Object, Problem> {
    let new = || {
        let (name, namespace) = (&edit["metadata"]["name"], kind.namespaced.then_some(&edit["metadata"]["namespace"]));
        json!({ "metadata": { "name": name, "namespace": namespace, "uid": "00000000-0000-4000-8000-000000000000" } })
    };
    let mut old = stored.map_or_else(new, |stored| stored.value());
    let mut metadata = old["metadata"].take();
    let given = members(&edit["metadata"]["annotations"]).filter(|(key, _)| !HOSTS_OWN.contains(&key.as_str()));
    let kept = members(&metadata["annotations"]).filter(|(key, _)| HOSTS_OWN.contains(&key.as_str()));
    metadata["annotations"] = given.chain(kept).map(|(key, value)| (key.clone(), value.clone())).collect();
    metadata["labels"] = edit["metadata"]["labels"].clone();
    let is_changed = old["spec"] != edit["spec"];
    metadata["generation"] = (stored.map_or(0, |stored| stored.generation) + i64::from(is_changed)).max(1).into();
    json::drop_nulls(&mut metadata);
    let mut parent = edit.clone();
    (parent["metadata"], parent["status"]) = (metadata, old.get("status").cloned().unwrap_or_else(|| json!({})));
    Object::parse(kind, &parent.to_string()).map_err(|error| Problem::new(Reason::InvalidSpec, error))
}

impl Previewer<'_> {
    /// `edit` is the whole parent, as the API server would store it. It fails only if the upstream does.
    pub fn edit(
        &self,
        kind: &Kind,
        stored: Option<&Arc<Object>>,
        live: &[Live],
        edit: &Value,
    ) -> Result<Consequences, Problem> {
        let parent = Arc::new(edited(kind, stored, edit)?);
        let revision = self.candidate.revision.id.clone();
        if parent.deleting {
            let failure = Some("it is being deleted, so no edit reaches its children".into());
            return Ok(Consequences { revision, failure, ..Consequences::default() });
        }
        let today = stored.map(|stored| self.candidate.run(&self.candidate.start(stored, live))).transpose()?;
        // Two renders differ more plainly than two stored objects do, but only if the first is what the cluster has.
        let old = today.as_ref().filter(|today| today.failure.is_none() && today.trace.writes.is_empty());
        let start = self.candidate.start(&parent, live);
        let (new, mut preview) = (self.candidate.run(&start)?, Preview::starting(start.clone(), live, old));
        self.take_in(&mut preview, &new);

        let mut found = Consequences { revision, ..Consequences::default() };
        found.faults.extend(new.output().into_iter().flat_map(|output| admission::child_faults(edit, output)));
        match &new.failure {
            Some(problem) if problem.reason == Reason::InvalidSpec => {
                found.faults.push(Fault::said_by_plugin(&problem.message))
            }
            _ if !found.faults.is_empty() => {}
            Some(problem) => found.failure = Some(problem.message.clone()),
            None => {
                let unconfirmed = self.confirm(&mut preview).err();
                found
                    .warnings
                    .extend(unconfirmed.map(|why| format!("the API server hasn't checked the children: {why}")));
                found.faults.extend(preview.failure.take().map(Fault::whole));
                found.warnings.extend(compare::lost_route(&start, &new.store));
            }
        }
        found
            .warnings
            .extend(preview.doubt.iter().map(|doubt| format!("it may fail once the children exist: {doubt}")));
        found.warnings.extend(preview.incompleteness());
        found
            .warnings
            .extend(parent.is_paused().then(|| "it is paused, so none of this happens until it is resumed".into()));
        let texts = found.faults.iter_mut().map(|fault| &mut fault.message);
        texts.chain(&mut found.failure).chain(&mut found.warnings).for_each(|text| preview.redactor.scrub(text));
        if !found.is_failing() {
            let children = new.output().into_iter().flat_map(|output| &output.children);
            found.rendered = children.map(|child| masked(child, &preview.redactor)).collect();
            found.children = as_carried_out(preview.children, &start, &new);
            found.children.iter_mut().for_each(|child| preview.redactor.scrub(&mut child.address.name.name));
        }
        Ok(found)
    }
}

/// A rollout cares about templates and about what stays. An owner cares about pods, and about a hook that runs and goes.
fn as_carried_out(mut changes: Vec<ChildChange>, start: &Store, new: &Forecast) -> Vec<ChildChange> {
    for change in changes.iter_mut().filter(|change| change.verb == Verb::Update) {
        let spec = |store: &Store| store.get(&change.address).map(|child| child.part("spec")).unwrap_or_default();
        let (before, after) = (spec(start), spec(&new.store));
        change.restarts &=
            before["replicas"] != 0 && after["paused"] != true && after["updateStrategy"]["type"] != "OnDelete";
    }
    let created =
        new.trace.writes.iter().filter(|write| write.before.is_none() && pods::is_workload(&write.address.kind));
    for Written { address, .. } in created.filter(|write| new.store.get(&write.address).is_none()) {
        changes.retain(|change| !change.address.is(address));
        let (address, fields) = (address.clone(), Vec::new());
        changes.push(ChildChange {
            address,
            verb: Verb::Create,
            fields,
            restarts: false,
            may_recreate: false,
            holds_data: false,
        });
    }
    changes
}

fn masked(child: &Child, redactor: &Redactor) -> Value {
    let mut object = child.object.clone();
    json::merge(&mut object, &json!({ "metadata": { "annotations": { names::CONTENT_DIGEST: null } } }));
    redactor.mask(&mut object);
    if let Some(Value::Object(data)) = object.get_mut("data").filter(|_| child.address.kind.is(&Kind::SECRET)) {
        data.values_mut().for_each(|value| *value = "***".into());
    }
    object
}

pub fn crd() -> Value {
    let kind = Kind::PREVIEW;
    let anything =
        |about: &str| json!({ "description": about, "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    let spec = json!({ "type": "object", "required": ["parent"], "properties": { "parent": anything("The object, as edited.") } });
    json!({
        "apiVersion": Kind::CRD.api_version,
        "kind": Kind::CRD.name,
        "metadata": { "name": kind.resource() },
        "spec": {
            "group": kind.group(),
            "names": { "kind": kind.name, "plural": kind.plural, "singular": "preview" },
            "scope": "Namespaced",
            "versions": [{
                "name": kind.version(),
                "served": true,
                "storage": true,
                "subresources": { "status": {} },
                "schema": { "openAPIV3Schema": {
                    "description": "Asks the host what an edit would do. operon diff -f makes one, and deletes it again.",
                    "type": "object",
                    "required": ["spec"],
                    "properties": { "spec": spec, "status": anything("The host's answer.") },
                } },
            }],
        },
    })
}
