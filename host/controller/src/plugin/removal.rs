//! When a Plugin goes, its workloads, its CRD and its objects stay, and nothing is left waiting for it.

use operon_core::{
    kind::{Kind, Name},
    names,
    object::Object,
    problem::{Problem, Reason},
    rejection::Meaning,
};

use super::{Supervisor, access};
use crate::api::{self, Api, Selection};

/// Takes the host's finalizer off every parent, and returns how many had it. A CRD that another Plugin serves now is
/// left to that one.
pub async fn release_parents(own: &Api, as_plugin: &Api, plugin: &str, kind: &Kind) -> api::Result<usize> {
    let crd = own.get(&Kind::CRD, &Name::cluster(&kind.resource())).await?;
    if crd.is_none_or(|crd| crd.annotation(names::PLUGIN).is_some_and(|holder| holder != plugin)) {
        return Ok(0);
    }
    let mut released = 0;
    for mut parent in as_plugin.list_metadata(kind, &Selection::default()).await? {
        while parent.has_finalizer() {
            match as_plugin.set_finalizer(kind, &parent, false).await {
                Ok(_) => released += 1,
                Err(error) if error.meaning() == Meaning::Stale => {
                    if let Some(current) = as_plugin.get(kind, &parent.name).await? {
                        parent = current;
                        continue;
                    }
                }
                Err(error) if error.is_not_found() => {}
                Err(error) => return Err(error),
            }
            break;
        }
    }
    Ok(released)
}

impl Supervisor {
    pub(super) async fn remove(&mut self, plugin: &Object) -> Result<(), Problem> {
        self.lineup.stop();
        if !plugin.has_finalizer() {
            return Err(Problem::new(Reason::Removing, "Other finalizers hold the Plugin"));
        }
        let catalog = &self.host.catalog;
        if catalog.may_hold_entries_of(&self.name) {
            catalog.review();
            let why = catalog.problem().map(|problem| format!(": {problem}")).unwrap_or_default();
            return Err(Problem::new(Reason::Removing, format!("Waiting for the catalog entries to go{why}")));
        }
        if !self.removal.is_due() {
            return self.removal.last();
        }
        let mut outcome = self.clean_up().await;
        if outcome.is_ok() {
            let freed = self.host.api.set_finalizer(&Kind::PLUGIN, plugin, false).await;
            outcome = freed.map(drop).map_err(|error| error.problem("remove the finalizer"));
        }
        self.removal.record(outcome)?;
        Err(Problem::new(Reason::Removing, "The Plugin is being removed"))
    }

    pub(super) async fn clean_up(&mut self) -> Result<(), Problem> {
        self.lineup.stop();
        self.host.catalog.review();
        self.records.read().await?;
        if let Some(crd) = &self.records.ledger.crd {
            let released = release_parents(&self.host.api, &self.host.api_of(&self.name), &self.name, &crd.kind).await;
            released.map_err(|error| match error.meaning() {
                Meaning::Forbidden => {
                    let (resource, command) = (crd.kind.resource(), access::command(&self.host, "uninstall", &self.name));
                    let message = format!("the plugin can no longer patch {resource} to release their finalizers. To finish, run: {command}");
                    Problem::new(Reason::MissingRbac, message)
                }
                _ => error.problem("release the parents' finalizers"),
            })?;
        }
        self.records.delete().await
    }
}
