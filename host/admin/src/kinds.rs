//! The cluster's kinds, as anyone who may log in can learn them: from discovery and the OpenAPI documents.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, stream};
use operon_client::api::Api;
use operon_core::{
    guest::crd::Crd,
    json::{items, members, text},
    k8s::{builtin::Type, kind::Kind},
    suggest,
};
use serde_json::{Value, json};

/// How many requests are under way at once.
pub(crate) const AT_ONCE: usize = 16;

/// The API server looks for new schemas to publish once a second. An API behind it may never have one.
const SCHEMA_PATIENCE: Duration = Duration::from_secs(5);

pub struct Kinds(Vec<Known>);

struct Known {
    kind: Kind,
    short_names: Vec<String>,
}

impl Kinds {
    /// Each kind that can be listed, in each of its versions. The one that the server prefers comes first.
    pub async fn discover(api: &Api) -> Result<Self> {
        let groups = api.get_path("/apis").await.context("can't look up the cluster's kinds")?;
        let versions = items(&groups["groups"]).iter().flat_map(|group| items(&group["versions"]));
        let paths = versions.map(|version| format!("/apis/{}", text(&version["groupVersion"])));
        // An API behind the server may be down, and that must not hide the others.
        let ask = async |path: String| api.get_path(&path).await.unwrap_or_default();
        let lists: Vec<Value> =
            stream::iter(["/api/v1".into()].into_iter().chain(paths)).map(ask).buffered(AT_ONCE).collect().await;
        let mut all = Vec::new();
        for list in &lists {
            for resource in items(&list["resources"]).iter().filter(|one| items(&one["verbs"]).contains(&"list".into()))
            {
                let [api_version, name, plural] = [&list["groupVersion"], &resource["kind"], &resource["name"]]
                    .map(|part| text(part).to_owned().into());
                let short_names = items(&resource["shortNames"]).iter().map(|name| text(name).into()).collect();
                all.push(Known {
                    kind: Kind { api_version, name, plural, namespaced: resource["namespaced"] == true },
                    short_names,
                });
            }
        }
        Ok(Self(all))
    }

    /// Each once.
    pub fn preferred(&self) -> impl Iterator<Item = &Kind> {
        let mut seen = BTreeSet::new();
        self.0.iter().map(|known| &known.kind).filter(move |kind| seen.insert(kind.resource()))
    }

    /// The kind that an object is of, in its version.
    pub fn of(&self, object: &Value) -> Option<&Kind> {
        self.0.iter().map(|known| &known.kind).find(|kind| kind.describes(object))
    }

    /// The kind that Operon serves under this word, which may be any that kubectl takes.
    pub async fn served_as(&self, api: &Api, word: &str) -> Result<Kind> {
        let named =
            self.0.iter().filter(|known| known.kind.answers_to(word, known.short_names.iter().map(String::as_str)));
        let mut seen = BTreeSet::new();
        let named = Vec::from_iter(named.map(|known| &known.kind).filter(|kind| seen.insert(kind.resource())));
        match &served(api, named.iter().copied()).await?[..] {
            [crd] => Ok(crd.kind.clone()),
            [one, other, ..] => bail!("`{word}` could be {} or {}", one.kind.resource(), other.kind.resource()),
            [] if named.is_empty() => {
                bail!(
                    "the cluster has no kind `{word}`{}",
                    suggest::hint(
                        &word.to_lowercase(),
                        Vec::from_iter(self.preferred().map(|kind| kind.name.to_lowercase()))
                            .iter()
                            .map(String::as_str)
                    )
                )
            }
            [] => bail!("Operon doesn't serve {}", named[0].resource()),
        }
    }

    /// The kinds that Operon serves and the user may list in one of these namespaces, each with whether they may write it.
    pub async fn served_in(&self, api: &Api, namespaces: &[String]) -> Result<Vec<(Crd, bool)>> {
        const REVIEW: Kind =
            Kind::known("authorization.k8s.io/v1", "SelfSubjectRulesReview", "selfsubjectrulesreviews", false);
        // A review stores nothing, so one who is to write nothing may ask for it too.
        let (asking, mut reviews) = (api.clone().ungated(), Vec::new());
        for namespace in namespaces {
            reviews.push(asking.create(&REVIEW, &json!({ "spec": { "namespace": namespace } })).await?.part("status"));
        }
        let may = |verb: &str, kind: &Kind| {
            let parts = [("verbs", verb), ("apiGroups", kind.group()), ("resources", &*kind.plural)];
            let allows = |rule: &Value| {
                parts.iter().all(|(list, wanted)| items(&rule[list]).iter().any(|one| one == wanted || one == "*"))
            };
            // An authorizer other than RBAC may not tell.
            reviews
                .iter()
                .any(|review| review["incomplete"] == true || items(&review["resourceRules"]).iter().any(allows))
        };
        let listable = published(api, self.preferred().filter(|kind| kind.namespaced && may("list", kind))).await?;
        Ok(listable.served.into_iter().map(|crd| (crd.clone(), may("update", &crd.kind))).collect())
    }
}

/// Those of the kinds that Operon serves, each as a CRD with only that version. It waits for the schema of one that is new.
pub async fn served(api: &Api, kinds: impl Iterator<Item = &Kind>) -> Result<Vec<Crd>> {
    let (kinds, started) = (Vec::from_iter(kinds), Instant::now());
    loop {
        let found = published(api, kinds.iter().copied()).await?;
        if !found.lacks_a_schema || started.elapsed() > SCHEMA_PATIENCE {
            return Ok(found.served);
        }
        tokio::time::sleep(SCHEMA_PATIENCE / 20).await;
    }
}

/// What the API server's schemas say of some kinds by now.
#[derive(Default)]
struct Published {
    served: Vec<Crd>,
    lacks_a_schema: bool,
}

async fn published(api: &Api, kinds: impl Iterator<Item = &Kind>) -> Result<Published> {
    let is_custom = |kind: &&Kind| Type::of(&json!({ "apiVersion": kind.api_version, "kind": kind.name })).is_custom();
    let (kinds, mut found) = (Vec::from_iter(kinds.filter(is_custom)), Published::default());
    for version in BTreeSet::from_iter(kinds.iter().map(|kind| &kind.api_version)) {
        let document = match api.get_path(&format!("/openapi/v3/apis/{version}")).await {
            Err(error) if error.is_not_found() => Value::Null,
            document => document.with_context(|| format!("can't read the schemas of {version}"))?,
        };
        for kind in kinds.iter().filter(|kind| kind.api_version == *version) {
            let identity = json!([{ "group": kind.group(), "version": kind.version(), "kind": kind.name }]);
            let mut schemas = members(&document["components"]["schemas"]).map(|(_, schema)| schema);
            match schemas.find(|schema| schema["x-kubernetes-group-version-kind"] == identity) {
                Some(schema) => found.served.extend(served_crd(kind, schema)),
                None => found.lacks_a_schema = true,
            }
        }
    }
    Ok(found)
}

fn served_crd(kind: &Kind, schema: &Value) -> Option<Crd> {
    // The host adds this to each kind that it serves.
    schema.pointer("/properties/status/properties/operon")?;
    let mut schema = schema.clone();
    schema["properties"]["metadata"] = json!({ "type": "object" });
    let spec = json!({
        "group": kind.group(),
        "names": { "kind": kind.name, "plural": kind.plural },
        "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
        "versions": [{ "name": kind.version(), "schema": { "openAPIV3Schema": schema } }],
    });
    Crd::check(json!({ "apiVersion": Kind::CRD.api_version, "kind": Kind::CRD.name, "spec": spec })).ok()
}
