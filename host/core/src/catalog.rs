//! The catalog's keys, and how its entries are spread over ConfigMaps.

use std::collections::{BTreeMap, BTreeSet};

use crate::{kind::Name, names};

/// The first ConfigMap. The others are `app-catalog-1`, `app-catalog-2` and so on.
pub const NAME: &str = "app-catalog";
/// On each of them, with the value `true`.
pub const LABEL: &str = "operon.dev/catalog";

const MAX_ENTRIES: usize = 16;
const MAX_VALUE: usize = 16 << 10;
/// Under a ConfigMap's 1 MiB.
const CAPACITY: usize = 1_000_000;

pub type Entries = BTreeMap<String, String>;

/// The parent that an entry is about.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub plugin: String,
    pub parent: Name,
}

impl Owner {
    /// `[<plugin>_]<namespace>.<name>[_<entry>]`. No Kubernetes name has a `_`, and no plugin or namespace a `.`.
    fn key(&self, entry: &str) -> String {
        let plugin = if self.plugin == names::DEFAULT_PLUGIN { String::new() } else { format!("{}_", self.plugin) };
        let separator = if entry.is_empty() { "" } else { "_" };
        format!("{plugin}{}.{}{separator}{entry}", self.parent.namespace, self.parent.name)
    }

    /// `None` for a key that the host can't have written.
    pub fn of(key: &str) -> Option<Self> {
        let (head, tail) = key.split_once('.')?;
        let (plugin, namespace) = head.split_once('_').unwrap_or((names::DEFAULT_PLUGIN, head));
        let name = tail.split_once('_').map_or(tail, |(name, _)| name);
        Some(Self { plugin: plugin.into(), parent: Name::new(namespace, name) })
    }
}

/// Turns a plugin's entries, by name, into entries by key.
pub(crate) fn check(plugin: &str, parent: &Name, entries: Vec<(String, String)>) -> Result<Entries, String> {
    if entries.len() > MAX_ENTRIES {
        return Err(format!("it has more than {MAX_ENTRIES} catalog entries"));
    }
    let (owner, mut checked) = (Owner { plugin: plugin.into(), parent: parent.clone() }, Entries::new());
    for (name, value) in entries {
        let key = owner.key(&name);
        if !names::is_key(&key) {
            return Err(format!("the catalog key `{key}` must be at most 253 letters, digits, `-`, `_` or `.`"));
        }
        if value.len() > MAX_VALUE {
            return Err(format!("the catalog entry `{key}` is longer than {MAX_VALUE} bytes"));
        }
        if checked.insert(key, value).is_some() {
            return Err(format!("it has the catalog entry `{name}` twice"));
        }
    }
    Ok(checked)
}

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

/// The ConfigMaps to write so that they hold `wanted`, in the order to write them. An entry stays where it is while
/// it fits, and one that moves is written to its new place first. Keys that aren't the host's are left alone.
pub fn arrange(stored: &BTreeMap<usize, Entries>, wanted: &BTreeMap<&str, &str>) -> Vec<(usize, Entries)> {
    let mut shards: BTreeMap<usize, (Entries, usize)> = BTreeMap::new();
    let mut placed = BTreeSet::new();
    for (number, entries) in stored {
        let (kept, used) = shards.entry(*number).or_default();
        for (key, value) in entries.iter().filter(|(key, _)| Owner::of(key).is_none()) {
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

    #[test]
    fn every_key_leads_back_to_its_owner() {
        for (plugin, namespace, name, entry, key) in [
            ("dotnetapp", "shop", "greeter", "", "shop.greeter"),
            ("dotnetapp", "shop", "a.b", "x_y.z", "shop.a.b_x_y.z"),
            ("site", "shop", "greeter", "", "site_shop.greeter"),
            ("tenant", "", "red", "quota", "tenant_.red_quota"),
        ] {
            let owner = Owner { plugin: plugin.into(), parent: Name::new(namespace, name) };
            assert_eq!(owner.key(entry), key);
            assert_eq!(Owner::of(key), Some(owner));
        }
        assert_eq!(Owner::of("README"), None);
    }

    #[test]
    fn entries_spill_over_and_then_stay_where_they_are() {
        let (keys, value): (Vec<_>, _) = ((100..200).map(|n| format!("ns.app{n}")).collect(), "v".repeat(MAX_VALUE));
        let mut wanted: BTreeMap<_, _> = keys.iter().map(|key| (key.as_str(), value.as_str())).collect();
        let stored: BTreeMap<_, _> = arrange(&BTreeMap::new(), &wanted).into_iter().collect();
        assert_eq!(stored.values().map(Entries::len).collect::<Vec<_>>(), [60, 40]);
        assert_eq!(arrange(&stored, &wanted), []);
        wanted.remove("ns.app100");
        let writes = arrange(&stored, &wanted);
        assert_eq!(writes.iter().map(|(number, entries)| (*number, entries.len())).collect::<Vec<_>>(), [(0, 59)]);
    }

    #[test]
    fn an_entry_that_outgrows_its_place_reaches_the_new_one_first() {
        let notes = ("notes".to_owned(), "n".repeat(CAPACITY - 100));
        let stored = BTreeMap::from([(0, Entries::from([notes.clone(), ("ns.a".into(), "small".into())]))]);
        let large = "v".repeat(200);
        let writes = arrange(&stored, &BTreeMap::from([("ns.a", large.as_str())]));
        assert_eq!(writes, [(1, Entries::from([("ns.a".into(), large)])), (0, Entries::from([notes]))]);
    }
}
