//! Writes the catalog in batches. No workload waits for it; only a parent's deletion does.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use operon_client::{
    api::{self, Api, Filter},
    watch::{Notice, Watch},
};
use operon_core::{
    backoff::Backoff,
    guest::entries::{Entries, Owner},
    k8s::{
        fields,
        kind::{Kind, Name},
        object::Object,
        rejection::Meaning,
    },
    reconcile::catalog,
};
use serde_json::{Map, Value, json};

use super::{Catalog, catalog::Page, running::RunningFleets};
use crate::runtime::{metrics::Metrics, own_watches::OwnWatches};

const BATCH: Duration = Duration::from_millis(250);
/// How long a round waits, at most, for a busy fleet.
const YIELD: Duration = Duration::from_secs(10);
const BACKOFF: Backoff = Backoff { first: Duration::from_millis(500), max: Duration::from_secs(15) };

pub struct CatalogWriter {
    pub api: Api,
    pub namespace: String,
    pub watch_timeout: Duration,
    pub catalog: Arc<Catalog>,
    pub fleets: Arc<RunningFleets>,
    pub own_watches: Arc<OwnWatches>,
    pub metrics: Arc<Metrics>,
}

impl CatalogWriter {
    /// Runs while this process leads.
    pub async fn run(self) {
        let catalog = &self.catalog;
        let versions = Filter { metadata_only: true, ..self.filter() };
        let _watch = Watch::start(&self.api, &Kind::CONFIG_MAP, versions, self.watch_timeout, {
            let catalog = catalog.clone();
            move |_, notice| match notice {
                Notice::Changed((_, Some(new))) if catalog.book.lock().versions.contains(&new.resource_version) => {}
                _ => catalog.review(),
            }
        });
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let result = self.round().await;
            failures = if result.is_ok() { 0 } else { failures + 1 };
            // A conflict means only that someone wrote between our read and our write.
            let error = result.err().filter(|error| error.meaning() != Meaning::Stale || failures > 2);
            let problem = error.map(|error| error.problem("update the catalog"));
            if let Some(problem) = &problem {
                self.metrics.catalog_errors.inc();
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
            woken.into_iter().for_each(|owner| self.fleets.wake(owner));
            if failures > 0 {
                tokio::time::sleep(BACKOFF.after(failures)).await;
            } else {
                // A large catalog is written less often, so that it never takes much of the API server's time.
                tokio::time::sleep((4 * started.elapsed()).clamp(BATCH, 20 * BATCH)).await;
                catalog.changed.notified().await;
                // A round costs as much for one new entry as for thousands. Only a deletion can't wait for more of them.
                while self.fleets.is_busy() && catalog.book.lock().waiting.is_empty() && started.elapsed() < YIELD {
                    tokio::time::sleep(BATCH).await;
                }
            }
        }
    }

    fn filter(&self) -> Filter {
        Filter::labelled(&self.namespace, catalog::LABEL)
    }

    /// Reads the catalog afresh, since releasing a finalizer on the word of a cache could leave an entry behind.
    async fn round(&self) -> api::Result<()> {
        let listed = self.api.list(&Kind::CONFIG_MAP, &self.filter()).await?;
        let mut shards: BTreeMap<usize, Object> =
            listed.into_iter().filter_map(|shard| Some((catalog::shard_number(&shard.name.name)?, shard))).collect();
        let stored: BTreeMap<usize, Entries> =
            shards.iter().map(|(number, shard)| (*number, shard.part_as("data"))).collect();

        let added = shards.values().flat_map(|shard| fields::additions(shard, self.api.manager()));
        let by_others = added.filter_map(|(_, field)| Some(field.strip_prefix("data.")?.to_owned())).collect();
        let (writes, emptied) = self.decide(&stored, &by_others);
        for (number, entries) in writes {
            match self.write(number, shards.remove(&number).zip(stored.get(&number)), entries).await? {
                Some(written) => drop(shards.insert(number, written)),
                None => continue,
            }
        }
        let mut book = self.catalog.book.lock();
        for owner in &emptied {
            book.pages.get_mut(owner).into_iter().for_each(|page| page.may_be_stored = false);
        }
        book.pages.retain(|_, page| page.may_be_stored || !page.entries.is_empty());
        book.versions = shards.into_values().map(|shard| shard.resource_version).collect();
        Ok(())
    }

    /// The ConfigMaps to write, and the owners that will then have no entries.
    fn decide(
        &self,
        stored: &BTreeMap<usize, Entries>,
        by_others: &HashSet<String>,
    ) -> (Vec<(usize, Entries)>, Vec<Owner>) {
        let is_gone = self.fleets.departures(&self.own_watches.plugins);
        let mut book = self.catalog.book.lock();
        book.pages.values_mut().for_each(|page| page.may_be_stored = false);
        let mut found = HashMap::<Owner, Vec<_>>::new();
        let own_keys = stored.values().flat_map(Entries::keys).filter(|key| !by_others.contains(*key));
        let owners = book.pages.keys().cloned().chain(own_keys.filter_map(|key| Owner::of(key)));
        let notes = catalog::notes(by_others.iter().map(String::as_str), owners);
        for (key, value) in stored.values().flatten().filter(|(key, _)| !notes.contains(key.as_str())) {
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
        let wanted =
            book.pages.values().flat_map(|page| &page.entries).map(|(key, value)| (key.as_str(), value.as_str()));
        (catalog::arrange(stored, &wanted.collect(), &notes), emptied)
    }

    async fn write(
        &self,
        number: usize,
        old: Option<(Object, &Entries)>,
        entries: Entries,
    ) -> api::Result<Option<Object>> {
        let (api, kind) = (&self.api, &Kind::CONFIG_MAP);
        let Some((shard, before)) = old else {
            let name = Name::new(&self.namespace, &catalog::shard_name(number));
            let metadata =
                json!({ "name": name.name, "namespace": name.namespace, "labels": { catalog::LABEL: "true" } });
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
}
