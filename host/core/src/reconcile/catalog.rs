//! How the catalog's entries are spread over ConfigMaps.

use std::collections::{BTreeMap, BTreeSet};

use crate::guest::entries::{Entries, Owner};

/// The first ConfigMap. The others are `app-catalog-1`, `app-catalog-2` and so on.
pub const NAME: &str = "app-catalog";
/// On each of them, with the value `true`.
pub const LABEL: &str = "operon.dev/catalog";

/// Under a ConfigMap's 1 MiB.
const CAPACITY: usize = 1_000_000;

pub fn shard_name(shard: usize) -> String {
    if shard == 0 { NAME.into() } else { format!("{NAME}-{shard}") }
}

pub fn shard_number(name: &str) -> Option<usize> {
    let number = name.strip_prefix(NAME)?.strip_prefix('-').map_or(Some(0), |number| number.parse().ok())?;
    (shard_name(number) == name).then_some(number)
}

/// A key counts twice, since it is stored again under `managedFields`.
fn cost(key: &str, value: &str) -> usize {
    2 * key.len() + value.len() + 16
}

/// Those of the keys that people have written which only look like entries, as `notes.txt` does: they name no plugin,
/// and a namespace in which no parent is known. `ours` are the owners of all other entries.
pub fn notes<'a>(
    written_by_others: impl Iterator<Item = &'a str>,
    ours: impl Iterator<Item = Owner>,
) -> BTreeSet<&'a str> {
    let mut notes: BTreeSet<_> =
        written_by_others.filter(|key| key.split('.').next().is_some_and(|head| !head.contains('_'))).collect();
    if !notes.is_empty() {
        let namespaces: BTreeSet<_> = ours.map(|owner| owner.parent.namespace).collect();
        notes.retain(|key| Owner::of(key).is_some_and(|owner| !namespaces.contains(&owner.parent.namespace)));
    }
    notes
}

/// The ConfigMaps to write so that they hold `wanted`, in the order to write them. An entry stays where it is while
/// it fits, and one that moves is written to its new place first. Keys that aren't the host's, `notes` among them, are left alone.
pub fn arrange(
    stored: &BTreeMap<usize, Entries>,
    wanted: &BTreeMap<&str, &str>,
    notes: &BTreeSet<&str>,
) -> Vec<(usize, Entries)> {
    let mut shards: BTreeMap<usize, (Entries, usize)> = BTreeMap::new();
    let mut placed = BTreeSet::new();
    for (number, entries) in stored {
        let (kept, used) = shards.entry(*number).or_default();
        for (key, value) in entries.iter().filter(|(key, _)| Owner::of(key).is_none() || notes.contains(key.as_str())) {
            *used += cost(key, value);
            kept.insert(key.clone(), value.clone());
        }
        for (key, value) in entries.keys().filter_map(|key| wanted.get_key_value(key.as_str())) {
            if *used + cost(key, value) <= CAPACITY && placed.insert(*key) {
                *used += cost(key, value);
                kept.insert((*key).into(), (*value).into());
            }
        }
    }
    for (key, value) in wanted.iter().filter(|(key, _)| !placed.contains(*key)) {
        let has_room = |number: &usize| shards.get(number).is_none_or(|(_, used)| used + cost(key, value) <= CAPACITY);
        let (entries, used) = shards.entry((0..).find(has_room).unwrap_or_default()).or_default();
        *used += cost(key, value);
        entries.insert((*key).into(), (*value).into());
    }
    let mut writes: Vec<_> = shards.into_iter().map(|(number, (entries, _))| (number, entries)).collect();
    writes.retain(|(number, entries)| stored.get(number) != Some(entries));
    writes.sort_by_cached_key(|(number, entries)| {
        let mut before = stored.get(number).into_iter().flat_map(Entries::keys);
        before.any(|key| wanted.contains_key(key.as_str()) && !entries.contains_key(key))
    });
    writes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guest::entries::MAX_VALUE;

    #[test]
    fn entries_spill_over_and_then_stay_where_they_are() {
        let (keys, value): (Vec<_>, _) = ((100..200).map(|n| format!("ns.app{n}")).collect(), "v".repeat(MAX_VALUE));
        let mut wanted: BTreeMap<_, _> = keys.iter().map(|key| (key.as_str(), value.as_str())).collect();
        let stored: BTreeMap<_, _> = arrange(&BTreeMap::new(), &wanted, &BTreeSet::new()).into_iter().collect();
        assert_eq!(stored.values().map(Entries::len).collect::<Vec<_>>(), [60, 40]);
        assert_eq!(arrange(&stored, &wanted, &BTreeSet::new()), []);
        wanted.remove("ns.app100");
        let writes = arrange(&stored, &wanted, &BTreeSet::new());
        assert_eq!(writes.iter().map(|(number, entries)| (*number, entries.len())).collect::<Vec<_>>(), [(0, 59)]);
    }

    #[test]
    fn an_entry_that_outgrows_its_place_reaches_the_new_one_first() {
        let notes = ("notes".to_owned(), "n".repeat(CAPACITY - 100));
        let stored = BTreeMap::from([(0, Entries::from([notes.clone(), ("ns.a".into(), "small".into())]))]);
        let large = "v".repeat(200);
        let writes = arrange(&stored, &BTreeMap::from([("ns.a", large.as_str())]), &BTreeSet::new());
        assert_eq!(writes, [(1, Entries::from([("ns.a".into(), large)])), (0, Entries::from([notes]))]);
    }
}
