//! A plugin's RBAC in the cluster: granting it, showing it, taking it back.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use operon_controller::api::{Selection, name_of};
use operon_core::{
    json::{items, text},
    kind::Kind,
    ledger::Ledger,
    names,
    object::Object,
    rbac::{self, Reach},
};
use serde_json::Value;

use crate::{cluster::Cluster, print};

/// In the order of removal: nothing is ever bound to a role that is missing.
static KINDS: [Kind; 5] =
    [Kind::ROLE_BINDING, Kind::CLUSTER_ROLE_BINDING, Kind::ROLE, Kind::CLUSTER_ROLE, Kind::SERVICE_ACCOUNT];

/// The RBAC for a revision with this reach, and for all that the ledger still has a use for.
pub fn wanted(cluster: &Cluster, plugin: &str, parent: &Kind, reach: &Reach, ledger: &Ledger) -> Vec<Value> {
    rbac::for_plugin(plugin, &cluster.scope(), parent, &ledger.granted_reach().and(reach.clone()))
}

/// Each right that the plugin has or would have, after `+`, `-` or a space.
pub async fn differences(cluster: &Cluster, plugin: &str, wanted: &[Value]) -> Result<Vec<String>> {
    let before = rights(&existing(cluster, plugin).await?.iter().map(|(_, object)| object.value()).collect::<Vec<_>>());
    let after = rights(wanted);
    let line = |right: &String| match (before.contains(right), after.contains(right)) {
        (true, true) => format!("  {right}"),
        (true, false) => format!("- {right}"),
        _ => format!("+ {right}"),
    };
    Ok(before.union(&after).map(line).collect())
}

/// Makes the plugin's RBAC exactly `wanted`, and prints how that differs from before.
pub async fn set(cluster: &Cluster, plugin: &str, wanted: &[Value]) -> Result<()> {
    print::line(format_args!(
        "RBAC of the Plugin {plugin}:\n{}",
        differences(cluster, plugin, wanted).await?.join("\n")
    ))?;
    let mut existing = existing(cluster, plugin).await?;
    for object in wanted {
        cluster.apply(object).await?;
    }
    let is_wanted = |kind: &Kind, object: &Object| {
        wanted.iter().any(|wanted| wanted["kind"] == *kind.name && name_of(wanted) == object.name)
    };
    existing.retain(|(kind, object)| !is_wanted(kind, object));
    delete(cluster, &existing).await
}

/// Returns how many objects there were.
pub async fn revoke(cluster: &Cluster, plugin: &str) -> Result<usize> {
    let existing = existing(cluster, plugin).await?;
    delete(cluster, &existing).await.map(|()| existing.len())
}

async fn delete(cluster: &Cluster, objects: &[(&Kind, Object)]) -> Result<()> {
    for (kind, object) in objects {
        cluster.api.delete(kind, object).await.with_context(|| format!("can't delete {}", object.address(kind)))?;
    }
    Ok(())
}

async fn existing(cluster: &Cluster, plugin: &str) -> Result<Vec<(&'static Kind, Object)>> {
    let (selection, mut found) = (Selection::labelled("", format!("{}={plugin}", names::PLUGIN)), Vec::new());
    let api = cluster.api.clone().confined_to(&[]);
    for kind in &KINDS {
        let listed = api.list(kind, &selection).await.with_context(|| format!("can't list {}", kind.resource()))?;
        found.extend(listed.into_iter().map(|object| (kind, object)));
    }
    Ok(found)
}

/// One line for each rule that a binding among these objects gives: who, on what, which verbs.
pub fn rights(objects: &[Value]) -> BTreeSet<String> {
    let list = |value: &Value| items(value).iter().map(text).collect::<Vec<_>>().join(", ");
    let mut lines = BTreeSet::new();
    for binding in objects {
        let is_bound = |role: &&Value| {
            role["kind"] == binding["roleRef"]["kind"] && role["metadata"]["name"] == binding["roleRef"]["name"]
        };
        let holder = if binding["subjects"][0]["name"] == names::HOST { "host  " } else { "plugin" };
        for rule in objects.iter().filter(is_bound).flat_map(|role| items(&role["rules"])) {
            let (group, resources) = (list(&rule["apiGroups"]), list(&rule["resources"]));
            let (resource, subresource) = resources.split_once('/').unwrap_or((&resources, ""));
            let parts = [("", resource), (".", &group), ("/", subresource), (" named ", &list(&rule["resourceNames"]))];
            let target: String =
                parts.iter().filter(|(_, part)| !part.is_empty()).flat_map(|(before, part)| [*before, *part]).collect();
            let place = binding["metadata"]["namespace"]
                .as_str()
                .filter(|_| holder == "plugin")
                .map(|place| format!(" in {place}"));
            lines.insert(format!("{holder}  {target}{}: {}", place.unwrap_or_default(), list(&rule["verbs"])));
        }
    }
    lines
}
