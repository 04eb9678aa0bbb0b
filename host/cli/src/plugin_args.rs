//! The PLUGIN argument and its config.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use operon_core::{contract::Guest, digest::Digest, limits::Limits, plugin::Source, program::Program};
use serde_json::{Map, Value};

use crate::{builtins, files, sandbox};

/// What a Plugin's limits can be raised to is the cluster's business. This only keeps a wrong file from being read whole.
const MAX_COMPONENT: usize = 512 << 20;

#[derive(clap::Args)]
pub struct PluginArgs {
    /// A .wasm file, or builtin:NAME
    #[arg(value_name = "PLUGIN")]
    plugin: String,
    /// The plugin's config, as YAML or JSON
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// A component that has been read and compiled.
pub struct Component {
    label: String,
    pub bytes: Vec<u8>,
    pub source: Source,
    guest: Arc<dyn Guest>,
}

impl PluginArgs {
    pub fn config(&self) -> Result<Option<Map<String, Value>>> {
        self.config.as_deref().map(files::config).transpose()
    }

    pub fn load(&self, limits: Limits) -> Result<Component> {
        Component::load(&self.plugin, limits)
    }
}

impl Component {
    pub fn load(plugin: &str, limits: Limits) -> Result<Self> {
        let (bytes, source) = match plugin.strip_prefix("builtin:") {
            Some(name) => {
                let names = builtins::ALL.iter().map(|builtin| builtin.name).collect::<Vec<_>>().join(", ");
                let builtin = builtins::ALL.iter().find(|builtin| builtin.name == name);
                let bytes = builtin
                    .ok_or_else(|| anyhow!("there is no built-in plugin `{name}`; the choices are {names}"))?
                    .component;
                (
                    bytes.to_vec(),
                    Source { builtin: Some(name.into()), digest: Some(Digest::of(bytes)), ..Source::default() },
                )
            }
            None => {
                let bytes =
                    files::bytes(Path::new(plugin), MAX_COMPONENT).context("PLUGIN is a .wasm file or builtin:NAME")?;
                let source = Source { stored: Some(Digest::of(&bytes)), ..Source::default() };
                (bytes, source)
            }
        };
        let guest = sandbox::start(sandbox::cache_dir())?.load(&bytes, limits).with_context(|| plugin.to_owned())?;
        Ok(Self { label: plugin.into(), bytes, source, guest })
    }

    pub fn configure(&self, config: &Map<String, Value>) -> Result<Program> {
        Program::new(self.guest.clone(), &Value::Object(config.clone())).with_context(|| self.label.clone())
    }
}
