//! A plugin's config, from a file.

use std::path::Path;

use anyhow::{Context, Result, bail};
use operon_admin::component::Component;
use operon_core::{
    guest::program::{LoadError, Program},
    json,
    k8s::kind::Kind,
    problem::Problem,
};
use serde_json::{Map, Value};

use super::files::{Document, documents, label, within};

/// A plugin's config, and the file that it came from.
#[derive(Clone, Default)]
pub struct Config {
    pub settings: Map<String, Value>,
    pub document: Option<Document>,
}

impl Config {
    /// One map of settings, a Plugin that has one, or an empty file.
    pub fn read(path: &Path) -> Result<Self> {
        let all = within(path)?.iter().map(|file| documents(file)).collect::<Result<Vec<_>>>()?;
        let (objects, mut configs): (Vec<_>, Vec<_>) = all
            .into_iter()
            .flatten()
            .flat_map(Document::opened)
            .partition(|document| document.is_object() && document.value.get("metadata").is_some());
        for object in &objects {
            if Kind::PLUGIN.describes(&object.value) {
                configs.push(object.part(
                    "spec.config",
                    object.value["spec"].get("config").cloned().unwrap_or_else(|| Map::new().into()),
                ));
            } else {
                eprintln!("note: {}: {} is skipped: it isn't a config", object.place(""), object.title());
            }
        }
        match configs.as_slice() {
            [] if objects.is_empty() => Ok(Self::default()),
            [] => bail!("there is no config in {}", label(path)),
            [only] => Self::of(only.clone()),
            [_, second, ..] => bail!("{}: a config is one document, and this is a second", second.place("")),
        }
    }

    pub fn of(mut document: Document) -> Result<Self> {
        // The API server drops them from a Plugin, and a revision is a digest of what is stored.
        json::drop_nulls(&mut document.value);
        let settings = document.value.as_object().cloned();
        let settings =
            settings.with_context(|| format!("{}: a config must be a map of settings", document.place("")))?;
        Ok(Self { settings, document: Some(document) })
    }

    /// The error says where in its file the config is wrong.
    pub fn applied_to(&self, component: &Component) -> Result<Program, Problem> {
        let label = &component.label;
        component.program(&self.settings).map_err(|error| {
            let message = match (&error, &self.document) {
                (LoadError::Config(fault), Some(document)) => {
                    document.explain(&format!("{label} refuses its config: "), fault)
                }
                (LoadError::Config(_), None) if self.settings.is_empty() => {
                    format!("{label}: {error}; give it one with --config")
                }
                _ => format!("{label}: {error}"),
            };
            Problem { message, ..error.into() }
        })
    }
}

impl From<Map<String, Value>> for Config {
    fn from(settings: Map<String, Value>) -> Self {
        Self { settings, document: None }
    }
}
