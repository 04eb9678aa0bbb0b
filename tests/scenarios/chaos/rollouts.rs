//! Revisions, good and bad, and the loss of the host's records, amid the rest of the chaos.

use std::collections::{BTreeMap, BTreeSet};

use super::Chaos;
use crate::harness::{audit::Write, *};

const BAD_IMAGE: &str = "broken-by-revision-";

impl Chaos {
    /// The API server may be restarting, and then the blow is lost.
    async fn patch_plugin(&self, patch: Value) -> bool {
        self.world.api.merge(&Kind::PLUGIN, &Name::cluster("dotnetapp"), &patch).await.is_ok()
    }

    pub(super) async fn change_revision(&mut self, is_good: bool) -> &'static str {
        self.revisions += 1;
        let bad =
            json!({ "spec": { "containers": [{ "name": "app", "image": format!("{BAD_IMAGE}{}", self.revisions) }] } });
        let config =
            json!({ "env": { "REVISION": self.revisions.to_string() }, "podTemplatePatch": (!is_good).then_some(bad) });
        // On a busy machine, the controllers can take longer than a short deadline to get over a restart.
        let rollout = json!({ "bake": "500ms", "deadline": if is_good { "60s" } else { "8s" }, "maxInFlight": 50 });
        let patch = json!({ "spec": { "config": config, "rollout": rollout } });
        eventually("a new revision", async || when(self.patch_plugin(patch.clone()).await, |is_done| *is_done)).await;
        self.is_revision_good = is_good;
        if is_good { "good revisions" } else { "bad revisions" }
    }

    /// The environment variable that marks a container as rendered by the newest revision.
    pub(super) fn revision_variable(&self) -> Value {
        json!({ "name": "REVISION", "value": self.revisions.to_string() })
    }

    pub(super) async fn await_the_first_wave(&mut self) {
        let variable = self.revision_variable();
        eventually("the first wave", async || {
            self.replace_ended_hosts().await;
            let_pass(0.5).await;
            let has_moved = self.world.audit().iter().any(|write| {
                write.resource == "deployments"
                    && write.succeeded()
                    && items(&container(&write.body)["env"]).contains(&variable)
            });
            when(has_moved, |has_moved| *has_moved)
        })
        .await;
    }

    pub(super) async fn lose_a_record(&mut self) -> &'static str {
        let ledger = "configmap plugin-dotnetapp --namespace=operon-system";
        let (what, command) = match self.random.u8(..4) {
            0 => ("deleted blobs", "delete configmap --namespace=operon-system --selector=operon.dev/blob".into()),
            1 => ("damaged ledgers", format!(r#"patch {ledger} --type=merge -p {{"data":{{"ledger":"{{"}}}}"#)),
            2 => ("deleted ledgers", format!("delete {ledger}")),
            _ => {
                self.hosts.iter_mut().for_each(|(host, _)| host.kill());
                ("ledgers deleted while no host ran", format!("delete {ledger}"))
            }
        };
        // Another blow may have taken the object first.
        self.world.kubectl(&command.split(' ').collect::<Vec<_>>()).await;
        what
    }

    /// Does what the Plugin asks of a person, who never vouches for a bad revision. True once the spec's serves.
    pub(super) async fn attend_to_the_plugin(&mut self) -> bool {
        let Ok(Some(plugin)) = self.world.api.get(&Kind::PLUGIN, &Name::cluster("dotnetapp")).await else {
            return false;
        };
        let plugin = plugin.value();
        let ready = condition(&plugin, "Ready");
        match text(&ready["reason"]) {
            "LedgerUnreadable" => {
                let advice = text(&ready["message"]).split_once("Run: kubectl ").unwrap().1;
                self.world.kubectl(&advice.split(' ').collect::<Vec<_>>()).await;
            }
            _ if !self.is_revision_good || !is_observed(&plugin) => {}
            "AwaitingApproval" => {
                self.patch_plugin(annotation("operon.dev/approve", plugin["status"]["approval"].clone())).await;
            }
            "RolledBack" | "ParentsBehind" => {
                let anew = self.random.u32(..).to_string();
                self.patch_plugin(annotation("operon.dev/retry", anew)).await;
            }
            _ => {}
        }
        is_ready(&plugin)
    }
}

/// By bad revision, the apps whose Deployments were written with its image.
pub fn reach_of_bad_revisions(audit: &[Write]) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut reach: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for write in audit.iter().filter(|write| write.resource == "deployments" && write.succeeded()) {
        if let Some(revision) = text(&container(&write.body)["image"]).strip_prefix(BAD_IMAGE) {
            reach.entry(revision).or_default().insert(write.name.as_str());
        }
    }
    reach
}
