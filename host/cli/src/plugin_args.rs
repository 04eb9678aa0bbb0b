//! The PLUGIN argument and its config.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use operon_core::{contract::Guest, digest::Digest, limits::Limits, plugin::Source, program::Program};
use serde_json::{Map, Value};

use crate::{builtins, files, registry::RegistryArgs, sandbox};

/// What a Plugin's limits can be raised to is the cluster's business. This only keeps a wrong file from being read whole.
pub const MAX_COMPONENT: usize = 512 << 20;

#[derive(clap::Args)]
pub struct PluginArgs {
    /// A .wasm file, builtin:NAME or oci://REF
    #[arg(value_name = "PLUGIN")]
    plugin: String,
    /// The plugin's config, as YAML or JSON
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    registry: RegistryArgs,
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

    pub async fn load(&self, limits: Limits) -> Result<Component> {
        let plugin = self.plugin.as_str();
        if let Some(name) = plugin.strip_prefix("builtin:") {
            return Component::builtin(name);
        }
        let (bytes, source) = match plugin.strip_prefix("oci://") {
            Some(reference) => {
                self.registry.pull(reference, MAX_COMPONENT).await.with_context(|| format!("can't pull {plugin}"))?
            }
            None => {
                let bytes = files::bytes(Path::new(plugin), MAX_COMPONENT)
                    .context("PLUGIN is a .wasm file, builtin:NAME or oci://REF")?;
                let source = Source { stored: Some(Digest::of(&bytes)), ..Source::default() };
                (bytes, source)
            }
        };
        Component::compile(plugin, bytes, source, limits)
    }
}

impl Component {
    pub fn builtin(name: &str) -> Result<Self> {
        let names = builtins::ALL.iter().map(|builtin| builtin.name).collect::<Vec<_>>().join(", ");
        let builtin = builtins::ALL.iter().find(|builtin| builtin.name == name);
        let bytes =
            builtin.ok_or_else(|| anyhow!("there is no built-in plugin `{name}`; the choices are {names}"))?.component;
        let source = Source { builtin: Some(name.into()), digest: Some(Digest::of(bytes)), ..Source::default() };
        Self::compile(&format!("builtin:{name}"), bytes.into(), source, Limits::default())
    }

    fn compile(label: &str, bytes: Vec<u8>, source: Source, limits: Limits) -> Result<Self> {
        let guest = sandbox::start(sandbox::cache_dir())?.load(&bytes, limits).with_context(|| label.to_owned())?;
        Ok(Self { label: label.into(), bytes, source, guest })
    }

    pub fn configure(&self, config: &Map<String, Value>) -> Result<Program> {
        Program::new(self.guest.clone(), &Value::Object(config.clone())).with_context(|| self.label.clone())
    }
}
