//! Components and configs, kept in the cluster so that a restart or a rollback needs nothing from outside.

use operon_core::{
    digest::Digest,
    k8s::{kind::Kind, rejection::Meaning},
    problem::{Problem, Reason},
    revision::blob,
};
use serde_json::json;

use crate::{
    api::{self, Api, Filter},
    blocking,
};

fn chunks_of(namespace: &str, digest: &Digest) -> Filter {
    Filter::labelled(namespace, format!("{}={}", blob::LABEL, blob::label(digest)))
}

pub async fn read(api: &Api, namespace: &str, digest: &Digest, limit: usize) -> Result<Vec<u8>, Problem> {
    let chunks = api
        .list(&Kind::CONFIG_MAP, &chunks_of(namespace, digest))
        .await
        .map_err(|error| error.problem("read the store"))?;
    let wanted = digest.clone();
    blocking(move || blob::assemble(&wanted, &chunks, limit)).await.map_err(|error| match error {
        blob::Error::TooLarge => {
            Problem::new(Reason::InvalidComponent, format!("{digest} is larger than limits.component"))
        }
        _ => Problem::new(Reason::SourceUnavailable, format!("{digest} {error}; `operon install` stores a component")),
    })
}

/// Stores bytes. If they are there already, their time to be collected starts again.
pub async fn write(api: &Api, namespace: &str, bytes: impl AsRef<[u8]> + Send + 'static) -> api::Result<()> {
    let (digest, bytes) = blocking(move || (Digest::of(&bytes), bytes)).await;
    let present = api.list_metadata(&Kind::CONFIG_MAP, &chunks_of(namespace, &digest)).await?;
    let touch = json!({ "metadata": { "annotations": { "operon.dev/wanted": jiff::Timestamp::now().to_string() } } });
    for chunk in &present {
        api.merge(&Kind::CONFIG_MAP, &chunk.name, &touch).await?;
    }
    if !blob::complete_streams(&present).is_empty() {
        return Ok(());
    }
    let namespace = namespace.to_owned();
    for chunk in blocking(move || blob::config_maps(bytes.as_ref(), &namespace)).await {
        match api.create(&Kind::CONFIG_MAP, &chunk).await {
            Err(error) if error.meaning() != Meaning::Stale => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
