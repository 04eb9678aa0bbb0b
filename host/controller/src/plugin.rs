//! The life cycle of each Plugin. Followers load and watch too, so that one can take over at once.

mod access;
mod admission;
mod installed_crd;
mod job;
mod lineup;
mod load;
mod preflight;
mod records;
pub mod removal;
mod report;
mod restore;
mod sources;
mod waves;

use std::{collections::HashMap, sync::Arc, time::Duration};

use operon_core::{
    kind::{Kind, Name},
    names,
    object::Object,
    plugin::Spec,
    problem::{Problem, Reason},
};
use tokio::task::JoinSet;
use tracing::Instrument;

use self::{admission::Admission, job::Retry, lineup::Lineup, records::Records};
use crate::{cache::Ticket, host::Host};

/// How often a Plugin is looked at when nothing announces a change. A look that finds nothing sends no request.
const TICK: Duration = Duration::from_secs(1);
const BUSY_TICK: Duration = Duration::from_millis(200);

/// Runs one supervisor for each Plugin, so that a slow or broken one costs the others nothing.
pub async fn supervise_all(host: Arc<Host>) {
    let (mut changed, mut supervisors, mut running) = (host.changed.subscribe(), JoinSet::new(), HashMap::new());
    loop {
        for plugin in host.plugins.all().into_iter().filter(|_| host.ledgers.is_synced()) {
            let name = &plugin.name.name;
            if !running.values().any(|known| known == name) {
                let span = tracing::error_span!("plugin", plugin = name);
                running
                    .insert(supervisors.spawn(Supervisor::new(&host, name).run().instrument(span)).id(), name.clone());
            }
        }
        tokio::select! {
            _ = changed.changed() => {}
            Some(ended) = supervisors.join_next_with_id() => {
                running.remove(&ended.as_ref().map_or_else(|panic| panic.id(), |(id, ())| *id));
                if ended.is_err() {
                    tokio::time::sleep(TICK).await;
                }
            }
        }
    }
}

struct Supervisor {
    host: Arc<Host>,
    name: String,
    records: Records,
    lineup: Lineup,
    admission: Admission,
    waves: waves::Waves,
    /// The token that the last look found to be waiting for approval.
    approval: Option<String>,
    /// The CRD's and the rights' state for the revision that serves.
    upkeep: Retry,
    removal: Retry,
    reporter: report::Reporter,
}

impl Supervisor {
    fn new(host: &Arc<Host>, name: &str) -> Self {
        Self {
            host: host.clone(),
            name: name.into(),
            records: Records::new(host, name),
            lineup: Lineup::new(host, name),
            admission: Admission::default(),
            waves: waves::Waves::default(),
            approval: None,
            upkeep: Retry::default(),
            removal: Retry::default(),
            reporter: report::Reporter::default(),
        }
    }

    async fn run(mut self) {
        let host = self.host.clone();
        let mut changed = host.changed.subscribe();
        while let Some(plugin) = host.plugins.get(&Name::cluster(&self.name)) {
            let leading = host.leadership.is_held();
            if !leading {
                self.follow(&plugin);
            } else if !host.stop.is_cancelled() {
                let outcome = if plugin.deleting { self.remove(&plugin).await } else { self.lead(&plugin).await };
                self.report(&plugin, outcome.err()).await;
            }
            tokio::select! {
                _ = changed.changed() => {}
                () = host.leadership.acquired(), if !leading => {}
                () = tokio::time::sleep(if self.waves.is_busy { BUSY_TICK } else { TICK }) => {}
            }
        }
        // Someone stripped the finalizer. The parents must not be left with theirs.
        if host.leadership.is_held()
            && self.records.ledger.serving.is_some()
            && let Err(problem) = self.clean_up().await
        {
            tracing::warn!("{problem}");
        }
    }

    fn follow(&mut self, plugin: &Object) {
        if self.records.follow().is_ok() {
            self.lineup.arrange(&self.records.ledger, Spec::of(plugin).ok().as_ref());
        }
    }

    /// Serving comes first, and goes on whatever is wrong with the spec.
    async fn lead(&mut self, plugin: &Arc<Object>) -> Result<(), Problem> {
        self.approval = None;
        self.records.refresh().await?;
        self.notice_restore(plugin).await?;
        let spec = Spec::of(plugin)
            .map_err(|why| Problem::new(Reason::InvalidConfig, format!("the spec is unreadable: {why}")));
        self.lineup.arrange(&self.records.ledger, spec.as_ref().ok());
        self.lineup.work(plugin.is_paused());
        if plugin.is_paused() {
            self.waves.restart_clocks();
            return Err(Problem::new(
                Reason::Paused,
                format!("Nothing is written while the annotation {} is true", names::PAUSED),
            ));
        }
        if !plugin.has_finalizer() {
            let ticket = Ticket::now();
            let stored = self.host.api.set_finalizer(&Kind::PLUGIN, plugin, true).await;
            self.host.plugins.note(ticket, &Arc::new(stored.map_err(|error| error.problem("add the finalizer"))?));
        }

        let spec = spec?;
        self.obey(plugin, &spec).await?;
        let admitted = self.admit(plugin, &spec).await;
        self.lineup.arrange(&self.records.ledger, Some(&spec));
        let rolled = self.roll(plugin, &spec).await;
        self.lineup.arrange(&self.records.ledger, Some(&spec));
        self.lineup.work(false);
        self.keep_up().await?;
        match (admitted, rolled) {
            // A refusal is final only once its parents are back.
            (Err(refusal), Err(back))
                if matches!(refusal.reason, Reason::RolledBack | Reason::Undone)
                    && self.records.ledger.target().is_none() =>
            {
                Err(Problem::new(Reason::RollingBack, format!("{back}. {refusal}")))
            }
            (Err(mut problem), rolled) => {
                if let Some(earlier) = rolled.err().filter(|_| self.records.ledger.target().is_some()) {
                    problem.message = format!("{problem}. An earlier rollout stands still: {earlier}");
                }
                if let Some(serving) = self
                    .records
                    .ledger
                    .serving
                    .as_ref()
                    .filter(|serving| self.lineup.is_loaded(serving) && !problem.reason.is_transient())
                {
                    problem.message = format!("Revision {serving} goes on serving. {problem}");
                }
                Err(problem)
            }
            (Ok(()), rolled) => self.lineup.health().and(rolled),
        }
    }

    /// Keeps the serving revision's CRD installed, and notices when its rights have gone.
    async fn keep_up(&mut self) -> Result<(), Problem> {
        let (Some(fleet), Some(crd)) = (self.lineup.fleet(), self.records.ledger.crd.clone()) else { return Ok(()) };
        if !self.upkeep.is_due() {
            return self.upkeep.last();
        }
        let was_amiss = self.upkeep.last().is_err();
        let mut outcome = match self.lineup.crd_watch().filter(|watch| watch.is_synced()) {
            Some(watch) => installed_crd::keep(&self.host, &self.name, &crd, watch, &fleet).await,
            None => Ok(()),
        };
        if outcome.as_ref().is_err_and(|problem| problem.reason == Reason::Forbidden)
            || was_amiss
            || access::is_in_doubt(&fleet)
        {
            let reach = self.records.ledger.reach_in_use();
            outcome = access::check_rights(&self.host, &self.name, &crd.kind, &reach).await.and(outcome);
        }
        if was_amiss && outcome.is_ok() {
            fleet.retry_all();
        }
        let emptied = self.lineup.emptied_kinds(&self.records.ledger);
        if outcome.is_ok() && !emptied.is_empty() {
            outcome = self.records.update(|ledger| ledger.retired_kinds.retain(|kind| !emptied.contains(kind))).await;
        }
        self.upkeep.record(outcome)
    }
}
