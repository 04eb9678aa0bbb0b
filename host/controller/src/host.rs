//! One host process, from start to exit.

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    sync::{Arc, Weak},
    time::Duration,
};

use operon_core::{
    catalog::Owner,
    kind::{Kind, Name},
    ledger,
};
use operon_sandbox::Sandbox;
use parking_lot::Mutex;
use tokio::{
    net::TcpListener,
    sync::{Semaphore, watch},
    task::JoinSet,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Options,
    api::{Api, Selection},
    catalog::{self, Catalog},
    events::Events,
    fleet::Fleet,
    health,
    lease::{Elector, Leadership, Lost},
    metrics::Metrics,
    plugin,
    queue::{Cause, Priority},
    store,
    watch::Watch,
};

/// How long reconciles that have begun may go on after a request to stop.
const DRAIN: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't make a client for the cluster: {0}")]
    Client(#[from] kube::Error),
    #[error("can't listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    #[error("lost the Lease: {0}")]
    LeaseLost(#[from] Lost),
    #[error("a part of the host stopped: {0}")]
    Stopped(String),
}

/// What every part of the process shares.
pub(crate) struct Host {
    pub options: Options,
    /// The host's own identity. It writes only while it leads.
    pub api: Api,
    pub leadership: Leadership,
    pub sandbox: Sandbox,
    /// Keeps calls within the sandbox's pool.
    pub calls: Semaphore,
    pub metrics: Metrics,
    pub events: Events,
    pub catalog: Catalog,
    pub plugins: Watch,
    pub ledgers: Watch,
    /// Ticks when a Plugin or a ledger changes.
    pub changed: watch::Sender<()>,
    pub fleets: Mutex<HashMap<String, Weak<Fleet>>>,
    pub stop: CancellationToken,
    pub reconciles: TaskTracker,
}

/// Runs until `stop` is cancelled, then drains and releases the Lease. After an error the process must exit.
pub async fn run(
    config: kube::Config,
    sandbox: Sandbox,
    options: Options,
    stop: CancellationToken,
) -> Result<(), Error> {
    let listener = TcpListener::bind(options.listen).await.map_err(|error| Error::Listen(options.listen, error))?;
    let address = listener.local_addr().map_err(|error| Error::Listen(options.listen, error))?;
    tracing::info!("serving health and metrics on http://{address}");

    let metrics = Metrics::new();
    let connect = |timeout| {
        Api::connect(config.clone(), &options.identity, timeout).map(|api| api.observed_by(metrics.request_counter("")))
    };
    // The Lease has its own connections and a short timeout, so that no other traffic can cost us the lead.
    let (mut elector, leadership) = Elector::new(connect(options.lease.renew_deadline / 3)?, &options);
    let api = connect(options.request_timeout)?.paced(options.requests_per_second);
    let host = Host::new(api, leadership, sandbox, metrics, options, stop);

    let mut parts = JoinSet::new();
    parts.spawn(plugin::supervise_all(host.clone()));
    parts.spawn(when_leading(host.clone(), catalog::keep));
    parts.spawn(when_leading(host.clone(), store::collect));
    let serving = health::serve(listener, host.clone());
    let drained = async {
        host.stop.cancelled().await;
        host.reconciles.close();
        let _ = tokio::time::timeout(DRAIN, host.reconciles.wait()).await;
    };
    let outcome = tokio::select! {
        lost = elector.run() => return Err(lost.into()),
        ended = parts.join_next() => Err(Error::Stopped(format!("{ended:?}"))),
        ended = serving => Err(Error::Stopped(format!("{ended:?}"))),
        () = drained => Ok(()),
    };
    if let Err(error) = elector.release().await {
        tracing::warn!("can't release the Lease, so it will have to expire: {error}");
    }
    outcome
}

async fn when_leading<F: Future<Output = ()>>(host: Arc<Host>, part: fn(Arc<Host>) -> F) {
    host.leadership.acquired().await;
    part(host).await;
}

impl Host {
    fn new(
        api: Api,
        leadership: Leadership,
        sandbox: Sandbox,
        metrics: Metrics,
        options: Options,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let gate = leadership.clone();
        let api = api.writing_while(move || gate.is_held());
        let changed = watch::Sender::new(());
        let watch = |kind, selection| {
            let changed = changed.clone();
            Watch::start(&api, kind, selection, options.watch_timeout, move |_, _| changed.send_replace(()))
        };
        Arc::new(Self {
            plugins: watch(&Kind::PLUGIN, Selection::default()),
            ledgers: watch(&Kind::CONFIG_MAP, Selection::labelled(&options.namespace, ledger::LABEL)),
            events: Events::start(api.clone(), &options.identity, || false),
            calls: Semaphore::new(operon_sandbox::MAX_CALLS),
            catalog: Catalog::default(),
            fleets: Mutex::default(),
            reconciles: TaskTracker::new(),
            options,
            api,
            leadership,
            sandbox,
            metrics,
            changed,
            stop,
        })
    }

    pub fn own_watches(&self) -> [&Watch; 2] {
        [&self.plugins, &self.ledgers]
    }

    /// The API as a plugin's ServiceAccount.
    pub fn api_of(&self, plugin: &str) -> Api {
        self.api
            .as_plugin(plugin, &self.options.namespace)
            .confined_to(&self.options.watched)
            .observed_by(self.metrics.request_counter(plugin))
    }

    /// Runs plugin code off the async threads.
    pub async fn in_sandbox<T: Send + 'static>(&self, call: impl FnOnce() -> T + Send + 'static) -> T {
        let _slot = self.calls.acquire().await;
        blocking(call).await
    }

    pub fn is_busy(&self) -> bool {
        let fleets: Vec<_> = self.fleets.lock().values().filter_map(Weak::upgrade).collect();
        fleets.iter().any(|fleet| fleet.api.may_write() && fleet.queue.is_busy())
    }

    pub fn wake(&self, owner: Owner) {
        let fleet = self.fleets.lock().get(&owner.plugin).and_then(Weak::upgrade);
        if let Some(fleet) = fleet {
            fleet.queue.add(owner.parent, Cause::Due, Priority::Urgent);
        }
    }

    /// Tells whether the parent or the Plugin of a catalog entry is known to have gone.
    pub fn departures(&self) -> impl Fn(&Owner) -> bool + use<> {
        let fleets: HashMap<_, _> =
            self.fleets.lock().iter().filter_map(|(name, fleet)| Some((name.clone(), fleet.upgrade()?))).collect();
        let plugins = self.plugins.is_synced().then(|| {
            self.plugins
                .all()
                .iter()
                .filter(|plugin| !plugin.deleting)
                .map(|plugin| plugin.name.clone())
                .collect::<HashSet<Name>>()
        });
        move |owner| {
            let has_lost = |fleet: &Arc<Fleet>| {
                fleet.api.may_write() && fleet.parents.is_synced() && fleet.parents.get(&owner.parent).is_none()
            };
            plugins.as_ref().is_some_and(|plugins| !plugins.contains(&Name::cluster(&owner.plugin)))
                || fleets.get(&owner.plugin).is_some_and(has_lost)
        }
    }
}

/// Runs CPU-bound work on a thread of its own, in the caller's span. Whatever goes through a whole component belongs
/// here: one busy async thread can stop every timer and socket of the runtime, the Lease's and `/healthz` too.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let span = tracing::Span::current();
    match tokio::task::spawn_blocking(move || span.in_scope(work)).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and drops this task next.
        Err(_) => std::future::pending().await,
    }
}
