//! Keeps a fleet running as the ledger says: the right revisions loaded, the right kinds watched.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use operon_core::{
    kind::{Kind, Name},
    ledger::Ledger,
    limits::Limits,
    names,
    object::Object,
    output::Rules,
    plugin::Spec,
    problem::{Problem, Reason},
    program::Program,
};
use tokio_util::task::AbortOnDropHandle;

use super::{job::Job, load};
use crate::{
    api::Selection,
    fleet::{Fleet, Roster, Serving},
    host::Host,
    watch::Watch,
};

/// A watch that fails for less than this isn't worth a condition.
pub const PATIENCE: Duration = Duration::from_secs(5);

pub struct Lineup {
    host: Arc<Host>,
    plugin: String,
    running: Option<Running>,
    /// By revision.
    loading: BTreeMap<String, (Limits, Job<Arc<Program>>)>,
    /// Replaced revisions that a reconcile may still be using, and when the last of them was seen in use.
    outgoing: (Vec<Weak<Serving>>, Instant),
}

struct Running {
    fleet: Arc<Fleet>,
    crd: Watch,
    workers: Option<AbortOnDropHandle<()>>,
}

impl Lineup {
    pub fn new(host: &Arc<Host>, plugin: &str) -> Self {
        Self {
            host: host.clone(),
            plugin: plugin.into(),
            running: None,
            loading: BTreeMap::new(),
            outgoing: (Vec::new(), Instant::now()),
        }
    }

    pub fn fleet(&self) -> Option<Arc<Fleet>> {
        self.running.as_ref().map(|running| running.fleet.clone())
    }

    /// The fleet, once its caches are full and no revision is still loading. One that has failed to load holds
    /// nothing up, since replacing it may be the point.
    pub fn settled_fleet(&self) -> Result<Arc<Fleet>, Problem> {
        if let Some(loading) = self
            .loading
            .keys()
            .find_map(|id| self.program(id).err().filter(|problem| problem.reason == Reason::Starting))
        {
            return Err(loading);
        }
        let fleet = self.fleet().ok_or_else(|| Problem::new(Reason::Starting, "No revision serves yet"))?;
        let is_awaited = |watch: &Arc<Watch>| {
            !watch.is_synced()
                && (watch.kind == fleet.parents.kind
                    || watch.trouble().is_none_or(|trouble| trouble.since.elapsed() < PATIENCE))
        };
        match fleet.watches().into_iter().find(is_awaited) {
            Some(watch) => Err(Problem::new(Reason::Starting, format!("Listing {}", watch.kind.resource()))),
            None => Ok(fleet),
        }
    }

    pub fn crd_watch(&self) -> Option<&Watch> {
        self.running.as_ref().map(|running| &running.crd)
    }

    /// Hands over a program that was loaded for admission.
    pub fn offer(&mut self, revision: &str, limits: Limits, program: Arc<Program>) {
        self.loading.insert(revision.into(), (limits, Job::done(program)));
    }

    pub fn rules(&self, spec: Option<&Spec>) -> Rules {
        Rules::new(&self.plugin, &self.host.options.namespace, spec)
    }

    pub fn arrange(&mut self, ledger: &Ledger, spec: Option<&Spec>) {
        let (Some(default), Some(crd)) = (&ledger.serving, &ledger.crd) else { return self.stop() };
        if self.fleet().is_some_and(|fleet| fleet.parents.kind != crd.kind) {
            self.stop();
        }
        self.load(ledger, spec);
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

        let (current, rules) = (fleet.roster(), self.rules(spec));
        let serving = |id: &String| {
            let before = current.loaded.get(id);
            // Limits that a revision can't load under leave it running under the ones before.
            let program = self.program(id).ok().or_else(|| Some(before?.program.clone()))?;
            let same = before.filter(|before| Arc::ptr_eq(&before.program, &program) && before.rules == rules);
            Some((
                id.clone(),
                same.cloned()
                    .unwrap_or_else(|| Arc::new(Serving { revision: id.clone(), program, rules: rules.clone() })),
            ))
        };
        let loaded: BTreeMap<_, _> = self.loading.keys().filter_map(serving).collect();
        let is_kept = |(id, old): &(&String, &Arc<Serving>)| loaded.get(*id).is_some_and(|new| Arc::ptr_eq(old, new));
        let replaced: Vec<_> =
            current.loaded.iter().filter(|entry| !is_kept(entry)).map(|(_, old)| Arc::downgrade(old)).collect();
        let finalizing =
            ledger.in_use().filter(|revision| revision.finalizes).map(|revision| revision.id.clone()).collect();
        if !replaced.is_empty()
            || current.finalizing != finalizing
            || loaded.len() != current.loaded.len()
            || current.default != *default
            || current.placement != ledger.placement
        {
            self.outgoing.0.extend(replaced);
            fleet.serve(Roster { default: default.clone(), placement: ledger.placement.clone(), loaded, finalizing });
        }
    }

    fn load(&mut self, ledger: &Ledger, spec: Option<&Spec>) {
        let limits = spec.map(|spec| spec.limits).unwrap_or_default();
        self.loading.retain(|id, (under, _)| *under == limits && ledger.in_use().any(|revision| revision.id == *id));
        for revision in ledger.in_use() {
            self.loading.entry(revision.id.clone()).or_insert_with(|| {
                let (wanted, config) = (revision.clone(), spec.map(load::config_text));
                (limits, Job::start(&self.host, move |host| load::stored(host, wanted.clone(), config.clone(), limits)))
            });
        }
    }

    pub fn program(&self, revision: &str) -> Result<Arc<Program>, Problem> {
        let loading = format!("Loading revision {revision}");
        self.loading
            .get(revision)
            .map_or_else(|| Err(Problem::new(Reason::Starting, &loading)), |(_, job)| job.outcome(&loading))
    }

    /// Under the present limits, or still under earlier ones.
    pub fn is_loaded(&self, revision: &str) -> bool {
        self.fleet().is_some_and(|fleet| fleet.roster().loaded.contains_key(revision))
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
        self.loading.clear();
        if let Some(running) = self.running.take() {
            running.fleet.set_frozen(true);
        }
    }

    /// Why the fleet isn't being served in full.
    pub fn health(&self) -> Result<(), Problem> {
        let roster = self.fleet().map(|fleet| fleet.roster()).unwrap_or_default();
        for id in self.loading.keys() {
            self.program(id).map_err(|mut problem| {
                if roster.loaded.contains_key(id) && problem.reason != Reason::Starting {
                    problem.message.push_str(&format!(
                        ". Revision {id} goes on under its earlier limits, until the host restarts"
                    ));
                }
                problem
            })?;
        }
        for watch in self.fleet().map(|fleet| fleet.watches()).unwrap_or_default() {
            if let Some(trouble) = watch.trouble().filter(|trouble| trouble.since.elapsed() > PATIENCE) {
                return Err(Problem::new(
                    Reason::WatchStale,
                    format!("the watch of {} is stale: {}", watch.kind.resource(), trouble.message),
                ));
            }
        }
        self.settled_fleet().map(drop)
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
                let has_parent = |child: &Object| {
                    child
                        .parent_name(&fleet.parents.kind)
                        .is_some_and(|parent| child.controller.is_some() || fleet.parents.get(&parent).is_some())
                };
                watch.is_synced() && !watch.all().iter().any(|child| has_parent(child))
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
