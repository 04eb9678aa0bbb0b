//! What the host remembers of a Plugin. It lives in a ConfigMap, since backups drop status.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    crd::Crd,
    description::Description,
    digest::Digest,
    json,
    kind::{Kind, Name},
    names,
    object::Object,
    plugin::Source,
    trust::Proof,
};

/// On each ledger, with the value `true`.
pub const LABEL: &str = "operon.dev/ledger";
const FORMAT: u32 = 1;
/// How many revisions are kept for going back to.
const KEPT: usize = 5;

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
    pub id: String,
    pub code: Code,
    pub config: Digest,
    pub version: String,
    /// Of the CRD as this revision describes it.
    pub crd: Digest,
    pub kinds: Vec<Kind>,
}

impl Revision {
    pub fn new(code: Code, config: Digest, description: &Description) -> Self {
        Self {
            id: Self::id(&code.digest, &config),
            code,
            config,
            version: description.version.clone(),
            crd: description.crd.digest(),
            kinds: description.child_kinds(),
        }
    }

    pub fn id(code: &Digest, config: &Digest) -> String {
        Digest::of(format!("{code} {config}")).short().into()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// Oldest first.
    pub revisions: Vec<Revision>,
    /// The id of the revision that serves.
    pub serving: Option<String>,
    /// The CRD as it is installed.
    pub crd: Option<Crd>,
    /// What the spec asks for, while it doesn't serve yet. `operon grant` reads here which rights it needs.
    pub candidate: Option<Candidate>,
    /// What each source turned out to be.
    pub resolved: Vec<Code>,
    /// Kinds that no serving revision writes, but of which children may be left.
    pub retired_kinds: Vec<Kind>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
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

    pub fn revision(&self, id: &str) -> Option<&Revision> {
        self.revisions.iter().find(|revision| revision.id == id)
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

    /// Records what the spec asks for, and forgets sources whose code no revision has.
    pub fn propose(&mut self, revision: Revision, parent: Kind) {
        let revisions = &self.revisions;
        self.resolved.retain(|known| {
            known.source != revision.code.source && revisions.iter().any(|kept| kept.code.digest == known.digest)
        });
        self.resolved.push(revision.code.clone());
        self.resolved.drain(..self.resolved.len().saturating_sub(2 * KEPT));
        self.candidate = Some(Candidate { revision, parent });
    }

    /// Makes a revision the one that serves.
    pub fn serve(&mut self, revision: Revision, crd: Crd) {
        let mut retired = self.watched_kinds();
        retired.retain(|old| !revision.kinds.iter().any(|kind| kind.is(old)));
        self.retired_kinds = retired;
        self.serving = Some(revision.id.clone());
        self.crd = Some(crd);
        self.candidate = None;
        self.revisions.retain(|kept| kept.id != revision.id);
        self.revisions.push(revision);
        self.revisions.drain(..self.revisions.len().saturating_sub(KEPT));
    }

    /// Every kind of which a parent may have children.
    pub fn watched_kinds(&self) -> Vec<Kind> {
        self.serving().into_iter().flat_map(|revision| &revision.kinds).chain(&self.retired_kinds).cloned().collect()
    }

    /// Every kind that serving, pruning or going back needs rights on.
    pub fn granted_kinds(&self) -> impl Iterator<Item = &Kind> {
        self.revisions.iter().flat_map(|revision| &revision.kinds).chain(&self.retired_kinds)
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
        ledger.serve(revision, description.crd);
    }

    #[test]
    fn a_dropped_kind_stays_watched_and_granted_after_its_revision_is_forgotten() {
        let mut ledger = Ledger::default();
        serve(&mut ledger, "first", &[Kind::CONFIG_MAP, Kind::SECRET]);
        for config in 0..KEPT {
            serve(&mut ledger, &config.to_string(), &[Kind::CONFIG_MAP]);
        }
        assert_eq!(ledger.watched_kinds(), [Kind::CONFIG_MAP, Kind::SECRET]);
        assert!(ledger.granted_kinds().any(|kind| *kind == Kind::SECRET));
        assert!(!ledger.blobs().any(|blob| *blob == Digest::of("first")));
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
