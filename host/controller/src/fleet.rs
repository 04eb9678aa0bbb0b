//! One plugin's parents: their watches, their queue and their workers.

mod carry_out;
mod memo;
mod needs;
mod pass;
mod precedence;
mod reconcile;
mod release;
mod roster;
mod survey;

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use futures::FutureExt;
use operon_core::{
    kind::{Kind, Name},
    names,
    object::Object,
};
use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;
use tracing::Instrument;

pub use self::{
    roster::{Roster, Serving},
    survey::children_of,
};
use crate::{
    api::{Api, Selection},
    cache::Cache,
    events::Events,
    host::Host,
    metrics::by_plugin,
    queue::{Cause, Priority, Queue},
    related::Related,
    watch::{Notice, Watch},
};

/// How many calls of one plugin run at once. One that spins can then take only so much from the others.
fn calls_at_once() -> usize {
    std::thread::available_parallelism().map_or(2, |cores| (cores.get() / 2).clamp(2, 4))
}

pub struct Fleet {
    host: Arc<Host>,
    pub plugin: String,
    /// The plugin's ServiceAccount. It writes nothing while the fleet is frozen.
    pub api: Api,
    pub queue: Arc<Queue>,
    pub parents: Arc<Watch>,
    children: RwLock<Vec<Arc<Watch>>>,
    roster: RwLock<Arc<Roster>>,
    frozen: Arc<AtomicBool>,
    events: Events,
    related: Related,
    /// The UIDs of parents that were seen being deleted with `--cascade=orphan`. They say so only for a moment.
    orphaning: Arc<Mutex<HashSet<String>>>,
    calls: Semaphore,
    precedence: precedence::Precedence,
    memos: Mutex<HashMap<Name, memo::Memo>>,
    /// Until then, the API server is taken not to know the parent kind when it checks owner references.
    owner_kind_unknown: Mutex<Option<Instant>>,
    /// Set when the API server forbids a request, so that the plugin's rights get looked at.
    pub was_forbidden: AtomicBool,
}

impl Fleet {
    /// Starts watching, frozen. Nothing is reconciled until [`Fleet::work`] runs.
    pub fn start(host: &Arc<Host>, plugin: &str, parent_kind: &Kind) -> Arc<Self> {
        let (queue, frozen) = (Arc::new(Queue::default()), Arc::new(AtomicBool::new(true)));
        let api = host.api_of(plugin).writing_while({
            let (host, frozen, name) = (host.clone(), frozen.clone(), Name::cluster(plugin));
            // A pause is read from the cache, so that it holds from the moment that it is seen.
            move || !frozen.load(Ordering::SeqCst) && host.plugins.get(&name).is_some_and(|plugin| !plugin.is_paused())
        });
        let enqueue = enqueuer(host, &queue, |parent| Some(parent.name.clone()));
        let orphaning = Arc::new(Mutex::new(HashSet::new()));
        let tell = {
            let (host, orphaning) = (host.clone(), orphaning.clone());
            move |cache: &Cache, notice: Notice| {
                match &notice {
                    Notice::Synced => {
                        host.catalog.review();
                        host.changed.send_replace(());
                    }
                    Notice::Changed((_, Some(new))) if new.is_orphaning() => orphaning.lock().extend([new.uid.clone()]),
                    Notice::Changed((Some(old), None)) => drop(orphaning.lock().take(&old.uid)),
                    Notice::Changed(_) => {}
                }
                enqueue(cache, notice);
            }
        };
        let fleet = Arc::new(Self {
            parents: Arc::new(Watch::start(&api, parent_kind, Selection::default(), host.options.watch_timeout, tell)),
            events: Events::start(api.clone(), &host.options.identity, {
                let queue = queue.clone();
                move || queue.is_busy()
            }),
            related: Related::new(api.clone(), queue.clone(), host.options.watch_timeout),
            orphaning,
            host: host.clone(),
            plugin: plugin.into(),
            children: RwLock::default(),
            roster: RwLock::default(),
            calls: Semaphore::new(calls_at_once()),
            precedence: Default::default(),
            memos: Mutex::default(),
            owner_kind_unknown: Mutex::default(),
            was_forbidden: AtomicBool::new(false),
            api,
            queue,
            frozen,
        });
        let mut fleets = host.fleets.lock();
        fleets.retain(|_, fleet| fleet.strong_count() > 0);
        fleets.insert(plugin.into(), Arc::downgrade(&fleet));
        fleet
    }

    /// Watches children of exactly these kinds. A watch that is running goes on.
    pub fn watch_children(&self, kinds: &[Kind]) {
        let mut children = self.children.write();
        children.retain(|watch| kinds.contains(&watch.kind));
        for kind in kinds {
            if children.iter().all(|watch| watch.kind != *kind) {
                children.push(Arc::new(self.watch_child_kind(kind)));
            }
        }
    }

    fn watch_child_kind(&self, kind: &Kind) -> Watch {
        let parent_kind = self.parents.kind.clone();
        let enqueue = enqueuer(&self.host, &self.queue, move |child| child.parent_name(&parent_kind));
        let (host, queue, parents) = (self.host.clone(), self.queue.clone(), self.parents.clone());
        let selection = Selection::labelled("", format!("{}={}", names::MANAGED_BY, self.api.manager()));
        Watch::start(&self.api, kind, selection, self.host.options.watch_timeout, move |cache, notice| match notice {
            // Parents with no child of this kind have been waiting for it too.
            Notice::Synced => {
                sweep(parents.all(), &queue);
                host.changed.send_replace(());
            }
            changed => enqueue(cache, changed),
        })
    }

    pub fn child_watches(&self) -> Vec<Arc<Watch>> {
        self.children.read().clone()
    }

    pub fn watches(&self) -> Vec<Arc<Watch>> {
        [self.parents.clone()].into_iter().chain(self.child_watches()).collect()
    }

    pub fn roster(&self) -> Arc<Roster> {
        self.roster.read().clone()
    }

    /// Queues the parents that this gives another revision.
    pub fn serve(&self, roster: Roster) {
        let new = Arc::new(roster);
        let old = std::mem::replace(&mut *self.roster.write(), new.clone());
        for parent in self.parents.all() {
            if old.serving(&parent.name).map(Arc::as_ptr) != new.serving(&parent.name).map(Arc::as_ptr) {
                self.queue.add(parent.name.clone(), Cause::Sweep, Priority::Background);
            }
        }
    }

    /// A frozen fleet writes nothing.
    pub fn set_frozen(&self, frozen: bool) {
        if self.frozen.swap(frozen, Ordering::SeqCst) && !frozen {
            sweep(self.parents.all(), &self.queue);
            self.host.catalog.review();
        }
    }

    /// Tries every parent again at once, whatever its backoff.
    pub fn retry_all(&self) {
        self.watches().iter().for_each(|watch| watch.retry_now());
        self.parents
            .all()
            .iter()
            .for_each(|parent| self.queue.add(parent.name.clone(), Cause::Due, Priority::Background));
    }

    /// How many parents are Ready, and how many there are.
    pub fn counts(&self) -> (usize, usize) {
        let parents = self.parents.all();
        (parents.iter().filter(|parent| parent.is_ready()).count(), parents.len())
    }

    /// Reconciles until the host stops.
    pub async fn work(self: Arc<Self>) {
        let resync = async {
            loop {
                tokio::time::sleep(self.host.options.resync).await;
                sweep(self.parents.all(), &self.queue);
            }
        };
        tokio::select! {
            () = resync => {}
            () = self.dispatch() => {}
            () = self.host.stop.cancelled() => {}
        }
    }

    async fn dispatch(self: &Arc<Self>) {
        let workers = Arc::new(Semaphore::new(self.host.options.workers));
        let waits = self.host.metrics.queue_wait_seconds.get_or_create(&by_plugin(&self.plugin)).clone();
        while let Ok(worker) = workers.clone().acquire_owned().await {
            let (turn, fleet) = (self.queue.next().await, self.clone());
            waits.observe(turn.waited.as_secs_f64());
            let span = tracing::error_span!(parent: None, "reconcile", plugin = self.plugin, namespace = turn.name.namespace, name = turn.name.name);
            let task = async move {
                let attempt =
                    std::panic::AssertUnwindSafe(reconcile::reconcile(&fleet, &turn.name, turn.cause)).catch_unwind();
                // A bug that one parent sets off must not wedge that parent, nor stop the others.
                let due = attempt.await.unwrap_or_else(|_| Some(Instant::now() + fleet.host.options.backoff.max));
                fleet.queue.finish(&turn.name, due.map(Into::into));
                drop(worker);
            };
            self.host.reconciles.spawn(task.instrument(span));
        }
    }
}

fn sweep(parents: Vec<Arc<Object>>, queue: &Queue) {
    parents.iter().for_each(|parent| queue.add(parent.name.clone(), Cause::Sweep, Priority::Background));
}

/// Queues the parent that `parent_of` names for each object that a watch reports.
fn enqueuer<F>(host: &Host, queue: &Arc<Queue>, parent_of: F) -> impl Fn(&Cache, Notice) + use<F>
where
    F: Fn(&Object) -> Option<Name>,
{
    let (leadership, queue) = (host.leadership.clone(), queue.clone());
    move |cache, notice| match notice {
        Notice::Synced => sweep(cache.all(), &queue),
        Notice::Changed((old, new)) => {
            // A follower sees mostly the leader's own work, which must not crowd out what is urgent when it takes over.
            let priority = if new.is_none() || leadership.is_held() { Priority::Urgent } else { Priority::Background };
            for parent in [old, new].iter().flatten().filter_map(|object| parent_of(object)) {
                queue.add(parent, Cause::Change, priority);
            }
        }
    }
}
