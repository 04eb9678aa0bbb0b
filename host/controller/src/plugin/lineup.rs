//! Keeps a fleet running as the ledger says: the right revision loaded, the right kinds watched.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use operon_core::{
    kind::{Kind, Name},
    ledger::Ledger,
    limits::Limits,
    names,
    output::Rules,
    plugin::Spec,
    problem::{Problem, Reason},
    program::Program,
};
use tokio_util::task::AbortOnDropHandle;

use super::{job::Job, load};
use crate::{
    api::Selection,
    fleet::{Fleet, Serving},
    host::Host,
    watch::Watch,
};

/// A watch that fails for less than this isn't worth a condition.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Lineup {
    host: Arc<Host>,
    plugin: String,
    running: Option<Running>,
    loading: Option<Loading>,
    /// Replaced revisions that a reconcile may still be using, and when the last of them was seen in use.
    outgoing: (Vec<Weak<Serving>>, Instant),
}

struct Running {
    fleet: Arc<Fleet>,
    crd: Watch,
    workers: Option<AbortOnDropHandle<()>>,
}

struct Loading {
    revision: String,
    limits: Limits,
    job: Job<Arc<Program>>,
}

impl Lineup {
    pub fn new(host: &Arc<Host>, plugin: &str) -> Self {
        Self {
            host: host.clone(),
            plugin: plugin.into(),
            running: None,
            loading: None,
            outgoing: (Vec::new(), Instant::now()),
        }
    }

    pub fn fleet(&self) -> Option<Arc<Fleet>> {
        self.running.as_ref().map(|running| running.fleet.clone())
    }

    pub fn crd_watch(&self) -> Option<&Watch> {
        self.running.as_ref().map(|running| &running.crd)
    }

    /// Hands over a program that was loaded for admission.
    pub fn offer(&mut self, revision: &str, limits: Limits, program: Arc<Program>) {
        self.loading = Some(Loading { revision: revision.into(), limits, job: Job::done(program) });
    }

    pub fn arrange(&mut self, ledger: &Ledger, spec: Option<&Spec>) {
        let (Some(revision), Some(crd)) = (ledger.serving(), &ledger.crd) else { return self.stop() };
        if self.fleet().is_some_and(|fleet| fleet.parents.kind != crd.kind) {
            self.stop();
        }
        let limits = spec.map(|spec| spec.limits).unwrap_or_default();
        if self.loading.as_ref().is_none_or(|loading| loading.revision != revision.id || loading.limits != limits) {
            let (wanted, config) = (revision.clone(), spec.map(load::config_text));
            let job = Job::start(&self.host, move |host| load::stored(host, wanted.clone(), config.clone(), limits));
            self.loading = Some(Loading { revision: revision.id.clone(), limits, job });
        }
        let host = &self.host;
        let running = self.running.get_or_insert_with(|| {
            let (selection, changed) = (Selection::named(&Name::cluster(&crd.kind.resource())), host.changed.clone());
            let crd_watch = Watch::start(&host.api, &Kind::CRD, selection, host.options.watch_timeout, move |_, _| {
                changed.send_replace(())
            });
            Running { fleet: Fleet::start(host, &self.plugin, &crd.kind), crd: crd_watch, workers: None }
        });
        let fleet = running.fleet.clone();
        fleet.watch_children(&ledger.watched_kinds());

        let current = fleet.serving();
        let same_revision = current.as_ref().filter(|current| current.revision == revision.id);
        // Limits that the revision can't load under leave it running under the ones before.
        let program = self.program().ok().or_else(|| same_revision.map(|current| current.program.clone()));
        let next = program.map(|program| Serving {
            revision: revision.id.clone(),
            program,
            rules: Rules {
                plugin: self.plugin.clone(),
                host_namespace: self.host.options.namespace.clone(),
                granted_namespaces: spec.map(|spec| spec.grants.namespaces.clone()).unwrap_or_default(),
                max_children: limits.children as usize,
            },
        });
        let identity = |serving: &Serving| (Arc::as_ptr(&serving.program), serving.rules.clone());
        if current.as_deref().map(identity) != next.as_ref().map(identity) {
            self.outgoing.0.extend(current.as_ref().map(Arc::downgrade));
            fleet.serve(next.map(Arc::new));
        }
    }

    pub fn program(&self) -> Result<Arc<Program>, Problem> {
        let loading = self.loading.as_ref().ok_or_else(|| Problem::new(Reason::Starting, "No revision serves yet"))?;
        loading.job.outcome(&format!("Loading revision {}", loading.revision))
    }

    /// Starts the workers. Only the leader does, once it has confirmed the ledger.
    pub fn work(&mut self, paused: bool) {
        let Some(Running { fleet, crd, workers }) = &mut self.running else { return };
        let is_anothers =
            crd.all().iter().any(|live| live.annotation(names::PLUGIN).is_some_and(|holder| holder != self.plugin));
        fleet.set_frozen(paused || is_anothers || !crd.is_synced());
        workers.get_or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(fleet.clone().work())));
    }

    pub fn stop(&mut self) {
        self.loading = None;
        if let Some(running) = self.running.take() {
            running.fleet.set_frozen(true);
        }
    }

    /// Why the fleet isn't being served in full.
    pub fn health(&self) -> Result<(), Problem> {
        self.program()?;
        let watches = self.fleet().map(|fleet| fleet.watches()).unwrap_or_default();
        for watch in &watches {
            if let Some(trouble) = watch.trouble().filter(|trouble| trouble.since.elapsed() > PATIENCE) {
                return Err(Problem::new(
                    Reason::WatchStale,
                    format!("the watch of {} is stale: {}", watch.kind.resource(), trouble.message),
                ));
            }
        }
        match watches.iter().find(|watch| !watch.is_synced()) {
            Some(watch) => Err(Problem::new(Reason::Starting, format!("Listing {}", watch.kind.resource()))),
            None => Ok(()),
        }
    }

    /// The retired kinds of which no child is left, and none can still be on its way.
    pub fn emptied_kinds(&mut self, ledger: &Ledger) -> Vec<Kind> {
        let (outgoing, last_used) = &mut self.outgoing;
        if !outgoing.is_empty() {
            outgoing.retain(|serving| serving.strong_count() > 0);
            *last_used = Instant::now();
        }
        let Some(Running { fleet, .. }) = self.running.as_ref().filter(|_| last_used.elapsed() > PATIENCE) else {
            return Vec::new();
        };
        let is_empty = |watch: &Watch| match watch.trouble() {
            Some(trouble) => trouble.code == Some(404),
            None => {
                let parent_kind = &fleet.parents.kind.name;
                watch.is_synced()
                    && !watch
                        .all()
                        .iter()
                        .any(|child| child.controller.as_ref().is_some_and(|owner| owner.kind == *parent_kind))
            }
        };
        let retired = fleet.child_watches().into_iter().filter(|watch| ledger.retired_kinds.contains(&watch.kind));
        retired.filter(|watch| is_empty(watch)).map(|watch| watch.kind.clone()).collect()
    }
}

impl Drop for Lineup {
    fn drop(&mut self) {
        self.stop();
    }
}
