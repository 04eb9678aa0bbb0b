//! Keeps a [`Cache`] current with kube-runtime's watcher. Each watch has its own task and its own backoff.

use std::{
    borrow::Cow,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use kube::{
    Client, Resource,
    core::{DynamicResourceScope, ObjectMeta},
    runtime::watcher::{self, Event},
};
use operon_core::{
    backoff::Backoff,
    k8s::{
        kind::{Kind, Name},
        object::Object,
    },
};
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::{
    api::{self, Api, Filter},
    cache::{Cache, Change, Ticket},
};

const BACKOFF: Backoff = Backoff { first: Duration::from_millis(200), max: Duration::from_secs(15) };
/// The watcher reconnects at once when a stream ends, even one that was empty.
const MIN_STREAM: Duration = Duration::from_millis(500);
/// Beyond the watch timeout, silence for this long makes a watch stale.
const GRACE: Duration = Duration::from_secs(10);

pub enum Notice {
    /// The first list is in. No change is reported for its objects.
    Synced,
    Changed(Change),
}

pub struct Watch {
    pub kind: Kind,
    /// One, or under confinement one for each namespace.
    parts: Vec<Arc<Shared>>,
    timeout: Duration,
    _tasks: Vec<AbortOnDropHandle<()>>,
}

struct Shared {
    /// Empty for all.
    namespace: String,
    cache: Cache,
    link: Mutex<Link>,
    retry_now: Notify,
}

struct Link {
    last_contact: Instant,
    last_stream: Option<Instant>,
    failures: u32,
    trouble: Option<Trouble>,
}

/// Why a watch isn't current.
#[derive(Debug, Clone)]
pub struct Trouble {
    pub code: Option<u16>,
    pub message: String,
    pub since: Instant,
}

impl Watch {
    pub fn start(
        api: &Api,
        kind: &Kind,
        filter: Filter,
        timeout: Duration,
        tell: impl Fn(&Cache, Notice) + Send + Sync + 'static,
    ) -> Self {
        let (tell, mut parts, mut tasks) = (Arc::new(tell), Vec::new(), Vec::new());
        for Filter { namespace, labels, name, metadata_only } in api.spread(kind, &filter) {
            let link = Mutex::new(Link { last_contact: Instant::now(), last_stream: None, failures: 0, trouble: None });
            let shared = Arc::new(Shared { namespace, cache: Cache::default(), link, retry_now: Notify::new() });
            let client = client(api.clone(), shared.clone(), metadata_only);
            let resource = match shared.namespace.as_str() {
                "" => kube::Api::all_with(client, kind),
                namespace => kube::Api::namespaced_with(client, namespace, kind),
            };
            let config = watcher::Config {
                label_selector: labels,
                field_selector: name.map(|name| format!("metadata.name={name}")),
                timeout: Some(timeout.as_secs().clamp(1, 290) as u32),
                ..watcher::Config::default()
            };
            let following = follow(resource, config, (kind.clone(), metadata_only), shared.clone(), tell.clone());
            tasks.push(AbortOnDropHandle::new(tokio::spawn(following.in_current_span())));
            parts.push(shared);
        }
        Self { kind: kind.clone(), parts, timeout, _tasks: tasks }
    }

    /// How long ago the API server last showed this watch to be alive.
    pub fn silence(&self) -> Duration {
        self.parts.iter().map(|part| part.link.lock().last_contact.elapsed()).max().unwrap_or_default()
    }

    pub fn trouble(&self) -> Option<Trouble> {
        self.parts.iter().find_map(|part| {
            let link = part.link.lock();
            let since = link.last_contact + self.timeout + GRACE;
            let silent = || Trouble { code: None, message: "the API server has gone silent".into(), since };
            link.trouble.clone().or_else(|| (Instant::now() > since).then(silent))
        })
    }

    /// Cuts a backoff short, since whatever was wrong may have been mended.
    pub fn retry_now(&self) {
        self.parts.iter().for_each(|part| part.retry_now.notify_waiters());
    }

    fn cache_of(&self, name: &Name) -> Option<&Cache> {
        self.parts
            .iter()
            .find(|part| part.namespace.is_empty() || part.namespace == name.namespace)
            .map(|part| &part.cache)
    }

    pub fn get(&self, name: &Name) -> Option<Arc<Object>> {
        self.cache_of(name)?.get(name)
    }

    pub fn all(&self) -> Vec<Arc<Object>> {
        self.parts.iter().flat_map(|part| part.cache.all()).collect()
    }

    pub fn owned_by(&self, family: &str) -> Vec<Arc<Object>> {
        self.parts.iter().flat_map(|part| part.cache.owned_by(family)).collect()
    }

    pub fn is_synced(&self) -> bool {
        self.parts.iter().all(|part| part.cache.is_synced())
    }

    pub fn note(&self, ticket: Ticket, object: &Arc<Object>) {
        self.cache_of(&object.name).into_iter().for_each(|cache| cache.note(ticket, object));
    }
}

/// The watcher reports no reconnection and puts no timeout on a list, so its requests pass through here.
fn client(api: Api, shared: Arc<Shared>, metadata_only: bool) -> Client {
    let send = move |mut request: http::Request<kube::client::Body>| {
        if metadata_only {
            let accept = if api::is_watch(&request) { api::METADATA } else { api::METADATA_LIST };
            request.headers_mut().insert(http::header::ACCEPT, http::HeaderValue::from_static(accept));
        }
        let (api, shared) = (api.clone(), shared.clone());
        async move {
            if !api::is_watch(&request) {
                return api.send(request).await;
            }
            let last = shared.link.lock().last_stream;
            tokio::time::sleep(last.map_or(Duration::ZERO, |last| MIN_STREAM.saturating_sub(last.elapsed()))).await;
            let response = api.send(request).await?;
            if response.status().is_success() {
                let (mut link, now) = (shared.link.lock(), Instant::now());
                (link.last_contact, link.last_stream, link.trouble) = (now, Some(now), None);
            }
            Ok(response)
        }
    };
    Client::new(tower::service_fn(send), "default")
}

async fn follow(
    resource: kube::Api<Wire>,
    config: watcher::Config,
    (kind, slim): (Kind, bool),
    shared: Arc<Shared>,
    tell: Arc<impl Fn(&Cache, Notice)>,
) {
    let cache = &shared.cache;
    let read = |wire: Wire| {
        if slim { Object::parse_slim(&kind, wire.raw.get()) } else { Object::parse(&kind, wire.raw.get()) }
            .inspect_err(|_| tracing::warn!("skipping a {} whose metadata is unreadable", kind.name))
            .ok()
    };
    loop {
        let (mut events, mut listed) = (watcher::watcher(resource.clone(), config.clone()).boxed(), Vec::new());
        while let Some(event) = events.next().await {
            let mut changes = Vec::new();
            match event {
                Ok(Event::Init) => {
                    listed.clear();
                    cache.begin_list();
                    continue;
                }
                Ok(Event::InitApply(wire)) => listed.extend(read(wire).map(|object| cache.share(object))),
                Ok(Event::InitDone) if cache.is_synced() => changes = cache.end_list(std::mem::take(&mut listed)),
                Ok(Event::InitDone) => {
                    cache.end_list(std::mem::take(&mut listed));
                    tell(cache, Notice::Synced);
                }
                Ok(Event::Apply(wire)) if cache.deliver_echo(&wire.name, wire.version()) => {}
                Ok(Event::Apply(wire)) => changes.extend(read(wire).and_then(|object| cache.deliver(object, false))),
                Ok(Event::Delete(wire)) => changes.extend(read(wire).and_then(|object| cache.deliver(object, true))),
                Err(error) => match back_off(&shared, &kind, &error).await {
                    Resume::FromLastVersion => continue,
                    Resume::FromList => break,
                },
            }
            shared.link.lock().last_contact = Instant::now();
            changes.into_iter().for_each(|change| tell(cache, Notice::Changed(change)));
        }
    }
}

enum Resume {
    FromLastVersion,
    FromList,
}

async fn back_off(shared: &Shared, kind: &Kind, error: &watcher::Error) -> Resume {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    let (code, message) = match error {
        WatchError(status)
        | InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status)) => (Some(status.code), status.message.trim().to_owned()),
        other => (None, api::root_cause(other)),
    };
    let wait = {
        let mut link = shared.link.lock();
        // Only a stream that lasted shows that the trouble is over: a list can succeed where the watch then fails.
        let lasted = link.trouble.is_none() && link.last_stream.is_some_and(|start| start.elapsed() > 4 * MIN_STREAM);
        link.failures = if lasted { 1 } else { link.failures.saturating_add(1) };
        if link.failures == 3 {
            tracing::warn!("can't watch {}: {message}", kind.resource());
        }
        let since = link.trouble.as_ref().map_or_else(Instant::now, |trouble| trouble.since);
        link.trouble = Some(Trouble { code, message, since });
        // A 429 has set its own wait, which every request of this identity keeps.
        if code == Some(429) {
            BACKOFF.first
        } else {
            BACKOFF.after(link.failures).mul_f64(1.0 - fastrand::f64() / 4.0)
        }
    };
    let _ = tokio::time::timeout(wait, shared.retry_now.notified()).await;
    // 404: the CRD was replaced. 504: our version is from a future that a restored etcd doesn't have.
    if matches!(code, Some(404 | 410 | 504)) { Resume::FromList } else { Resume::FromLastVersion }
}

/// An object as it arrived, with just the metadata that the watcher needs.
#[derive(Clone)]
struct Wire {
    meta: ObjectMeta,
    name: Name,
    raw: Box<RawValue>,
}

impl Wire {
    fn version(&self) -> &str {
        self.meta.resource_version.as_deref().unwrap_or_default()
    }
}

/// It may be a Secret.
impl std::fmt::Debug for Wire {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Wire").finish_non_exhaustive()
    }
}

impl<'de> Deserialize<'de> for Wire {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Top {
            metadata: Metadata,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        struct Metadata {
            namespace: String,
            name: String,
            resource_version: Option<String>,
        }
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let Top { metadata } = serde_json::from_str(raw.get()).map_err(D::Error::custom)?;
        let Metadata { namespace, name, resource_version } = metadata;
        Ok(Self { meta: ObjectMeta { resource_version, ..ObjectMeta::default() }, name: Name { namespace, name }, raw })
    }
}

impl Resource for Wire {
    type DynamicType = Kind;
    type Scope = DynamicResourceScope;

    fn kind(kind: &Kind) -> Cow<'_, str> {
        kind.name.as_ref().into()
    }

    fn group(kind: &Kind) -> Cow<'_, str> {
        kind.group().into()
    }

    fn version(kind: &Kind) -> Cow<'_, str> {
        kind.version().into()
    }

    fn plural(kind: &Kind) -> Cow<'_, str> {
        kind.plural.as_ref().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
