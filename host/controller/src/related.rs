//! Objects that a plugin reads and doesn't own.
//!
//! A watch on the metadata of each kind in each namespace says when to look. Content is fetched only for what some
//! parent asks for, and is kept only while one does.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use operon_core::{
    kind::{Kind, Name},
    needs::{Query, Selection},
    object::Object,
    plan::Live,
    problem::Problem,
};
use parking_lot::Mutex;

use crate::{
    api::{self, Api},
    queue::{Cause, Priority, Queue},
    watch::{Notice, Watch},
};

pub async fn fetch(api: &Api, query: &Query) -> api::Result<Vec<Live>> {
    let objects = match &query.selection {
        Selection::Name(name) => Vec::from_iter(api.get(&query.kind, &Name::new(&query.namespace, name)).await?),
        Selection::Labels(labels) => {
            api.list(&query.kind, &api::Selection::labelled(&query.namespace, labels.as_str())).await?
        }
    };
    Ok(objects.into_iter().map(|object| Live { kind: query.kind.clone(), object: object.into() }).collect())
}

/// A lookup for previews, which run off the async threads. It asks each question once.
pub fn blocking_lookup(api: Api) -> impl Fn(&Query) -> Result<Vec<Live>, Problem> + Send + Sync {
    let (runtime, answers) = (tokio::runtime::Handle::current(), Mutex::new(HashMap::<Query, Vec<Live>>::new()));
    move |query| {
        if let Some(known) = answers.lock().get(query) {
            return Ok(known.clone());
        }
        let found = runtime.block_on(fetch(&api, query)).map_err(|error| error.problem(&format!("read {query}")))?;
        answers.lock().insert(query.clone(), found.clone());
        Ok(found)
    }
}

/// What one fleet's parents read.
pub(crate) struct Related {
    api: Api,
    queue: Arc<Queue>,
    watch_timeout: Duration,
    /// By kind and namespace.
    shelves: Mutex<HashMap<(Kind, String), Weak<Shelf>>>,
    /// By parent. These keep the shelves alive.
    readings: Mutex<HashMap<Name, Vec<Reading>>>,
}

type Reading = (Query, Arc<Shelf>);

struct Shelf {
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
        Self { api, queue, watch_timeout, shelves: Mutex::default(), readings: Mutex::default() }
    }

    /// From now on the parent is queued when what these select changes, and no longer for any other query.
    pub fn follow<'a>(&self, parent: &Name, queries: impl Iterator<Item = &'a Query>) {
        let new: Vec<_> = queries.map(|query| (query.clone(), self.shelf(query))).collect();
        let mut readings = self.readings.lock();
        for (query, shelf) in &new {
            let mut entries = shelf.entries.lock();
            let readers = &mut entries.entry(query.clone()).or_default().readers;
            if !readers.contains(parent) {
                readers.push(parent.clone());
            }
        }
        for (query, shelf) in readings.remove(parent).into_iter().flatten() {
            let mut entries = shelf.entries.lock();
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
        let shelf = self.shelf(query);
        let known = shelf.entries.lock().get(query).and_then(|entry| entry.found.clone());
        if let Some(known) = known.filter(|known| shelf.confirms(query, known)) {
            return Ok(known);
        }
        let found = fetch(&self.api, query).await?;
        if let Some(entry) = shelf.entries.lock().get_mut(query) {
            entry.found = Some(found.clone());
        }
        Ok(found)
    }

    fn shelf(&self, query: &Query) -> Arc<Shelf> {
        let (mut shelves, place) = (self.shelves.lock(), (query.kind.clone(), query.namespace.clone()));
        if let Some(shelf) = shelves.get(&place).and_then(Weak::upgrade) {
            return shelf;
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
        let selection =
            api::Selection { namespace: query.namespace.clone(), metadata_only: true, ..Default::default() };
        let watch = Watch::start(&self.api, &query.kind, selection, self.watch_timeout, tell);
        let shelf = Arc::new(Shelf { watch, entries });
        shelves.retain(|_, shelf| shelf.strong_count() > 0);
        shelves.insert(place, Arc::downgrade(&shelf));
        shelf
    }
}

impl Shelf {
    fn confirms(&self, query: &Query, known: &[Live]) -> bool {
        let mut current = match &query.selection {
            Selection::Name(name) => Vec::from_iter(self.watch.get(&Name::new(&query.namespace, name))),
            Selection::Labels(_) => self.watch.all(),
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
