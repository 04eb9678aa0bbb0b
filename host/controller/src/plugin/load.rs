//! From a source or a stored revision to a program that can be called.

use std::sync::Arc;

use operon_core::{
    digest::Digest,
    ledger::Revision,
    limits::Limits,
    plugin::Spec,
    problem::{Problem, Reason},
    program::Program,
};
use serde_json::Value;

use crate::{
    host::{Host, blocking},
    store,
};

/// No object is larger, so no config is.
const MAX_CONFIG: usize = 4 << 20;

/// What a Plugin's spec asks for, loaded and stored but not yet admitted.
#[derive(Clone)]
pub struct Candidate {
    pub revision: Revision,
    pub program: Arc<Program>,
}

pub fn config_text(spec: &Spec) -> String {
    Value::Object(spec.config.clone()).to_string()
}

/// `known` is the code that the source stands for, if it has been resolved before.
pub async fn candidate(host: Arc<Host>, spec: Spec, known: Option<Digest>) -> Result<Candidate, Problem> {
    let component = match (&known, &spec.source.builtin) {
        (Some(digest), None) => code(&host, digest, &spec.limits).await?,
        (Some(digest), Some(name)) => code(&host, digest, &spec.limits).await.map_err(|mut problem| {
            if problem.reason == Reason::SourceUnavailable {
                problem.message = format!("this host's builtin:{name} isn't {digest}; upgrade the host, or install with its version of the CLI");
            }
            problem
        })?,
        (None, name) => builtin(&host, name.as_deref().unwrap_or_default())?.into(),
    };
    let (component, config) = (Arc::new(component), config_text(&spec));
    let program = program(&host, component.clone(), Value::Object(spec.config.clone()), spec.limits).await?;
    for bytes in [component.as_slice(), config.as_bytes()] {
        store::write(&host.api, &host.options.namespace, bytes)
            .await
            .map_err(|error| error.problem("store the revision"))?;
    }
    let revision = Revision::new(Digest::of(&*component), Digest::of(config), &spec.source, &program.description);
    Ok(Candidate { revision, program })
}

/// `config` is the spec's, which saves a read when it is the revision's too.
pub async fn stored(
    host: Arc<Host>,
    revision: Revision,
    config: Option<String>,
    limits: Limits,
) -> Result<Arc<Program>, Problem> {
    let component = code(&host, &revision.code, &limits).await?;
    let config = match config.filter(|config| Digest::of(config) == revision.config) {
        Some(config) => config.into_bytes(),
        None => store::read(&host.api, &host.options.namespace, &revision.config, MAX_CONFIG).await?,
    };
    let config = serde_json::from_slice(&config).map_err(|error| Problem::new(Reason::InvalidConfig, error))?;
    program(&host, Arc::new(component), config, limits).await
}

pub fn builtin(host: &Host, name: &str) -> Result<&'static [u8], Problem> {
    let builtins = host.options.builtins;
    builtins.iter().find(|builtin| builtin.name == name).map(|builtin| builtin.component).ok_or_else(|| {
        let names: Vec<_> = builtins.iter().map(|builtin| builtin.name).collect();
        Problem::new(
            Reason::SourceUnavailable,
            format!("this host has no built-in plugin `{name}`; it has {}", names.join(", ")),
        )
    })
}

async fn code(host: &Host, digest: &Digest, limits: &Limits) -> Result<Vec<u8>, Problem> {
    match host.options.builtins.iter().find(|builtin| Digest::of(builtin.component) == *digest) {
        Some(builtin) => Ok(builtin.component.into()),
        None => store::read(&host.api, &host.options.namespace, digest, limits.component.0).await,
    }
}

async fn program(
    host: &Arc<Host>,
    component: Arc<Vec<u8>>,
    config: Value,
    limits: Limits,
) -> Result<Arc<Program>, Problem> {
    let compiler = host.clone();
    let guest = blocking(move || compiler.sandbox.load(&component, limits)).await.map_err(|error| match error {
        // The machine's trouble, which may pass, and not the component's.
        operon_sandbox::Error::Helper { .. } => Problem::new(Reason::SourceUnavailable, error),
        _ => Problem::new(Reason::InvalidComponent, error),
    })?;
    host.in_sandbox(move || Program::new(guest, &config)).await.map(Arc::new)
}
