//! Writes the catalog in batches. No workload waits for it; only a parent's deletion does.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use operon_core::{
    backoff::Backoff,
    catalog::{self, Entries, Owner},
    kind::{Kind, Name},
    object::Object,
    problem::Problem,
    rejection::Meaning,
};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::sync::Notify;

use crate::{
    api::{self, Selection},
    host::Host,
    watch::{Notice, Watch},
};

const BATCH: Duration = Duration::from_millis(250);
/// How long a round waits, at most, for a busy fleet.
const YIELD: Duration = Duration::from_secs(10);
const BACKOFF: Backoff = Backoff { first: Duration::from_millis(500), max: Duration::from_secs(15) };

#[derive(Default)]
pub struct Catalog {
    book: Mutex<Book>,
    changed: Notify,
}

#[derive(Default)]
struct Page {
    /// By key; a map would take several times their size. An owner with none has withdrawn them.
    entries: Box<[(String, String)]>,
    may_be_stored: bool,
}

#[derive(Default)]
struct Book {
    /// What the catalog should hold.
    pages: HashMap<Owner, Page>,
    /// Until the catalog has been read, it may hold anyone's entries.
    is_read: bool,
    /// Parents to wake when their entries have gone.
    waiting: HashSet<Owner>,
    /// The versions of the ConfigMaps after the last round, to tell its echo from someone's edit.
    versions: HashSet<String>,
    problem: Option<Problem>,
}

impl Catalog {
    pub fn publish(&self, owner: Owner, entries: Entries) {
        let (entries, mut book) = (Box::from_iter(entries), self.book.lock());
        let unchanged =
            book.pages.get(&owner).map_or(entries.is_empty() && book.is_read, |known| known.entries == entries);
        if !unchanged {
            book.pages.entry(owner).or_default().entries = entries;
            self.changed.notify_one();
        }
    }

    /// Whether the owner's entries have left the cluster. If not, its parent is woken when they have.
    pub fn withdraw(&self, owner: Owner) -> bool {
        self.publish(owner.clone(), Entries::new());
        let mut book = self.book.lock();
        let is_gone = !book.may_hold(&owner);
        if !is_gone {
            book.waiting.insert(owner);
        }
        is_gone
    }

    pub fn may_hold_entries_of(&self, plugin: &str) -> bool {
        let book = self.book.lock();
        !book.is_read || book.pages.iter().any(|(owner, page)| page.may_be_stored && owner.plugin == plugin)
    }

    /// Why the last round failed, if it did.
    pub fn problem(&self) -> Option<Problem> {
        self.book.lock().problem.clone()
    }

    /// Has the next round look for entries whose parent or Plugin has gone.
    pub fn review(&self) {
        self.changed.notify_one();
    }
}

impl Book {
    fn may_hold(&self, owner: &Owner) -> bool {
        !self.is_read || self.pages.get(owner).is_some_and(|page| page.may_be_stored)
    }
}

/// Runs while this process leads.
pub async fn keep(host: Arc<Host>) {
    let catalog = &host.catalog;
    let versions = Selection { metadata_only: true, ..selection(&host) };
    let _watch = Watch::start(&host.api, &Kind::CONFIG_MAP, versions, host.options.watch_timeout, {
        let host = host.clone();
        move |_, notice| match notice {
            Notice::Changed((_, Some(new))) if host.catalog.book.lock().versions.contains(&new.resource_version) => {}
            _ => host.catalog.review(),
        }
    });
    let mut failures = 0;
    loop {
        let started = Instant::now();
        let result = round(&host).await;
        failures = if result.is_ok() { 0 } else { failures + 1 };
        // A conflict means only that someone wrote between our read and our write.
        let error = result.err().filter(|error| error.meaning() != Meaning::Stale || failures > 2);
        let problem = error.map(|error| error.problem("update the catalog"));
        if let Some(problem) = &problem {
            host.metrics.catalog_errors.inc();
            tracing::warn!("{problem}");
        }
        let woken: Vec<_> = {
            let mut book = catalog.book.lock();
            let tell_all = book.problem != problem;
            book.problem = problem;
            let (woken, waiting) =
                std::mem::take(&mut book.waiting).into_iter().partition(|owner| tell_all || !book.may_hold(owner));
            book.waiting = waiting;
            Vec::from_iter(woken)
        };
        woken.into_iter().for_each(|owner| host.wake(owner));
        if failures > 0 {
            tokio::time::sleep(BACKOFF.after(failures)).await;
        } else {
            // A large catalog is written less often, so that it never takes much of the API server's time.
            tokio::time::sleep((4 * started.elapsed()).clamp(BATCH, 20 * BATCH)).await;
            catalog.changed.notified().await;
            // A round costs as much for one new entry as for thousands. Only a deletion can't wait for more of them.
            while host.is_busy() && catalog.book.lock().waiting.is_empty() && started.elapsed() < YIELD {
                tokio::time::sleep(BATCH).await;
            }
        }
    }
}

fn selection(host: &Host) -> Selection {
    Selection::labelled(&host.options.namespace, catalog::LABEL)
}

/// Reads the catalog afresh, since releasing a finalizer on the word of a cache could leave an entry behind.
async fn round(host: &Host) -> api::Result<()> {
    let listed = host.api.list(&Kind::CONFIG_MAP, &selection(host)).await?;
    let mut shards: BTreeMap<usize, Object> =
        listed.into_iter().filter_map(|shard| Some((catalog::shard_number(&shard.name.name)?, shard))).collect();
    let stored: BTreeMap<usize, Entries> =
        shards.iter().map(|(number, shard)| (*number, shard.part_as("data"))).collect();

    let (writes, emptied) = decide(host, &stored);
    for (number, entries) in writes {
        match write(host, number, shards.remove(&number).zip(stored.get(&number)), entries).await? {
            Some(written) => drop(shards.insert(number, written)),
            None => continue,
        }
    }
    let mut book = host.catalog.book.lock();
    for owner in &emptied {
        book.pages.get_mut(owner).into_iter().for_each(|page| page.may_be_stored = false);
    }
    book.pages.retain(|_, page| page.may_be_stored || !page.entries.is_empty());
    book.versions = shards.into_values().map(|shard| shard.resource_version).collect();
    Ok(())
}

/// The ConfigMaps to write, and the owners that will then have no entries.
fn decide(host: &Host, stored: &BTreeMap<usize, Entries>) -> (Vec<(usize, Entries)>, Vec<Owner>) {
    let is_gone = host.departures();
    let mut book = host.catalog.book.lock();
    book.pages.values_mut().for_each(|page| page.may_be_stored = false);
    let mut found = HashMap::<Owner, Vec<_>>::new();
    for (key, value) in stored.values().flatten() {
        let Some(owner) = Owner::of(key) else { continue };
        match book.pages.get_mut(&owner) {
            Some(page) => page.may_be_stored = true,
            None => found.entry(owner).or_default().push((key, value)),
        }
    }
    // An entry stays as it was found until its parent goes or a successful render says otherwise.
    for (owner, entries) in found {
        let entries = BTreeMap::from_iter(entries).into_iter().map(|(key, value)| (key.clone(), value.clone()));
        book.pages.insert(owner, Page { entries: entries.collect(), may_be_stored: true });
    }
    book.is_read = true;

    let mut emptied = Vec::new();
    for (owner, page) in &mut book.pages {
        if page.entries.is_empty() || is_gone(owner) {
            page.entries = Box::default();
            emptied.push(owner.clone());
        } else {
            page.may_be_stored = true;
        }
    }
    let wanted = book.pages.values().flat_map(|page| &page.entries).map(|(key, value)| (key.as_str(), value.as_str()));
    (catalog::arrange(stored, &wanted.collect()), emptied)
}

async fn write(
    host: &Host,
    number: usize,
    old: Option<(Object, &Entries)>,
    entries: Entries,
) -> api::Result<Option<Object>> {
    let (api, kind) = (&host.api, &Kind::CONFIG_MAP);
    let Some((shard, before)) = old else {
        let name = Name::new(&host.options.namespace, &catalog::shard_name(number));
        let metadata = json!({ "name": name.name, "namespace": name.namespace, "labels": { catalog::LABEL: "true" } });
        let created = api.create(kind, &json!({ "metadata": metadata, "data": entries })).await;
        if created.as_ref().is_err_and(|error| error.meaning() == Meaning::Stale) {
            // It is there without its label. With the label back, the next round reads it.
            api.merge(kind, &name, &json!({ "metadata": metadata })).await?;
        }
        return created.map(Some);
    };
    if entries.is_empty() && number > 0 {
        return api.delete(kind, &shard).await.map(|()| None);
    }
    let removed = before.keys().filter(|key| !entries.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let mut data: Map<_, _> = removed.collect();
    let changed = entries.into_iter().filter(|(key, value)| before.get(key) != Some(value));
    data.extend(changed.map(|(key, value)| (key, value.into())));
    api.amend(kind, &shard, Value::from_iter([("data", data)])).await.map(Some)
}
