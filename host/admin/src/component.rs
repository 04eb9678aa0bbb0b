//! A plugin's code, compiled.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use operon_core::{
    digest::Digest,
    guest::{
        contract::Guest,
        limits::Limits,
        program::{LoadError, Program},
    },
    revision::plugin::Source,
};
use serde_json::{Map, Value};

use crate::{builtins, sandbox};

/// What a Plugin's limits can be raised to is the cluster's business. This only keeps a wrong file from being read whole.
pub const MAX_COMPONENT: usize = 512 << 20;

pub struct Component {
    /// What messages call it.
    pub label: String,
    pub bytes: Vec<u8>,
    pub source: Source,
    guest: Arc<dyn Guest>,
}

impl Component {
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

    pub fn compile(label: &str, bytes: Vec<u8>, source: Source, limits: Limits) -> Result<Self> {
        let guest = sandbox::shared()?.load(&bytes, limits).with_context(|| label.to_owned())?;
        Ok(Self { label: label.into(), bytes, source, guest })
    }

    pub fn program(&self, config: &Map<String, Value>) -> Result<Program, LoadError> {
        Program::new(self.guest.clone(), &Value::Object(config.clone()))
    }
}
