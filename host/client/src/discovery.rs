//! Asks the API server for its version, and which kinds it serves.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use operon_core::{
    guest::description::Reach,
    json::{items, text},
    k8s::{
        builtin,
        facts::{self, ClusterFacts},
        kind::Kind,
    },
};
use serde_json::{Value, json};

use crate::api::{self, Api};

/// The answers so far.
#[derive(Default)]
pub struct Discovery {
    version: Option<String>,
    /// The resources of each group and version. `None` where the server has failed to say, as for an API behind it
    /// that is down. Such kinds are taken to be served.
    resources: HashMap<String, Option<Vec<Value>>>,
    /// As in [`ClusterFacts::apis`], once all have been asked about.
    apis: Option<Arc<BTreeSet<String>>>,
}

impl Discovery {
    /// The facts for one plugin, asked afresh.
    pub async fn facts_for(api: &Api, reach: &Reach) -> api::Result<ClusterFacts> {
        let mut discovery = Self::default();
        discovery.ask(api, reach.kinds(), reach.discovers).await?;
        Ok(discovery.facts(reach).unwrap_or_default())
    }

    /// An error leaves the earlier answer in place, so that no outage makes a kind seem to have gone.
    pub async fn ask(&mut self, api: &Api, kinds: impl Iterator<Item = &Kind>, lists_all: bool) -> api::Result<()> {
        let mut paths: BTreeSet<_> = kinds.map(path).collect();
        if lists_all {
            let listed = api.get_path("/apis").await?;
            let versions = items(&listed["groups"]).iter().flat_map(|group| items(&group["versions"]));
            paths.extend(versions.map(|version| format!("/apis/{}", text(&version["groupVersion"]))));
            paths.extend(self.resources.keys().cloned().chain(["/api/v1".into()]));
        }
        self.version = Some(text(&api.get_path("/version").await?["gitVersion"]).into());
        for path in paths {
            match api.get_path(&path).await {
                Ok(served) => drop(self.resources.insert(path, Some(items(&served["resources"]).into()))),
                Err(error) if error.is_not_found() => drop(self.resources.insert(path, Some(Vec::new()))),
                Err(api::Error::Rejected(rejection)) if rejection.code == 503 => {
                    self.resources.entry(path).or_default();
                }
                Err(error) => return Err(error),
            }
        }
        if lists_all || self.knows_all() {
            self.apis = Some(Arc::new(self.served().collect()));
        }
        Ok(())
    }

    pub fn knows_all(&self) -> bool {
        self.apis.is_some()
    }

    fn served(&self) -> impl Iterator<Item = String> {
        let served =
            self.resources.iter().filter(|(_, served)| served.as_ref().is_none_or(|served| !served.is_empty()));
        served.flat_map(|(path, served)| {
            let version = path.splitn(3, '/').last().unwrap_or_default();
            let kinds = served.iter().flatten().map(move |resource| format!("{version}/{}", text(&resource["kind"])));
            kinds.chain([version.to_owned()])
        })
    }

    pub fn knows(&self, kind: &Kind) -> bool {
        self.version.is_some() && self.resources.contains_key(&path(kind))
    }

    pub fn lacks(&self, kind: &Kind) -> bool {
        let is_it = |resource: &Value| {
            resource["name"] == *kind.plural
                && resource["kind"] == *kind.name
                && resource["namespaced"] == kind.namespaced
        };
        self.resources.get(&path(kind)).and_then(Option::as_ref).is_some_and(|served| !served.iter().any(is_it))
    }

    /// `None` until all of these kinds have been asked about.
    pub fn facts(&self, reach: &Reach) -> Option<ClusterFacts> {
        let lacks = reach.kinds().filter(|kind| self.lacks(kind)).map(facts::label).collect();
        let apis = if reach.discovers { Some(self.apis.clone()?) } else { None };
        Some(ClusterFacts { version: self.version.clone()?, lacks, apis })
            .filter(|_| reach.kinds().all(|kind| self.knows(kind)))
    }

    /// Why no CRD will ever bring a kind that is lacking: the cluster has it otherwise, or it is a mistyped built-in.
    pub fn mistake(&self, kind: &Kind) -> Option<String> {
        let served = self.resources.get(&path(kind))?.as_ref().filter(|_| self.lacks(kind))?;
        let is_alike = |resource: &&Value| {
            !text(&resource["name"]).contains('/')
                && (resource["name"] == *kind.plural || resource["kind"] == *kind.name)
        };
        let scope = |is_namespaced| if is_namespaced { "namespaced" } else { "cluster-scoped" };
        let hint = match served.iter().find(is_alike) {
            Some(real) => {
                format!(
                    "It has a {} {} as {}",
                    scope(real["namespaced"] == true),
                    text(&real["kind"]),
                    text(&real["name"])
                )
            }
            None => builtin::faults(&json!({ "apiVersion": kind.api_version, "kind": kind.name })).pop()?.message,
        };
        let Kind { api_version, name, plural, namespaced } = kind;
        Some(format!(
            "the cluster doesn't serve a {} kind {name} as {plural} in {api_version}. {hint}",
            scope(*namespaced)
        ))
    }
}

fn path(kind: &Kind) -> String {
    format!("/{}/{}", if kind.group().is_empty() { "api" } else { "apis" }, kind.api_version)
}
