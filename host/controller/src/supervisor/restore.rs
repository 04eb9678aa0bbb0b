//! A Plugin that comes back from a backup, before or after its ledger.

use std::sync::Arc;

use operon_client::cache::Ticket;
use operon_core::{
    k8s::{kind::Kind, names, object::Object},
    problem::Reason,
    progress::{Phase, Progress},
    revision::ledger::{Event, Ledger},
};
use serde_json::json;

use super::{Standing, Supervisor};
use crate::runtime::now;

impl Supervisor {
    /// Without its ledger, a restored spec would be all that is known: a backup's parents don't say what they run.
    pub(super) async fn notice_restore(&mut self, plugin: &Object) -> Standing {
        let (recorded, has_ledger) = (plugin.annotation(names::RECORDED), self.store.ledger.serving.is_some());
        if recorded == Some(&plugin.uid) || (recorded.is_none() && !has_ledger) {
            return Ok(Progress::Done(()));
        }
        if !has_ledger {
            let message = format!(
                "This Plugin is a restored or copied one, and waits for its ConfigMap {}. To go on without it, \
                 run: kubectl annotate plugin {} {}-",
                Ledger::name(&self.shared.namespace, &self.name),
                self.name,
                names::RECORDED
            );
            return Ok(Progress::pending(Phase::AwaitingLedger, message));
        }
        if recorded.is_some() {
            self.store.update(stop_rollout).await?;
        }
        if !plugin.is_paused() {
            let (ticket, patch) =
                (Ticket::now(), json!({ "metadata": { "annotations": { names::RECORDED: plugin.uid } } }));
            let marked = self.shared.api.merge(&Kind::PLUGIN, &plugin.name, &patch).await;
            self.shared
                .watches
                .plugins
                .note(ticket, &Arc::new(marked.map_err(|error| error.problem("annotate the Plugin"))?));
        }
        Ok(Progress::Done(()))
    }
}

/// Parents that are missing or starting can't gate a revision, which would then reach them all unproven.
fn stop_rollout(ledger: &mut Ledger) {
    let waiting = ledger.candidate.as_ref().map(|candidate| candidate.revision.id.clone());
    ledger.placement.permit = None;
    for id in ledger.placement.rollout.take().map(|rollout| rollout.target).into_iter().chain(waiting) {
        if ledger.refusal(&id).is_none() && ledger.serving.as_ref() != Some(&id) {
            let message = format!("Revision {id} was undone, since it hadn't been rolled out when the backup was made");
            ledger.note(&id, Event::Refused(Reason::Undone), &message, &now());
        }
    }
}
