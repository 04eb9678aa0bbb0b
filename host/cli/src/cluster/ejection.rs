//! Frees a parent's children from Operon.

use std::sync::Arc;

use anyhow::{Context, Result};
use operon_admin::installed::InstalledPlugin;
use operon_client::api;
use operon_core::{
    k8s::{
        kind::{Kind, Name},
        names,
        object::{Live, Object},
        rejection::Meaning,
    },
    migrate::handover,
};
use serde_json::{Value, json};

/// This comes first, so that a host that runs neither takes the children back nor makes new ones.
pub async fn pause(plugin: &InstalledPlugin<'_>, parents: &[Arc<Object>]) -> Result<()> {
    let pause = json!({ "metadata": { "annotations": { names::PAUSED: "true" } } });
    for parent in parents.iter().filter(|parent| !parent.is_paused()) {
        let paused = plugin.cluster.api.merge(plugin.kind()?, &parent.name, &pause).await;
        paused.with_context(|| format!("can't pause {}", parent.name))?;
    }
    Ok(())
}

/// Takes Operon's marks off the children, and then its finalizer off the parent.
pub async fn free(plugin: &InstalledPlugin<'_>, parent: &Object, children: &[Live]) -> Result<()> {
    let (api, kind, manager) = (&plugin.cluster.api, plugin.kind()?, names::manager(&plugin.name));
    for child in children {
        let release = |live: &Object| live.belongs_to(parent, kind).then(|| handover::release(live, parent, &manager));
        amend(api, &child.kind, &child.object.name, release).await.with_context(|| {
            format!("can't free {}. Keep what was printed: another run prints only what is left", child.address())
        })?;
    }
    let release = |live: &Object| live.has_finalizer().then(|| live.finalizer_patch(false));
    amend(api, kind, &parent.name, release).await.with_context(|| format!("can't free {}", parent.name))
}

/// Patches the object as it is now, if it still needs that.
async fn amend(api: &api::Api, kind: &Kind, name: &Name, patch: impl Fn(&Object) -> Option<Value>) -> api::Result<()> {
    while let Some((patch, live)) = api.get(kind, name).await?.and_then(|live| Some((patch(&live)?, live))) {
        match api.amend(kind, &live, patch).await {
            Err(error) if error.meaning() == Meaning::Stale => {}
            amended => return amended.map(drop),
        }
    }
    Ok(())
}
