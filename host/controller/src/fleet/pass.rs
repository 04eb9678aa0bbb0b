//! What one reconcile knows: its parent, and the children as the caches and its own requests have shown them.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Instant,
};

use operon_core::{
    contract::Level,
    kind::{Address, Kind},
    object::Object,
    observed::Observed,
    plan::Live,
    problem::{Problem, Reason},
    program::{Program, Scene, Transcript},
    redact::Redactor,
    rejection::Meaning,
};

use super::{Fleet, Serving, memo::Memo, precedence::Claim, survey::children_of};
use crate::{api, cache::Ticket, metrics::by_plugin_and, watch::Watch};

/// Why a reconcile ends early.
#[derive(Debug)]
pub enum Halt {
    /// Something wasn't as we saw it. The pass now knows better, and starts over.
    LookAgain,
    /// Nothing can be done now, and a watch will say when.
    Wait,
    /// The API server asked us to slow down, which is no fault of the parent's.
    Throttled,
    Failed(Problem),
}

impl From<Problem> for Halt {
    fn from(problem: Problem) -> Self {
        Self::Failed(problem)
    }
}

type Export<T> = fn(&Program, Scene, &mut Transcript) -> Result<T, Problem>;

pub struct Pass<'a> {
    pub fleet: &'a Fleet,
    pub parent: Arc<Object>,
    pub memo: Memo,
    pub wrote_children: bool,
    /// Held while a plan with a repair is carried out.
    pub claim: Option<Claim<'a>>,
    /// The receipts of this reconcile's applies, by child key, so that starting over repeats none.
    pub unreported: BTreeMap<String, String>,
    /// What the plugin asked for. Its `live` is unused.
    pub needed: Observed,
    serving: Option<Arc<Serving>>,
    /// The API server has shown, during this reconcile, that `parent` is current.
    confirmed: bool,
    watches: Vec<Arc<Watch>>,
    /// Starts as the parent's cached children. `None` is an object known to be absent.
    seen: Vec<(Address, Option<Arc<Object>>)>,
    pub redactor: Redactor,
}

impl<'a> Pass<'a> {
    pub fn new(fleet: &'a Fleet, parent: Arc<Object>) -> Self {
        // In this order: a revision's kinds are watched before it serves, and a cache is full before it is synced.
        let serving = fleet.roster().serving(&parent.name).cloned();
        let watches = fleet.watches_for(serving.as_ref().map(|serving| &*serving.program));
        let seen = children_of(&watches, &parent, &fleet.parents.kind)
            .into_iter()
            .map(|live| (live.address(), Some(live.object)))
            .collect();
        Self {
            fleet,
            parent,
            serving,
            watches,
            seen,
            memo: Memo::default(),
            wrote_children: false,
            claim: None,
            unreported: BTreeMap::new(),
            needed: Observed::default(),
            confirmed: false,
            redactor: Redactor::default(),
        }
    }

    /// The revision to reconcile with, once every kind that it writes has been listed.
    pub fn ready_revision(&self) -> Option<Arc<Serving>> {
        self.serving
            .clone()
            .filter(|serving| serving.program.description.child_kinds().iter().all(|kind| self.watch(kind).is_some()))
    }

    /// Whether this reconcile has seen all of the parent's children of a kind.
    pub fn has_listed(&self, kind: &Kind) -> bool {
        self.watches.iter().any(|watch| watch.kind.is(kind))
    }

    fn watch(&self, kind: &Kind) -> Option<&Arc<Watch>> {
        self.watches.iter().find(|watch| watch.kind == *kind)
    }

    /// Changes when someone asks for something new.
    pub fn intent(&self) -> u64 {
        let serving = self
            .serving
            .as_ref()
            .map(|serving| (&serving.revision, Arc::as_ptr(&serving.program), &serving.rules.grants));
        digest((&self.parent.uid, self.parent.generation, serving))
    }

    /// Changes when anything that a reconcile reads does.
    pub fn inputs(&self) -> u64 {
        let children =
            self.live().into_iter().filter(|live| live.object.belongs_to(&self.parent, &self.fleet.parents.kind));
        let children = children
            .fold(0, |sum: u64, live| sum.wrapping_add(digest((&live.object.uid, &live.object.resource_version))));
        digest((self.intent(), &self.parent.resource_version, children))
    }

    pub fn live(&self) -> Vec<Live> {
        self.seen
            .iter()
            .filter_map(|(address, object)| Some(Live { kind: address.kind.clone(), object: object.clone()? }))
            .collect()
    }

    pub fn observed(&self) -> Observed {
        Observed { live: self.live(), ..self.needed.clone() }
    }

    /// Adds whatever the caches hold under this name, whoever owns it.
    pub fn look_at(&mut self, address: &Address) {
        if !self.seen.iter().any(|(seen, _)| seen.is(address)) {
            let cached = self.watch(&address.kind).and_then(|watch| watch.get(&address.name));
            self.seen.push((address.clone(), cached));
        }
    }

    pub fn seen_at(&self, address: &Address) -> Option<Arc<Object>> {
        self.seen.iter().find(|(seen, _)| seen.is(address)).and_then(|(_, object)| object.clone())
    }

    pub fn learn(&mut self, address: &Address, object: Option<Arc<Object>>) {
        self.seen.retain(|(seen, _)| !seen.is(address));
        self.seen.push((address.clone(), object));
    }

    /// Comes before a request, whose answer the ticket is for.
    async fn give_way(&self) -> Ticket {
        if self.claim.is_none() {
            self.fleet.precedence.give_way().await;
        }
        Ticket::now()
    }

    /// Awaits a write to a child, and takes in its answer.
    pub async fn write_child(
        &mut self,
        address: &Address,
        request: impl Future<Output = api::Result<Object>>,
    ) -> api::Result<Arc<Object>> {
        let ticket = self.give_way().await;
        let stored = Arc::new(request.await?);
        if let Some(watch) = self.watch(&address.kind) {
            watch.note(ticket, &stored);
        }
        self.learn(address, Some(stored.clone()));
        Ok(stored)
    }

    /// Reads a child afresh after a precondition failed.
    pub async fn look_again(&mut self, address: &Address) -> Halt {
        match self.fleet.api.get(&address.kind, &address.name).await {
            Ok(object) => {
                self.learn(address, object.map(Arc::new));
                Halt::LookAgain
            }
            Err(error) => self.halt(&error, error.problem(&format!("read {address}"))),
        }
    }

    /// No child is written on the word of a cache: the parent may have been changed, paused or deleted since.
    pub async fn confirm_parent(&mut self) -> Result<(), Halt> {
        if self.confirmed { Ok(()) } else { self.read_parent().await }
    }

    async fn read_parent(&mut self) -> Result<(), Halt> {
        let parents = &self.fleet.parents;
        let ticket = self.give_way().await;
        let current = self.fleet.api.get(&parents.kind, &self.parent.name).await;
        let current = current.map_err(|error| self.halt(&error, error.problem("read the parent")))?;
        let current = Arc::new(current.filter(|current| current.uid == self.parent.uid).ok_or(Halt::Wait)?);
        parents.note(ticket, &current);
        let is_same = current.resource_version == self.parent.resource_version;
        (self.parent, self.confirmed) = (current, true);
        if is_same { Ok(()) } else { Err(Halt::LookAgain) }
    }

    pub async fn set_finalizer(&mut self, present: bool) -> Result<(), Halt> {
        if self.parent.has_finalizer() == present {
            return Ok(());
        }
        let (fleet, parent) = (self.fleet, self.parent.clone());
        self.write_parent(fleet.api.set_finalizer(&fleet.parents.kind, &parent, present), |error| {
            error.problem("change the finalizer")
        })
        .await
    }

    /// Awaits a write that is guarded by the parent's version, so its success confirms the parent.
    pub async fn write_parent(
        &mut self,
        request: impl Future<Output = api::Result<Object>>,
        explain: impl FnOnce(&api::Error) -> Problem,
    ) -> Result<(), Halt> {
        let ticket = self.give_way().await;
        match request.await {
            Ok(stored) => {
                (self.parent, self.confirmed) = (Arc::new(stored), true);
                // The write that frees a deleted parent answers with an object that is no more.
                if !self.parent.deleting {
                    self.fleet.parents.note(ticket, &self.parent);
                }
                Ok(())
            }
            Err(error) if error.is_not_found() => Err(Halt::Wait),
            Err(error) if error.meaning() == Meaning::Stale => self.read_parent().await.and(Err(Halt::LookAgain)),
            Err(error) => Err(self.halt(&error, explain(&error))),
        }
    }

    /// `problem` is what to report if the error is one to report.
    pub fn halt(&self, error: &api::Error, problem: Problem) -> Halt {
        match error {
            api::Error::Withheld => Halt::Throttled,
            _ if error.meaning() == Meaning::Throttled => Halt::Throttled,
            _ => Halt::Failed(Problem { message: self.scrubbed(problem.message), ..problem }),
        }
    }

    /// The text without the values of any Secret that this reconcile has seen.
    pub fn scrubbed(&self, mut text: String) -> String {
        self.redactor.scrub(&mut text);
        text
    }

    pub async fn call<T: Send + 'static>(
        &mut self,
        serving: &Arc<Serving>,
        name: &str,
        export: Export<T>,
        observed: Observed,
    ) -> Result<T, Problem> {
        let (fleet, serving, parent) = (self.fleet, serving.clone(), self.parent.clone());
        let mut transcript = Transcript { logs: Vec::new(), redactor: std::mem::take(&mut self.redactor) };
        let _turn = fleet.calls.acquire().await;
        let call = move || {
            let (started, scene) =
                (Instant::now(), Scene { parent: &parent, observed: &observed, rules: &serving.rules });
            (export(&serving.program, scene, &mut transcript), transcript, started.elapsed())
        };
        let (result, transcript, took) = fleet.host.in_sandbox(call).await;
        self.redactor = transcript.redactor;

        let (metrics, labels) = (&fleet.host.metrics, by_plugin_and(&fleet.plugin, "call", name));
        metrics.call_seconds.get_or_create(&labels).observe(took.as_secs_f64());
        metrics
            .traps
            .get_or_create(&labels)
            .inc_by(result.as_ref().is_err_and(|problem| problem.reason == Reason::PluginTrapped).into());
        for line in transcript.logs {
            match line.level {
                Level::Debug => tracing::debug!(target: "plugin", "{}", line.message),
                Level::Info => tracing::info!(target: "plugin", "{}", line.message),
                Level::Warn => tracing::warn!(target: "plugin", "{}", line.message),
                Level::Error => tracing::error!(target: "plugin", "{}", line.message),
            }
        }
        result
    }
}

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
