//! What the host remembers of a Plugin. It lives in a ConfigMap, since backups drop status.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    digest::Digest,
    guest::{
        crd::Crd,
        description::{Description, Reach},
    },
    json,
    k8s::{
        kind::{Kind, Name},
        names,
        object::Object,
    },
    problem::{Problem, Reason},
    revision::{
        id::{ParentTag, RevisionId},
        placement::{Placement, Role, Rollout},
        plugin::Source,
        trust::Proof,
    },
};

/// On each ledger, with the value `true`.
pub const LABEL: &str = "operon.dev/ledger";
const FORMAT: u32 = 1;
/// How many revisions are kept for going back to.
const KEPT: usize = 5;
/// How many lines the history has.
const REMEMBERED: usize = 30;

/// A component, and how it came here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Code {
    pub digest: Digest,
    /// The source that it last came from, as [`Source`] prints.
    pub source: String,
    /// The OCI manifest that the source resolved to.
    pub manifest: Option<Digest>,
    pub proofs: Vec<Proof>,
}

impl Code {
    pub fn add_proofs(&mut self, proofs: impl IntoIterator<Item = Proof>) {
        for proof in proofs {
            if !self.proofs.contains(&proof) {
                self.proofs.push(proof);
            }
        }
    }
}

/// Code with a config. Both are in the store, under their digests.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub id: RevisionId,
    pub code: Code,
    pub config: Digest,
    pub version: String,
    /// Of the CRD as this revision describes it.
    pub crd: Digest,
    pub kinds: Vec<Kind>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<Kind>,
    /// It has a finalize hook. That is known here so that no other revision need be loaded to release a parent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub finalizes: bool,
}

impl Revision {
    pub fn new(code: Code, config: Digest, description: &Description) -> Self {
        Self {
            id: RevisionId::of(&code.digest, &config),
            code,
            config,
            version: description.version.clone(),
            crd: description.crd.digest(),
            kinds: description.child_kinds(),
            reads: description.reads.clone(),
            finalizes: description.finalizes,
        }
    }

    pub fn reach(&self) -> Reach {
        Reach { writes: self.kinds.clone(), reads: self.reads.clone() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// Oldest first.
    pub revisions: Vec<Revision>,
    /// The id of the last good revision. It serves every parent that `placement` doesn't list.
    pub serving: Option<RevisionId>,
    pub placement: Placement,
    /// How each revision fared, oldest first. This is what keeps a refused one from being tried again.
    pub history: Vec<HistoryLine>,
    /// How many rollouts have been started.
    pub attempts: u32,
    /// The values of the annotations [`names::RETRY`] and [`names::UNDO`] that were last acted on.
    pub observed_retry: Option<String>,
    pub observed_undo: Option<String>,
    /// The CRD as it is installed.
    pub crd: Option<Crd>,
    /// What the spec asks for, while it doesn't serve yet. `operon grant` reads here which rights it needs.
    pub candidate: Option<Proposal>,
    /// What each source turned out to be.
    pub resolved: Vec<Code>,
    /// Kinds that no serving revision writes, but of which children may be left.
    pub retired_kinds: Vec<Kind>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HistoryLine {
    pub revision: RevisionId,
    pub source: String,
    pub time: String,
    pub event: Event,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Started,
    Completed,
    Abandoned,
    Retried,
    Refused(Reason),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub revision: Revision,
    pub parent: Kind,
}

impl Ledger {
    pub fn name(host_namespace: &str, plugin: &str) -> Name {
        Name::new(host_namespace, &format!("plugin-{plugin}"))
    }

    pub fn read(config_map: &Object) -> Result<Self, String> {
        let unreadable = |why: String| format!("the ConfigMap {} is unreadable: {why}", config_map.name);
        let data = config_map.part("data");
        if data["format"] != *FORMAT.to_string() {
            return Err(unreadable(format!(
                "its format is {}, and this version of Operon reads {FORMAT}",
                data["format"]
            )));
        }
        serde_json::from_str(json::text(&data["ledger"])).map_err(|error| unreadable(error.to_string()))
    }

    pub fn config_map(&self, host_namespace: &str, plugin: &str) -> Value {
        let name = Self::name(host_namespace, plugin);
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": name.name,
                "namespace": name.namespace,
                "labels": { LABEL: "true" },
                "annotations": { names::PLUGIN: plugin },
            },
            "data": { "format": FORMAT.to_string(), "ledger": json!(self).to_string() },
        })
    }

    pub fn revision(&self, id: &RevisionId) -> Option<&Revision> {
        self.revisions.iter().find(|revision| revision.id == *id)
    }

    pub fn serving(&self) -> Option<&Revision> {
        self.revision(self.serving.as_ref()?)
    }

    /// The code that a source stands for, if that is known without fetching it, with every proof that it has had.
    pub fn code_of(&self, source: &Source) -> Option<Code> {
        let name = source.to_string();
        let resolved = self.resolved.iter().find(|known| known.source == name);
        let digest = source.pinned().or(resolved.map(|known| &known.digest))?;
        let mut code = Code {
            digest: digest.clone(),
            source: name,
            manifest: resolved.and_then(|known| known.manifest.clone()),
            proofs: Vec::new(),
        };
        let all = self.revisions.iter().map(|revision| &revision.code).chain(&self.resolved);
        code.add_proofs(all.filter(|known| known.digest == *digest).flat_map(|known| known.proofs.clone()));
        Some(code)
    }

    /// Records what the spec asks for.
    pub fn propose(&mut self, revision: Revision, parent: Kind) {
        self.resolved.retain(|known| known.source != revision.code.source);
        self.resolved.push(revision.code.clone());
        self.candidate = Some(Proposal { revision, parent });
        self.tidy();
    }

    /// The revision that is being rolled out.
    pub fn target(&self) -> Option<&Revision> {
        self.revision(&self.placement.rollout.as_ref()?.target)
    }

    /// The revisions that some parent is on, or may be moved to.
    pub fn in_use(&self) -> impl Iterator<Item = &Revision> {
        self.revisions.iter().filter(|revision| {
            self.serving.as_ref() == Some(&revision.id)
                || self.placement.assigned.contains_key(&revision.id)
                || self.placement.rollout.as_ref().is_some_and(|rollout| rollout.target == revision.id)
        })
    }

    /// Why a revision may not be tried, if it was refused and nobody has asked for it since.
    pub fn refusal(&self, id: &RevisionId) -> Option<Problem> {
        let last = self.history.iter().rfind(|outcome| outcome.revision == *id)?;
        if let Event::Refused(reason) = last.event { Some(Problem::new(reason, &last.message)) } else { None }
    }

    /// The good revision that served before the present one.
    pub fn previous(&self) -> Option<&Revision> {
        let completed = self
            .history
            .iter()
            .rev()
            .filter(|outcome| outcome.event == Event::Completed)
            .map(|outcome| &outcome.revision);
        completed
            .filter(|id| self.serving.as_ref() != Some(id) && self.refusal(id).is_none())
            .find_map(|id| self.revision(id))
    }

    pub fn note(&mut self, id: &RevisionId, event: Event, message: &str, now: &str) {
        let candidate = self.candidate.iter().map(|candidate| &candidate.revision);
        let source = self
            .revisions
            .iter()
            .chain(candidate)
            .find(|revision| revision.id == *id)
            .map(|revision| revision.code.source.clone());
        self.history.push(HistoryLine {
            revision: id.clone(),
            source: source.unwrap_or_default(),
            time: now.into(),
            event,
            message: message.into(),
        });
        // The lines that say which revisions are refused are the last to go.
        if self.history.len() > REMEMBERED {
            let is_binding = |outcome: &HistoryLine| {
                matches!(outcome.event, Event::Refused(_)) && self.refusal(&outcome.revision).is_some()
            };
            let older = &self.history[..REMEMBERED - 2 * KEPT];
            self.history.remove(older.iter().position(|outcome| !is_binding(outcome)).unwrap_or(0));
        }
    }

    /// Takes on a revision that has passed its checks. The first one serves at once, and any other is rolled out.
    pub fn admit(&mut self, revision: Revision, crd: Crd, now: &str) {
        let id = revision.id.clone();
        let is_known = [self.serving(), self.target()].into_iter().flatten().any(|known| known.id == id);
        (self.crd, self.candidate) = (Some(crd), None);
        self.revisions.retain(|kept| kept.id != id);
        self.revisions.push(revision);
        if self.serving.is_none() {
            self.complete(&id, now);
        } else if !is_known {
            self.abandon(now);
            self.attempts += 1;
            self.placement.rollout = Some(Rollout { target: id.clone(), attempt: self.attempts, ..Rollout::default() });
            self.note(&id, Event::Started, "", now);
        }
        self.tidy();
    }

    pub fn complete(&mut self, id: &RevisionId, now: &str) {
        self.serving = Some(id.clone());
        self.note(id, Event::Completed, "", now);
    }

    /// Ends a rollout that the spec no longer asks for.
    pub fn abandon(&mut self, now: &str) {
        if let Some(rollout) = self.placement.rollout.take() {
            self.note(&rollout.target, Event::Abandoned, "", now);
        }
    }

    /// Goes back from a revision that is being rolled out, or that serves. Returns why not, if it can't.
    pub fn undo(&mut self, id: &RevisionId, parents: &[(ParentTag, Role)], now: &str) -> Result<(), String> {
        if self.placement.rollout.take_if(|rollout| rollout.target == *id).is_none()
            && self.candidate.as_ref().is_none_or(|candidate| candidate.revision.id != *id)
        {
            if self.serving.as_ref() != Some(id) || self.placement.rollout.is_some() {
                return Err(format!("revision {id} isn't the latest one"));
            }
            self.serving = Some(self.previous().ok_or("no earlier good revision is kept")?.id.clone());
            self.placement.pin(id, parents);
        }
        self.note(id, Event::Refused(Reason::Undone), &format!("Revision {id} was undone"), now);
        Ok(())
    }

    /// Forgets the oldest revisions that nothing needs, and the sources of code that no revision has.
    fn tidy(&mut self) {
        while self.revisions.len() > KEPT {
            let is_needed =
                |revision: &Revision| self.in_use().chain(self.previous()).any(|needed| needed.id == revision.id);
            let Some(oldest) = self.revisions.iter().position(|revision| !is_needed(revision)) else { break };
            self.revisions.remove(oldest);
        }
        let kept = self.revisions.iter().chain(self.candidate.as_ref().map(|candidate| &candidate.revision));
        let kept: Vec<_> = kept.map(|revision| &revision.code.digest).collect();
        self.resolved.retain(|known| kept.contains(&&known.digest));
        self.resolved.drain(..self.resolved.len().saturating_sub(2 * KEPT));
    }

    /// Makes a change, and retires each kind that it leaves no revision writing.
    pub fn change(&mut self, change: impl FnOnce(&mut Self)) {
        let written = |ledger: &Self| ledger.in_use().flat_map(|revision| revision.kinds.clone()).collect::<Vec<_>>();
        let before = written(self);
        change(self);
        let after = written(self);
        self.retired_kinds.extend(before);
        self.retired_kinds.retain(|old| !after.iter().any(|kind| kind.is(old)));
        self.retired_kinds.sort();
        self.retired_kinds.dedup();
    }

    /// Every kind of which a parent may have children.
    pub fn watched_kinds(&self) -> Vec<Kind> {
        let kinds = self.in_use().flat_map(|revision| &revision.kinds).chain(&self.retired_kinds);
        kinds.cloned().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// What serving and pruning need rights on.
    pub fn reach_in_use(&self) -> Reach {
        self.reach_of(self.in_use())
    }

    /// What going back, or on to the candidate, needs rights on too.
    pub fn granted_reach(&self) -> Reach {
        self.reach_of(self.revisions.iter().chain(self.candidate.as_ref().map(|candidate| &candidate.revision)))
    }

    fn reach_of<'a>(&self, revisions: impl Iterator<Item = &'a Revision>) -> Reach {
        revisions.map(Revision::reach).fold(Reach { writes: self.retired_kinds.clone(), reads: Vec::new() }, Reach::and)
    }

    /// What must stay in the store.
    pub fn blobs(&self) -> impl Iterator<Item = &Digest> {
        let kept = self.revisions.iter().chain(self.candidate.as_ref().map(|candidate| &candidate.revision));
        let kept = kept.flat_map(|revision| [&revision.code.digest, &revision.config]);
        kept.chain(self.resolved.iter().map(|known| &known.digest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    fn serve(ledger: &mut Ledger, config: &str, kinds: &[Kind]) {
        let description = Description::check(fixtures::raw_description(true, kinds)).unwrap();
        let code = Code {
            digest: Digest::of("code"),
            source: "builtin:widgets".into(),
            manifest: None,
            proofs: vec![Proof::Builtin],
        };
        let revision = Revision::new(code, Digest::of(config), &description);
        let id = revision.id.clone();
        ledger.change(|ledger| ledger.admit(revision, description.crd, "now"));
        ledger.change(|ledger| ledger.placement.rollout.take().into_iter().for_each(|_| ledger.complete(&id, "now")));
    }

    #[test]
    fn a_dropped_kind_stays_watched_and_granted_after_its_revision_is_forgotten() {
        let mut ledger = Ledger::default();
        serve(&mut ledger, "first", &[Kind::CONFIG_MAP, Kind::SECRET]);
        for config in 0..KEPT {
            serve(&mut ledger, &config.to_string(), &[Kind::CONFIG_MAP]);
        }
        assert_eq!(ledger.watched_kinds(), [Kind::CONFIG_MAP, Kind::SECRET]);
        assert!(ledger.granted_reach().writes.contains(&Kind::SECRET));
        assert!(!ledger.blobs().any(|blob| *blob == Digest::of("first")));
    }

    #[test]
    fn an_undone_revision_stays_refused_through_many_others_until_it_is_retried() {
        let mut ledger = Ledger::default();
        serve(&mut ledger, "first", &[]);
        let first = ledger.serving.clone().unwrap();
        assert!(ledger.undo(&first, &[], "now").is_err());
        serve(&mut ledger, "second", &[]);
        let second = ledger.serving.clone().unwrap();
        ledger.undo(&second, &[], "now").unwrap();
        assert_eq!(ledger.serving, Some(first));
        (0..100).for_each(|config| serve(&mut ledger, &config.to_string(), &[]));
        assert_eq!((ledger.refusal(&second).unwrap().reason, ledger.history.len()), (Reason::Undone, REMEMBERED));
        ledger.note(&second, Event::Retried, "", "now");
        assert_eq!(ledger.refusal(&second), None);
    }

    #[test]
    fn a_ledger_survives_its_config_map_and_a_later_format_is_refused() {
        let mut ledger = Ledger::default();
        serve(&mut ledger, "{}", &[Kind::SECRET]);
        let mut stored = ledger.config_map("operon-system", "widgets");
        let read = |stored: &Value| Ledger::read(&Object::parse(&Kind::CONFIG_MAP, &stored.to_string()).unwrap());
        assert_eq!(read(&stored), Ok(ledger));
        stored["data"]["format"] = "2".into();
        assert!(read(&stored).unwrap_err().contains("format"));
    }
}
