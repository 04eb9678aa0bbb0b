//! Helm's releases in a cluster: finding them, retiring their records, and restoring those.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use operon_admin::{cluster::Cluster, installed::InstalledPlugin, yaml::to_yaml};
use operon_client::{api::Filter, store};
use operon_core::{
    guest::description::Description,
    json::text,
    k8s::{
        kind::{Address, Kind, Name},
        names,
        object::{Live, Object},
    },
    migrate::helm::{self, HELM, RETIRED, Release},
    revision::stored,
};
use serde_json::{Value, json};

/// In one namespace, or in all for an empty one. `labels` select among the records.
pub async fn histories(cluster: &Cluster, namespace: &str, labels: &str) -> Result<BTreeMap<Name, Vec<Live>>> {
    let mut records = Vec::new();
    for kind in helm::RECORD_KINDS {
        let listed = cluster.api.list_metadata(&kind, &Filter::labelled(namespace, labels)).await;
        let listed = listed.context("can't list Helm's records")?;
        records.extend(listed.into_iter().map(|record| Live { kind: kind.clone(), object: record.into() }));
    }
    Ok(helm::histories(records))
}

pub async fn latest(cluster: &Cluster, history: &[Live]) -> Result<Release> {
    let last = history.last().context("it has no record")?;
    let record = cluster.get(&last.kind, &last.object.name).await?.context("its record has gone")?;
    Release::read(&last.kind, &record).with_context(|| format!("its record, {}, can't be read", last.address()))
}

/// The latest is the last to go and to return, so that a run which is cut short
/// never leaves Helm with only older ones.
async fn relabel(cluster: &Cluster, release: &Name, [from, to]: [&str; 2]) -> Result<()> {
    let found = histories(cluster, &release.namespace, &format!("owner={from},name={}", release.name)).await?;
    let mut records = Vec::from_iter(found.into_values().flatten());
    if to == HELM {
        records.reverse();
    }
    for record in &records {
        let patch = json!({ "metadata": { "labels": { "owner": to } } });
        cluster
            .api
            .merge(&record.kind, &record.object.name, &patch)
            .await
            .with_context(|| format!("can't label {}", record.address()))?;
    }
    Ok(())
}

/// Hides the release from Helm, so that no `helm uninstall` can delete the app.
pub async fn retire(cluster: &Cluster, release: &Name) -> Result<()> {
    relabel(cluster, release, [HELM, RETIRED]).await
}

/// Gives Helm its old records back, and one more of the parent as it is. With none, Helm would run the install hooks.
pub async fn restore(plugin: &InstalledPlugin<'_>, parent: &Object, manifests: &[Value]) -> Result<()> {
    let (cluster, name) = (plugin.cluster, &parent.name);
    relabel(cluster, name, [RETIRED, HELM]).await?;
    let history = history(cluster, name).await?;
    let last = if history.is_empty() { None } else { Some(latest(cluster, &history).await?) };
    let revision = plugin.revision_of(name).context("no revision serves it")?;
    let config = store::read(&cluster.api, &cluster.namespace, &revision.config, stored::MAX_BYTES).await?;
    let own = parent.part("status")["release"]["revision"].as_u64().unwrap_or(1);
    let release = Release {
        name: name.clone(),
        revision: own.max(last.as_ref().map_or(0, |last| last.revision + 1)),
        status: "deployed".into(),
        chart: last.map_or(plugin.name.clone(), |last| last.chart),
        version: revision.version.clone(),
        values: helm::values(&serde_json::from_slice(&config)?, &parent.part("spec")),
        manifest: manifests.iter().map(|object| Ok(format!("---\n{}", to_yaml(object)?))).collect::<Result<_>>()?,
        hooks: Vec::new(),
    };
    // One whose records are ConfigMaps goes on from those.
    if history.iter().all(|record| record.kind.is(&Kind::SECRET)) {
        cluster.api.create(&Kind::SECRET, &release.record(jiff::Timestamp::now())).await?;
    }
    Ok(())
}

/// The records that Helm has of one release.
pub async fn history(cluster: &Cluster, release: &Name) -> Result<Vec<Live>> {
    let found = histories(cluster, &release.namespace, &format!("owner={HELM},name={}", release.name)).await?;
    Ok(found.into_values().flatten().collect())
}

/// The apiVersion, the kind and the name of each object in a manifest. A name may lack its namespace.
fn objects_in(manifest: &str) -> impl Iterator<Item = (String, String, Name)> {
    let documents = manifest.split("\n---").filter_map(|document| serde_saphyr::from_str::<Value>(document).ok());
    let objects = documents.flat_map(|object| object["items"].as_array().cloned().unwrap_or_else(|| vec![object]));
    let objects = objects.filter(|object| object["kind"].is_string());
    objects.map(|object| (text(&object["apiVersion"]).into(), text(&object["kind"]).into(), Name::of(&object)))
}

/// The release's objects that no child stands for. They go on running, with nothing to manage them.
pub fn left_over(release: &Release, children: &[Address]) -> Vec<String> {
    let is_child = |kind: &str, name: &Name| {
        let namespace = if name.namespace.is_empty() { &release.name.namespace } else { &name.namespace };
        let is_there = |child: &Address| !child.kind.namespaced || child.name.namespace == *namespace;
        children.iter().any(|child| child.kind.name == kind && child.name.name == name.name && is_there(child))
    };
    let others = objects_in(&release.manifest).filter(|(_, kind, name)| !is_child(kind, name));
    others.map(|(_, kind, name)| format!("{kind} {}", name.name)).collect()
}

/// Has the objects that Helm's hooks left name the parent. Then its next hooks may replace them, as Helm's would.
pub async fn claim_hooks(plugin: &InstalledPlugin<'_>, described: &Description, release: &Release) -> Result<()> {
    let (api, mark) = (plugin.api(), names::parent(&described.crd.kind, &release.name));
    for (api_version, name, object) in release.hooks.iter().flat_map(|hook| objects_in(hook)) {
        let mut kinds = described.writes.iter().map(|child| &child.kind);
        let Some(kind) = kinds.find(|kind| kind.api_version == api_version && kind.name == name) else { continue };
        let namespace = if object.namespace.is_empty() { &release.name.namespace } else { &object.namespace };
        let object = Name::new(if kind.namespaced { namespace } else { "" }, &object.name);
        let is_free = |live: &Object| {
            live.controller.is_none() && live.annotation(names::PARENT).is_none() && helm::is_hook(live)
        };
        let claim = |live: &_| is_free(live).then(|| json!({ "metadata": { "annotations": { names::PARENT: mark } } }));
        api.amend_latest(kind, &object, claim).await.with_context(|| format!("can't take the hook {name} {object}"))?;
    }
    Ok(())
}
