//! Writes a plugin's CRD. The host never deletes one, and never takes a field out of one.

use std::sync::Arc;

use operon_client::{
    api::{self, Api},
    cache::Ticket,
    watch::Watch,
};
use operon_core::{
    guest::crd::{self, Crd},
    k8s::{
        kind::{Kind, Name},
        names,
        object::Object,
        rejection::Meaning,
        schema,
    },
    problem::{Problem, Reason},
    revision::evolution,
};
use serde_json::Value;

use crate::fleet::Fleet;

pub async fn read(api: &Api, crd: &Crd) -> Result<Option<Object>, Problem> {
    api.get(&Kind::CRD, &Name::cluster(&crd.kind.resource())).await.map_err(|error| error.problem("read the CRD"))
}

/// The apply that makes `live` say all that `crd` does, unless it does already. It fails if `live` is out of date, so
/// of two Plugins that want one CRD at the same moment only one gets it.
fn change(plugin: &str, crd: &Crd, live: Option<&Object>) -> Option<Value> {
    let wanted = live.map_or_else(
        || crd.clone(),
        |live| {
            // A field that someone else has added stays. Its default would reach every parent with no check, so that goes.
            let mut theirs = evolution::live_schema(crd, live);
            schema::remove_defaults(&mut theirs);
            evolution::widened(crd, &theirs)
        },
    );
    if live.is_some_and(|live| wanted.is_installed_as(live) && live.annotation(names::PLUGIN) == Some(plugin)) {
        return None;
    }
    let mut body = wanted.manifest(plugin);
    body["metadata"]["resourceVersion"] = live.map_or("1", |live| &live.resource_version).into();
    Some(body)
}

fn refused(error: api::Error) -> Problem {
    match error.meaning() {
        Meaning::Invalid | Meaning::Immutable => {
            Problem::new(Reason::CrdRejected, format!("the API server refuses the CRD: {error}"))
        }
        _ => error.problem("write the CRD"),
    }
}

pub async fn install(api: &Api, plugin: &str, crd: &Crd, live: Option<&Object>) -> Result<Option<Object>, Problem> {
    match change(plugin, crd, live) {
        Some(body) => api.apply(&Kind::CRD, &body).await.map(Some).map_err(refused),
        None => Ok(None),
    }
}

/// A dry run, so that a CRD that the server refuses is found before anyone is asked to approve it.
pub async fn try_install(api: &Api, plugin: &str, crd: &Crd, live: Option<&Object>) -> Result<(), Problem> {
    match change(plugin, crd, live) {
        Some(body) => api.try_apply(&Kind::CRD, &body).await.map(drop).map_err(refused),
        None => Ok(()),
    }
}

/// A CRD that has been applied, and the version of the object that came of it.
pub type Applied = Option<(Crd, String)>;

/// Puts the CRD back when it has been deleted or changed. What the server or a webhook made of an apply is left so.
pub async fn keep(
    api: &Api,
    plugin: &str,
    crd: &Crd,
    watch: &Watch,
    fleet: &Fleet,
    applied: &mut Applied,
) -> Result<(), Problem> {
    let mut live = watch.all().pop();
    let is_as_left = applied
        .as_ref()
        .zip(live.as_ref())
        .is_some_and(|((sent, version), live)| sent == crd && *version == live.resource_version);
    if !is_as_left && change(plugin, crd, live.as_deref()).is_some() {
        live = read(api, crd).await?.map(Arc::new);
    }
    if let Some(live) = &live {
        // A CRD that lost only its annotation, as one that is made again by hand does, is still ours.
        if live.annotation(names::PLUGIN).is_some() {
            crd::check_claim(live, plugin)?;
        }
        if live.deleting {
            return Ok(());
        }
        crd::check_names(live)?;
        if crd::is_established(live) && fleet.parents.trouble().is_some_and(|trouble| trouble.code == Some(404)) {
            fleet.parents.retry_now();
        }
    }
    let ticket = Ticket::now();
    if !is_as_left && let Some(stored) = install(api, plugin, crd, live.as_deref()).await? {
        *applied = Some((crd.clone(), stored.resource_version.clone()));
        watch.note(ticket, &Arc::new(stored));
    }
    Ok(())
}
