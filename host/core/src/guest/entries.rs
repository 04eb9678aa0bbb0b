//! A parent's entries in the catalog, and their keys.

use std::collections::BTreeMap;

use crate::k8s::{kind::Name, names};

const MAX_ENTRIES: usize = 16;
pub(crate) const MAX_VALUE: usize = 16 << 10;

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
        let is_namespace = names::is_dns_label(namespace) || (namespace.is_empty() && head.contains('_'));
        (names::is_plugin_name(plugin) && is_namespace && names::is_dns_subdomain(name))
            .then(|| Self { plugin: plugin.into(), parent: Name::new(namespace, name) })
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
        for key in ["README", "README.md", ".keep", "a.B", "Team_a.b"] {
            assert_eq!(Owner::of(key), None, "{key}");
        }
    }
}
