//! What the form asks for: a preview, a save, a deletion.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::http::StatusCode;
use operon_admin::{installed::InstalledPlugin, yaml::to_yaml};
use operon_client::{api, parents::children_of};
use operon_core::{
    guest::output::Child,
    json::{self, text},
    k8s::{kind::Kind, names, object::Object, rejection::Meaning},
    revision::ledger::Ledger,
};
use operon_kit::{admission::Admission, compare};
use serde_json::{Value, json};

use crate::site::{Refusal, Site, part};

/// What goes into Git.
fn manifest(kind: &Kind, asked: &Value) -> Value {
    let mut metadata =
        json!({ "name": text(&asked["name"]), "namespace": kind.namespaced.then_some(&asked["namespace"]) });
    json::drop_nulls(&mut metadata);
    json!({ "apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": asked["spec"] })
}

impl Site {
    /// The version changes with every status, so it is the UID and the generation that must be as the page saw them.
    async fn unchanged(&self, kind: &Kind, asked: &Value) -> Result<Object> {
        let live = self.parent(kind, asked).await?;
        if asked["uid"] != *live.uid || asked["generation"] != live.generation {
            let why = format!("Someone has changed {} since you opened it, so nothing was done", live.name);
            return Err(Refusal(StatusCode::CONFLICT, why).into());
        }
        Ok(live)
    }

    /// The whole object to send, and the one that it replaces.
    async fn body(&self, kind: &Kind, asked: &Value) -> Result<(Value, Option<Value>)> {
        if kind.is_attachment() {
            return Err(Refusal(
                StatusCode::FORBIDDEN,
                "The host writes attachments. Change the object that this one stands for".into(),
            )
            .into());
        }
        if asked["uid"].is_null() {
            return Ok((manifest(kind, asked), None));
        }
        let old = self.unchanged(kind, asked).await?.value();
        let mut new = old.clone();
        new["spec"] = asked["spec"].clone();
        Ok((new, Some(old)))
    }

    async fn send(&self, kind: &Kind, asked: &Value, dry_run: bool) -> Result<Object> {
        loop {
            let (body, old) = self.body(kind, asked).await?;
            match self.cluster.api.put_strictly(kind, &body, dry_run).await {
                Err(error) if error.meaning() == Meaning::Stale && old.is_some() => {}
                sent => return Ok(sent?),
            }
        }
    }

    pub(super) async fn save(&self, plugin: &str, asked: &Value) -> Result<Value> {
        self.check_writable()?;
        let saved = self.send(&self.fleet.crd(plugin)?.kind, asked, false).await?;
        Ok(json!({ "namespace": saved.name.namespace, "name": saved.name.name }))
    }

    pub(super) async fn delete(&self, plugin: &str, asked: &Value) -> Result<Value> {
        self.check_writable()?;
        let kind = self.fleet.crd(plugin)?.kind;
        loop {
            match self.cluster.api.delete(&kind, &self.unchanged(&kind, asked).await?).await {
                Err(error) if error.meaning() == Meaning::Stale => {}
                deleted => return Ok(deleted.map(|()| Value::Null)?),
            }
        }
    }

    /// Someone who may not write, and delivers through Git, gets the same checks from the CRD alone.
    pub(super) async fn preview(&self, plugin: &str, asked: &Value) -> Result<Value> {
        let crd = self.fleet.crd(plugin)?;
        let is_barred = |error: &api::Error| matches!(error, api::Error::Withheld) || error.is_lack_of_rights();
        let parent = match self.send(&crd.kind, asked, true).await {
            Err(error) if error.downcast_ref().is_some_and(is_barred) => {
                let (body, old) = self.body(&crd.kind, asked).await?;
                Object::parse(
                    &crd.kind,
                    &Admission::new(&crd)
                        .admit(body, old.as_ref())
                        .map_err(|faults| api::Error::invalid(&faults))?
                        .to_string(),
                )?
            }
            sent => sent?,
        };
        let mut yaml = manifest(&crd.kind, asked);
        for field in ["labels", "annotations"] {
            json::merge(&mut yaml["metadata"], &json!({ field: parent.part("metadata")[field] }));
        }
        if let Some(Value::Object(annotations)) = yaml.pointer_mut("/metadata/annotations") {
            annotations.retain(|name, _| {
                !name.ends_with("/last-applied-configuration")
                    && ![names::GENERATED, names::FAR_CHILDREN].contains(&name.as_str())
            });
        }
        Ok(
            json!({ "yaml": to_yaml(&compare::plain(&yaml))?, "children": part(self.rendered(plugin, &parent.into()).await) }),
        )
    }

    async fn rendered(&self, plugin: &str, parent: &Arc<Object>) -> Result<Value> {
        let installed = InstalledPlugin::named(&self.cluster, plugin).await?;
        let revision = installed.loaded(installed.revision_of(&parent.name).context("No revision serves yet")?).await?;
        let live = children_of(&self.fleet.child_watches(plugin, &Ledger::default())?, parent, installed.kind()?);
        let forecast = installed.forecast(&revision, parent, &live)?;
        let shown = |child: &Child| {
            let mut object = compare::plain(&child.object);
            forecast.trace.redactor.mask(&mut object);
            if let Some(Value::Object(data)) = object.get_mut("data").filter(|_| child.address.kind.is(&Kind::SECRET)) {
                data.values_mut().for_each(|value| *value = "***".into());
            }
            Ok(json!({ "title": child.address.to_string(), "yaml": to_yaml(&object)? }))
        };
        forecast.trace.outputs.first().iter().flat_map(|output| &output.children).map(shown).collect()
    }
}
