//! Others' objects that are watched by label selectors: a plugin's subjects, and the Namespaces that its grants select.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use operon_client::{
    api::{Api, Filter},
    watch::{Notice, Watch},
};
use operon_core::{
    guest::attachment::{self, Attach},
    k8s::{
        kind::{Address, Kind, Name},
        object::Object,
        selector::Selector,
    },
};
use parking_lot::{Mutex, RwLock};

use super::queue::{Cause, Priority, Queue};

/// Why some objects are watched.
#[derive(Clone, PartialEq)]
pub enum Interest {
    Subjects(Attach),
    Granted(Selector),
}

pub struct Selected {
    api: Api,
    queue: Arc<Queue>,
    watch_timeout: Duration,
    watches: RwLock<Vec<(Interest, Arc<Watch>)>>,
    /// By namespace, the parents that have asked whether it is granted since that last changed.
    askers: Arc<Mutex<HashMap<String, HashSet<Name>>>>,
}

impl Selected {
    pub fn new(api: Api, queue: Arc<Queue>, watch_timeout: Duration) -> Self {
        Self { api, queue, watch_timeout, watches: RwLock::default(), askers: Arc::default() }
    }

    /// Watches exactly these. A watch that is running goes on.
    pub fn watch(&self, interests: &[Interest]) {
        let mut watches = self.watches.write();
        watches.retain(|(interest, _)| interests.contains(interest));
        for interest in interests {
            if watches.iter().all(|(known, _)| known != interest) {
                watches.push((interest.clone(), self.start(interest).into()));
            }
        }
    }

    fn start(&self, interest: &Interest) -> Watch {
        let (kind, selector, askers) = match interest {
            Interest::Subjects(Attach { kind, selector }) => (kind, selector, None),
            Interest::Granted(selector) => (&Kind::NAMESPACE, selector, Some(self.askers.clone())),
        };
        let queue = self.queue.clone();
        Watch::start(
            &self.api,
            kind,
            Filter::labelled("", selector.as_str()),
            self.watch_timeout,
            move |cache, notice| {
                let (objects, priority) = match notice {
                    Notice::Synced => (cache.all(), Priority::Background),
                    Notice::Changed((old, new)) => (Vec::from_iter(new.or(old)), Priority::Urgent),
                };
                for Object { name, .. } in objects.iter().map(AsRef::as_ref) {
                    match &askers {
                        None => queue.add(attachment::name_for(name), Cause::Change, priority),
                        Some(askers) => {
                            let parents = askers.lock().remove(&name.name).into_iter().flatten();
                            parents.for_each(|parent| queue.add(parent, Cause::Due, priority));
                        }
                    }
                }
            },
        )
    }

    pub fn watches(&self) -> Vec<Arc<Watch>> {
        self.watches.read().iter().map(|(_, watch)| watch.clone()).collect()
    }

    /// From now on the parent is queued when the namespace is selected by a grant, or no longer is.
    pub fn note_asker(&self, namespace: &str, parent: &Name) {
        self.askers.lock().entry(namespace.into()).or_default().insert(parent.clone());
    }

    pub fn forget_asker(&self, parent: &Name) {
        self.askers.lock().retain(|_, parents| {
            parents.remove(parent);
            !parents.is_empty()
        });
    }

    /// The oldest version that any watch has: each watch queues its parents again when it moves on.
    pub fn get(&self, Address { kind, name }: &Address) -> Option<Arc<Object>> {
        let watches = self.watches.read();
        let known = watches.iter().filter(|(_, watch)| watch.kind == *kind).filter_map(|(_, watch)| watch.get(name));
        known.min_by_key(|object| object.version())
    }

    fn watch_of(&self, attach: &Attach) -> Option<Arc<Watch>> {
        let watches = self.watches.read();
        let is_it = |interest: &Interest| matches!(interest, Interest::Subjects(watched) if watched == attach);
        watches.iter().find(|(interest, _)| is_it(interest)).map(|(_, watch)| watch.clone())
    }

    /// Those that have the labels.
    pub fn subjects(&self, attach: &Attach) -> Vec<Arc<Object>> {
        self.watch_of(attach).map(|watch| watch.all()).unwrap_or_default()
    }

    /// The one of those whose attachment has this name.
    pub fn subject(&self, attach: &Attach, parent: &Name) -> Option<Arc<Object>> {
        let watch = self.watch_of(attach)?;
        let renamed = || watch.all().into_iter().find(|subject| attachment::name_for(&subject.name) == *parent);
        watch.get(parent).or_else(|| attachment::may_be_renamed(parent).then(renamed)?)
    }
}
