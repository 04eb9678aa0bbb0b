//! Objects that a plugin reads and doesn't own.
//!
//! A watch on the metadata of each kind in each namespace says when to look. Content is fetched only for what some
//! parent asks for, and is kept only while one does.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use operon_client::{
    api::{self, Api, Filter},
    upstream,
    watch::{Notice, Watch},
};
use operon_core::{
    guest::needs::{Match, Query},
    k8s::{
        kind::{Kind, Name},
        object::{Live, Object},
    },
};
use parking_lot::Mutex;

use super::queue::{Cause, Priority, Queue};

/// What one fleet's parents read.
pub struct Related {
    api: Api,
    queue: Arc<Queue>,
    watch_timeout: Duration,
    /// By kind and namespace.
    caches: Mutex<HashMap<(Kind, String), Weak<ReadCache>>>,
    /// By parent. These keep the caches alive.
    readings: Mutex<HashMap<Name, Vec<Reading>>>,
}

type Reading = (Query, Arc<ReadCache>);

struct ReadCache {
    watch: Watch,
    entries: Arc<Mutex<HashMap<Query, Entry>>>,
}

#[derive(Default)]
struct Entry {
    readers: Vec<Name>,
    found: Option<Vec<Live>>,
}

impl Related {
    pub fn new(api: Api, queue: Arc<Queue>, watch_timeout: Duration) -> Self {
        Self { api, queue, watch_timeout, caches: Mutex::default(), readings: Mutex::default() }
    }

    /// From now on the parent is queued when what these select changes, and no longer for any other query.
    pub fn follow<'a>(&self, parent: &Name, queries: impl Iterator<Item = &'a Query>) {
        let new: Vec<_> = queries.map(|query| (query.clone(), self.cache(query))).collect();
        let mut readings = self.readings.lock();
        for (query, cache) in &new {
            let mut entries = cache.entries.lock();
            let readers = &mut entries.entry(query.clone()).or_default().readers;
            if !readers.contains(parent) {
                readers.push(parent.clone());
            }
        }
        for (query, cache) in readings.remove(parent).into_iter().flatten() {
            let mut entries = cache.entries.lock();
            if let Some(entry) = entries.get_mut(&query).filter(|_| new.iter().all(|(kept, _)| *kept != query)) {
                entry.readers.retain(|reader| reader != parent);
                if entry.readers.is_empty() {
                    entries.remove(&query);
                }
            }
        }
        if !new.is_empty() {
            readings.insert(parent.clone(), new);
        }
    }

    /// Asks the API server unless the watch confirms the last answer, so a lagging watch never takes a parent back.
    pub async fn read(&self, query: &Query) -> api::Result<Vec<Live>> {
        let cache = self.cache(query);
        let known = cache.entries.lock().get(query).and_then(|entry| entry.found.clone());
        if let Some(known) = known.filter(|known| cache.confirms(query, known)) {
            return Ok(known);
        }
        let found = upstream::find(&self.api, query).await?;
        if let Some(entry) = cache.entries.lock().get_mut(query) {
            entry.found = Some(found.clone());
        }
        Ok(found)
    }

    fn cache(&self, query: &Query) -> Arc<ReadCache> {
        let (mut caches, place) = (self.caches.lock(), (query.kind.clone(), query.namespace.clone()));
        if let Some(cache) = caches.get(&place).and_then(Weak::upgrade) {
            return cache;
        }
        let entries = Arc::new(Mutex::new(HashMap::<Query, Entry>::new()));
        let (queue, watched) = (self.queue.clone(), entries.clone());
        let tell = move |_: &_, notice: Notice| {
            let concerns = |query: &Query| match &notice {
                Notice::Synced => true,
                Notice::Changed((old, new)) => [old, new].into_iter().flatten().any(|object| query.matches(object)),
            };
            for (_, entry) in watched.lock().iter().filter(|(query, _)| concerns(query)) {
                entry.readers.iter().for_each(|reader| queue.add(reader.clone(), Cause::Due, Priority::Urgent));
            }
        };
        let filter = Filter { namespace: query.namespace.clone(), metadata_only: true, ..Default::default() };
        let watch = Watch::start(&self.api, &query.kind, filter, self.watch_timeout, tell);
        let cache = Arc::new(ReadCache { watch, entries });
        caches.retain(|_, cache| cache.strong_count() > 0);
        caches.insert(place, Arc::downgrade(&cache));
        cache
    }
}

impl ReadCache {
    fn confirms(&self, query: &Query, known: &[Live]) -> bool {
        let mut current = match &query.matching {
            Match::Name(name) => Vec::from_iter(self.watch.get(&Name::new(&query.namespace, name))),
            Match::Labels(_) => self.watch.all(),
        };
        current.retain(|object| query.matches(object));
        let is_known = |object: &Arc<Object>| {
            known
                .iter()
                .any(|live| live.object.uid == object.uid && live.object.resource_version == object.resource_version)
        };
        self.watch.is_synced()
            && self.watch.trouble().is_none()
            && current.len() == known.len()
            && current.iter().all(is_known)
    }
}
