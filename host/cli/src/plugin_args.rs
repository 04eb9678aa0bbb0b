//! The PLUGIN argument and its config.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use operon_core::{
    contract::Guest,
    digest::Digest,
    limits::Limits,
    plugin::Source,
    problem::{Problem, Reason},
    program::Program,
};
use serde_json::Value;

use crate::{
    builtins,
    files::{self, Config},
    registry::RegistryArgs,
    sandbox,
};

/// What a Plugin's limits can be raised to is the cluster's business. This only keeps a wrong file from being read whole.
pub const MAX_COMPONENT: usize = 512 << 20;

#[derive(clap::Args)]
pub struct PluginArgs {
    /// A .wasm file, builtin:NAME or oci://REF
    #[arg(value_name = "PLUGIN")]
    plugin: String,
    /// The plugin's config, or a Plugin that has one, as YAML or JSON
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
    pub fn config(&self) -> Result<Option<Config>> {
        self.config.as_deref().map(Config::read).transpose()
    }

    pub async fn load(&self, limits: Limits) -> Result<Component> {
        Component::load(&self.plugin, &self.registry, limits).await
    }
}

impl Component {
    /// Whether a command's argument names a plugin, and not some other file.
    pub fn is_named_by(argument: &str) -> bool {
        argument.ends_with(".wasm")
            || ["builtin:", "oci://", "sha256:"].iter().any(|scheme| argument.starts_with(scheme))
    }

    pub async fn load(plugin: &str, registry: &RegistryArgs, limits: Limits) -> Result<Self> {
        if let Ok(digest) = Digest::try_from(plugin.to_owned()) {
            let missing = "it is kept only on the machine where `operon capture` ran; name the plugin to test";
            return Self::of_file(&captured(&digest)?, limits).with_context(|| format!("{plugin}: {missing}"));
        }
        if let Some(name) = plugin.strip_prefix("builtin:") {
            return Component::builtin(name);
        }
        let Some(reference) = plugin.strip_prefix("oci://") else { return Self::of_file(Path::new(plugin), limits) };
        let (bytes, source) =
            registry.pull(reference, MAX_COMPONENT).await.with_context(|| format!("can't pull {plugin}"))?;
        Self::compile(plugin, bytes, source, limits)
    }

    pub fn of_file(path: &Path, limits: Limits) -> Result<Self> {
        let bytes = files::bytes(path, MAX_COMPONENT).context("PLUGIN is a .wasm file, builtin:NAME or oci://REF")?;
        Self::of_bytes(&files::label(path), bytes, limits)
    }

    pub fn of_bytes(label: &str, bytes: Vec<u8>, limits: Limits) -> Result<Self> {
        let source = Source { stored: Some(Digest::of(&bytes)), ..Source::default() };
        Self::compile(label, bytes, source, limits)
    }

    pub fn builtin(name: &str) -> Result<Self> {
        let names = builtins::ALL.iter().map(|builtin| builtin.name).collect::<Vec<_>>().join(", ");
        let builtin = builtins::ALL.iter().find(|builtin| builtin.name == name);
        let bytes =
            builtin.ok_or_else(|| anyhow!("there is no built-in plugin `{name}`; the choices are {names}"))?.component;
        let source = Source { builtin: Some(name.into()), digest: Some(Digest::of(bytes)), ..Source::default() };
        Self::compile(&format!("builtin:{name}"), bytes.into(), source, Limits::default())
    }

    fn compile(label: &str, bytes: Vec<u8>, source: Source, limits: Limits) -> Result<Self> {
        let guest = sandbox::shared()?.load(&bytes, limits).with_context(|| label.to_owned())?;
        Ok(Self { label: label.into(), bytes, source, guest })
    }

    /// The error is a [`Problem`], which says where in its file the config is wrong.
    pub fn configure(&self, config: &Config) -> Result<Program, Problem> {
        Program::new(self.guest.clone(), &Value::Object(config.settings.clone())).map_err(|problem| {
            let said = problem.message.split_once(": ").filter(|_| problem.reason == Reason::InvalidConfig);
            let message = match (said, &config.document) {
                (Some((_, why)), Some(document)) => {
                    document.explain(&format!("{} refuses its config: ", self.label), why)
                }
                (Some(_), None) if config.settings.is_empty() => {
                    format!("{}: {problem}; give it one with --config", self.label)
                }
                _ => format!("{}: {problem}", self.label),
            };
            Problem { message, ..problem }
        })
    }
}

/// Where `operon capture` keeps a component that its case names by digest.
pub fn captured(digest: &Digest) -> Result<PathBuf> {
    let cache = sandbox::cache_dir().context("there is no cache folder: set OPERON_CACHE_DIR")?;
    Ok(cache.join("captured").join(format!("{}.wasm", digest.hex())))
}
