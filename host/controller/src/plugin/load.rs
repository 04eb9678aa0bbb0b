//! From a source or a stored revision to a program that can be called.

use std::sync::Arc;

use bytes::Bytes;
use operon_core::{
    digest::Digest,
    ledger::{Code, Revision},
    limits::Limits,
    plugin::Spec,
    problem::{Problem, Reason},
    program::Program,
};
use serde_json::Value;

use super::sources;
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
pub async fn candidate(host: Arc<Host>, spec: Spec, known: Option<Code>) -> Result<Candidate, Problem> {
    let (component, code) = sources::fetch(&host, &spec.source, known, &spec.limits).await?;
    let config = config_text(&spec);
    let program = program(&host, component.clone(), Value::Object(spec.config.clone()), spec.limits).await?;
    for bytes in [component, config.clone().into()] {
        store::write(&host.api, &host.options.namespace, bytes)
            .await
            .map_err(|error| error.problem("store the revision"))?;
    }
    Ok(Candidate { revision: Revision::new(code, Digest::of(config), &program.description), program })
}

/// `config` is the spec's, which saves a read when it is the revision's too.
pub async fn stored(
    host: Arc<Host>,
    revision: Revision,
    config: Option<String>,
    limits: Limits,
) -> Result<Arc<Program>, Problem> {
    let mut code = revision.code;
    let component = sources::at_hand(&host, &mut code, &limits).await?;
    sources::check_trust(&host, &component, &code).await?;
    let config = match config.filter(|config| Digest::of(config) == revision.config) {
        Some(config) => config.into_bytes(),
        None => store::read(&host.api, &host.options.namespace, &revision.config, MAX_CONFIG).await?,
    };
    let config = serde_json::from_slice(&config).map_err(|error| Problem::new(Reason::InvalidConfig, error))?;
    program(&host, component, config, limits).await
}

async fn program(host: &Arc<Host>, component: Bytes, config: Value, limits: Limits) -> Result<Arc<Program>, Problem> {
    let compiler = host.clone();
    let guest = blocking(move || compiler.sandbox.load(&component, limits)).await.map_err(|error| match error {
        // The machine's trouble, which may pass, and not the component's.
        operon_sandbox::Error::Helper { .. } => Problem::new(Reason::SourceUnavailable, error),
        _ => Problem::new(Reason::InvalidComponent, error),
    })?;
    host.in_sandbox(move || Program::new(guest, &config)).await.map(Arc::new)
}
