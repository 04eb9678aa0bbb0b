//! One plugin's parents: their watches, their queue and their workers.

mod assignments;
mod attachments;
mod catalog;
mod catalog_writer;
mod complaints;
mod cost;
mod effects;
mod pace;
mod pod_checks;
mod queue;
mod related;
mod repair_priority;
mod running;
mod selected;
mod survey;
mod turn;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures::FutureExt;
use operon_client::{
    api::{Api, Filter},
    cache::Cache,
    watch::{Notice, Watch},
};
use operon_core::{
    backoff::Backoff,
    guest::program::Program,
    k8s::{
        kind::{Kind, Name},
        object::Object,
    },
    reconcile,
    revision::id::ParentTag,
};
use parking_lot::{Mutex, RwLock};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

pub use self::{
    assignments::Assignments, catalog::Catalog, catalog_writer::CatalogWriter, selected::Interest, survey::Survey,
};
use self::{
    complaints::Complaints,
    pod_checks::PodChecks,
    queue::{Cause, Priority, Queue},
    related::Related,
    repair_priority::RepairPriority,
    running::RunningFleets,
    selected::Selected,
    turn::Schedule,
};
use crate::runtime::{
    accounts::Accounts, calls::CallSlots, events::Events, lease::Leadership, metrics::by_plugin,
    own_watches::OwnWatches, rota::Tenant,
};

/// What the fleets of one process have in common.
pub struct Shared {
    pub accounts: Accounts,
    pub leadership: Leadership,
    pub calls: CallSlots,
    pub own_watches: Arc<OwnWatches>,
    pub catalog: Arc<Catalog>,
    pub running: Arc<RunningFleets>,
    pub tuning: Tuning,
    pub stop: CancellationToken,
    pub reconciles: TaskTracker,
}

/// The [options](crate::Options) of these names.
pub struct Tuning {
    pub identity: String,
    pub workers: usize,
    pub backoff: Backoff,
    pub resync: Duration,
    pub watch_timeout: Duration,
}

/// How many calls of one plugin a namespace can run at once. One that spins can then take only so much from the others.
fn calls_at_once() -> usize {
    std::thread::available_parallelism().map_or(2, |cores| (cores.get() / 2).clamp(2, 4))
}

pub struct Fleet {
    shared: Arc<Shared>,
    pub plugin: String,
    /// The plugin's ServiceAccount. It writes nothing while the fleet is frozen.
    pub api: Api,
    queue: Arc<Queue>,
    pub parents: Arc<Watch>,
    children: RwLock<Vec<Arc<Watch>>>,
    assignments: RwLock<Arc<Assignments>>,
    frozen: Arc<AtomicBool>,
    events: Events,
    related: Related,
    pub selected: Selected,
    pub complaints: Complaints,
    pod_checks: PodChecks,
    /// By UID, whether each parent that was seen being deleted had `--cascade=orphan`. It says so only for a moment.
    orphaning: Arc<Mutex<HashMap<String, bool>>>,
    /// By parent, until its next turn: the Jobs that were deleted after they had ended.
    departed_jobs: Arc<Mutex<HashMap<Name, Vec<Arc<Object>>>>>,
    calls: CallSlots,
    priority: RepairPriority,
    schedules: Mutex<HashMap<Name, Schedule>>,
    /// Until then, the API server is taken not to know the parent kind when it checks owner references.
    owner_kind_unknown: Mutex<Option<Instant>>,
    /// Set when the API server forbids a request, so that the plugin's rights get looked at.
    pub was_forbidden: AtomicBool,
}

impl Fleet {
    /// Starts watching, frozen. Nothing is reconciled until [`Fleet::work`] runs.
    pub fn start(shared: &Arc<Shared>, plugin: &str, parent_kind: &Kind) -> Arc<Self> {
        let (queue, frozen) = (Arc::new(Queue::new(shared.tuning.workers)), Arc::new(AtomicBool::new(true)));
        let api = shared.accounts.of_plugin(plugin).writing_while({
            let (watches, frozen, name) = (shared.own_watches.clone(), frozen.clone(), Name::cluster(plugin));
            // A pause is read from the cache, so that it holds from the moment that it is seen.
            move || {
                !frozen.load(Ordering::SeqCst) && watches.plugins.get(&name).is_some_and(|plugin| !plugin.is_paused())
            }
        });
        let enqueue = enqueuer(shared, &queue, |parent| Some(parent.name.clone()));
        let orphaning = Arc::new(Mutex::new(HashMap::new()));
        let tell = {
            let (catalog, changed, orphaning, queue) =
                (shared.catalog.clone(), shared.own_watches.changed.clone(), orphaning.clone(), queue.clone());
            move |cache: &Cache, notice: Notice| {
                cost::recall(&queue, cache, &notice);
                match &notice {
                    Notice::Synced => {
                        catalog.review();
                        changed.send_replace(());
                    }
                    Notice::Changed((Some(old), Some(new)))
                        if new.deleting && (!old.deleting || old.is_orphaning()) =>
                    {
                        orphaning.lock().insert(new.uid.clone(), old.is_orphaning() || new.is_orphaning());
                    }
                    Notice::Changed((Some(old), None)) => drop(orphaning.lock().remove(&old.uid)),
                    Notice::Changed(_) => {}
                }
                enqueue(cache, notice);
            }
        };
        let fleet = Arc::new(Self {
            parents: Arc::new(Watch::start(&api, parent_kind, Filter::default(), shared.tuning.watch_timeout, tell)),
            events: Events::start(api.clone(), &shared.tuning.identity, {
                let queue = queue.clone();
                move || queue.is_busy()
            }),
            related: Related::new(api.clone(), queue.clone(), shared.tuning.watch_timeout),
            selected: Selected::new(api.clone(), queue.clone(), shared.tuning.watch_timeout),
            complaints: Complaints::default(),
            pod_checks: PodChecks::default(),
            orphaning,
            departed_jobs: Arc::default(),
            shared: shared.clone(),
            plugin: plugin.into(),
            children: RwLock::default(),
            assignments: RwLock::default(),
            calls: CallSlots::new(calls_at_once()),
            priority: Default::default(),
            schedules: Mutex::default(),
            owner_kind_unknown: Mutex::default(),
            was_forbidden: AtomicBool::new(false),
            api,
            queue,
            frozen,
        });
        shared.running.add(&fleet);
        fleet
    }

    /// Watches children of exactly these kinds. A watch that is running goes on.
    pub fn watch_children(&self, kinds: &[Kind], selector: &str) {
        let mut children = self.children.write();
        children.retain(|watch| kinds.contains(&watch.kind));
        for kind in kinds {
            if children.iter().all(|watch| watch.kind != *kind) {
                children.push(Arc::new(self.watch_child_kind(kind, selector)));
            }
        }
    }

    fn watch_child_kind(&self, kind: &Kind, selector: &str) -> Watch {
        let parent_kind = self.parents.kind.clone();
        let enqueue = enqueuer(&self.shared, &self.queue, move |child| child.parent_name(&parent_kind));
        let (changed, queue, parents) =
            (self.shared.own_watches.changed.clone(), self.queue.clone(), self.parents.clone());
        let (is_job, leadership, departed) =
            (kind.is(&Kind::JOB), self.shared.leadership.clone(), self.departed_jobs.clone());
        let filter = Filter::labelled("", selector);
        Watch::start(&self.api, kind, filter, self.shared.tuning.watch_timeout, move |cache, notice| match notice {
            // Parents with no child of this kind have been waiting for it too.
            Notice::Synced => {
                sweep(parents.all(), &queue);
                // And an attachment may have gone while no host ran.
                let left = parents.kind.is_attachment().then(|| cache.all()).into_iter().flatten();
                left.filter_map(|child| child.parent_name(&parents.kind))
                    .for_each(|name| queue.add(name, Cause::Sweep, Priority::Background));
                changed.send_replace(());
            }
            change => {
                if let Notice::Changed((Some(old), None)) = &change
                    && is_job
                    && leadership.is_held()
                    && reconcile::end_of_job(&old.part("status")).is_some()
                    && let Some(parent) = old.parent_name(&parents.kind)
                {
                    departed.lock().entry(parent).or_default().push(old.clone());
                }
                enqueue(cache, change)
            }
        })
    }

    pub fn child_watches(&self) -> Vec<Arc<Watch>> {
        self.children.read().clone()
    }

    pub fn watches(&self) -> Vec<Arc<Watch>> {
        [self.parents.clone()].into_iter().chain(self.child_watches()).chain(self.selected.watches()).collect()
    }

    /// The synced watches, and of a kind that is watched in two versions the one that `program` writes.
    pub fn watches_for(&self, program: Option<&Program>) -> Vec<Arc<Watch>> {
        let written = || program.into_iter().flat_map(|program| &program.description.writes).map(|child| &child.kind);
        let mut watches = self.child_watches();
        let all = watches.clone();
        let is_superseded = |watch: &Watch| {
            written()
                .any(|kind| *kind != watch.kind && kind.is(&watch.kind) && all.iter().any(|other| other.kind == *kind))
        };
        watches.retain(|watch| watch.is_synced() && !is_superseded(watch));
        watches
    }

    /// Runs plugin code, within this plugin's share of the sandbox.
    async fn in_sandbox<T: Send + 'static>(&self, tenant: Tenant, call: impl FnOnce() -> T + Send + 'static) -> T {
        self.shared.calls.run_within(&self.calls, &tenant, call).await
    }

    /// A follower's queue only collects work for the day that it leads, by which most of those parents may have gone.
    pub fn forget_departed(&self) {
        let parents = self.parents.all();
        let names = || parents.iter().map(|parent| parent.name.clone()).chain(self.attachment_names()).collect();
        self.queue.prune(2 * parents.len() + 64, names);
    }

    pub fn assignments(&self) -> Arc<Assignments> {
        self.assignments.read().clone()
    }

    /// Queues the parents that this gives another revision.
    pub fn serve(&self, assignments: Assignments) {
        let new = Arc::new(assignments);
        let old = std::mem::replace(&mut *self.assignments.write(), new.clone());
        if old.attracting != new.attracting {
            return self.queue_all(Cause::Due);
        }
        if old.holds != new.holds {
            return self.queue_all(Cause::Sweep);
        }
        let is_moved = |parent: &Arc<Object>| {
            let tag = ParentTag::of(&parent.name);
            old.loaded_for_tag(tag).map(Arc::as_ptr) != new.loaded_for_tag(tag).map(Arc::as_ptr)
        };
        sweep(self.parents.all().into_iter().filter(is_moved).collect(), &self.queue);
    }

    /// A frozen fleet writes nothing.
    pub fn set_frozen(&self, frozen: bool) {
        if self.frozen.swap(frozen, Ordering::SeqCst) && !frozen {
            self.queue_all(Cause::Sweep);
            self.shared.catalog.review();
        }
    }

    /// Tries every parent again at once, whatever its backoff.
    pub fn retry_all(&self) {
        self.watches().iter().for_each(|watch| watch.retry_now());
        self.queue_all(Cause::Due);
    }

    fn queue_all(&self, cause: Cause) {
        let names = self.parents.all().into_iter().map(|parent| parent.name.clone()).chain(self.attachment_names());
        names.for_each(|name| self.queue.add(name, cause, Priority::Background));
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
                tokio::time::sleep(self.shared.tuning.resync).await;
                self.queue_all(Cause::Resync);
            }
        };
        tokio::select! {
            () = resync => {}
            () = self.dispatch() => {}
            () = self.check_pods() => {}
            () = self.shared.stop.cancelled() => {}
        }
    }

    async fn dispatch(self: &Arc<Self>) {
        let waits = self.shared.accounts.metrics.queue_wait_seconds.get_or_create(&by_plugin(&self.plugin)).clone();
        loop {
            let (turn, fleet) = (self.queue.next().await, self.clone());
            waits.observe(turn.waited.as_secs_f64());
            let span = tracing::error_span!(parent: None, "reconcile", plugin = self.plugin, namespace = turn.name.namespace, name = turn.name.name);
            let task = async move {
                let attempt = std::panic::AssertUnwindSafe(fleet.take_turn(&turn.name, turn.cause)).catch_unwind();
                // A bug that one parent sets off must not wedge that parent, nor stop the others.
                let due = attempt.await.unwrap_or_else(|_| Some(Instant::now() + fleet.shared.tuning.backoff.max));
                fleet.queue.finish(&turn, due.map(Into::into));
            };
            self.shared.reconciles.spawn(task.instrument(span));
        }
    }
}

fn sweep(parents: Vec<Arc<Object>>, queue: &Queue) {
    parents.iter().for_each(|parent| queue.add(parent.name.clone(), Cause::Sweep, Priority::Background));
}

/// Queues the parent that `parent_of` names for each object that a watch reports.
fn enqueuer<F>(shared: &Shared, queue: &Arc<Queue>, parent_of: F) -> impl Fn(&Cache, Notice) + use<F>
where
    F: Fn(&Object) -> Option<Name>,
{
    let (leadership, queue) = (shared.leadership.clone(), queue.clone());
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
