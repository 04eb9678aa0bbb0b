//! When a Plugin goes, its workloads, its CRD and its objects stay, and nothing is left waiting for it.

use operon_client::parents::release_parents;
use operon_core::{
    k8s::{kind::Kind, object::Object, rejection::Meaning},
    problem::{Problem, Reason},
    progress::{Phase, Progress},
};

use super::{Standing, Supervisor};

impl Supervisor {
    pub(super) async fn remove(&mut self, plugin: &Object) -> Standing {
        self.runner.stop();
        if !plugin.has_finalizer() {
            return Ok(Progress::pending(Phase::Removing, "Other finalizers hold the Plugin"));
        }
        let catalog = &self.shared.catalog;
        if catalog.may_hold_entries_of(&self.name) {
            catalog.review();
            let why = catalog.problem().map(|problem| format!(": {problem}")).unwrap_or_default();
            return Ok(Progress::pending(Phase::Removing, format!("Waiting for the catalog entries to go{why}")));
        }
        if !self.removal.is_due() {
            return self.removal.last().map(Progress::Done);
        }
        let mut outcome = self.clean_up().await;
        if outcome.is_ok() {
            let freed = self.shared.api.set_finalizer(&Kind::PLUGIN, plugin, false).await;
            outcome = freed.map(drop).map_err(|error| error.problem("remove the finalizer"));
        }
        self.removal.record(outcome)?;
        Ok(Progress::pending(Phase::Removing, "The Plugin is being removed"))
    }

    pub(super) async fn clean_up(&mut self) -> Result<(), Problem> {
        self.runner.stop();
        self.shared.catalog.review();
        self.store.read().await?;
        if let Some(crd) = &self.store.ledger.crd {
            let released = release_parents(
                &self.shared.api,
                &self.shared.access.accounts.of_plugin(&self.name),
                &self.name,
                &crd.kind,
            )
            .await;
            released.map_err(|error| match error.meaning() {
                Meaning::Forbidden => {
                    let (resource, command) = (crd.kind.resource(), self.shared.access.command("uninstall", &self.name));
                    let message = format!("the plugin can no longer patch {resource} to release their finalizers. To finish, run: {command}");
                    Problem::new(Reason::MissingRbac, message)
                }
                _ => error.problem("release the parents' finalizers"),
            })?;
        }
        self.store.delete().await
    }
}
