//! Components and configs, kept in the cluster so that a restart or a rollback needs nothing from outside.

use std::collections::BTreeSet;

use operon_core::{
    digest::Digest,
    json,
    k8s::{
        kind::{Kind, Name},
        object::Object,
        rejection::Meaning,
    },
    problem::{Problem, Reason},
    revision::blob,
};
use serde_json::json;

use crate::{
    api::{self, Api, Filter},
    blocking,
};

fn chunks_of(namespace: &str, label: &str) -> Filter {
    Filter::labelled(namespace, format!("{}={label}", blob::LABEL))
}

pub async fn read(api: &Api, namespace: &str, digest: &Digest, limit: usize) -> Result<Vec<u8>, Problem> {
    let chunks = api
        .list(&Kind::CONFIG_MAP, &chunks_of(namespace, blob::label(digest)))
        .await
        .map_err(|error| error.problem("read the store"))?;
    let wanted = digest.clone();
    blocking(move || blob::assemble(&wanted, &chunks, limit)).await.map_err(|error| match error {
        blob::Error::TooLarge => {
            Problem::new(Reason::InvalidComponent, format!("{digest} is larger than limits.component"))
        }
        _ => Problem::new(
            Reason::SourceUnavailable,
            format!("{digest} {error}. Running `operon install` with that component and config stores them"),
        ),
    })
}

/// Stores bytes. If they are there already, their time to be collected starts again.
pub async fn write(api: &Api, namespace: &str, bytes: impl AsRef<[u8]> + Send + 'static) -> api::Result<()> {
    let (digest, bytes) = blocking(move || (Digest::of(&bytes), bytes)).await;
    let present = api.list_metadata(&Kind::CONFIG_MAP, &chunks_of(namespace, blob::label(&digest))).await?;
    let touch = json!({ "metadata": { "annotations": { "operon.dev/wanted": jiff::Timestamp::now().to_string() } } });
    for chunk in &present {
        api.merge(&Kind::CONFIG_MAP, &chunk.name, &touch).await?;
    }
    if !blob::complete_streams(&present).is_empty() {
        return Ok(());
    }
    create(api, namespace, bytes).await
}

/// Whether all of a blob's chunks are there. Their content isn't read.
pub async fn has(api: &Api, namespace: &str, digest: &Digest) -> api::Result<bool> {
    let present = api.list_metadata(&Kind::CONFIG_MAP, &chunks_of(namespace, blob::label(digest))).await?;
    Ok(!blob::complete_streams(&present).is_empty())
}

/// Writes each chunk that is missing, or that has another content or label than it should.
pub async fn create(api: &Api, namespace: &str, bytes: impl AsRef<[u8]> + Send + 'static) -> api::Result<()> {
    let namespace = namespace.to_owned();
    for chunk in blocking(move || blob::config_maps(bytes.as_ref(), &namespace)).await {
        match api.create(&Kind::CONFIG_MAP, &chunk).await {
            Err(error) if error.meaning() == Meaning::Stale => {}
            created => {
                created?;
                continue;
            }
        }
        let is_damaged = |found: &Object| {
            let (found, mut mended) = (found.value(), found.value());
            json::merge(&mut mended, &chunk);
            mended != found
        };
        // A chunk is immutable.
        if let Some(damaged) = api.get(&Kind::CONFIG_MAP, &Name::of(&chunk)).await?.filter(is_damaged) {
            api.delete(&Kind::CONFIG_MAP, &damaged).await?;
            api.create(&Kind::CONFIG_MAP, &chunk).await?;
        }
    }
    Ok(())
}

/// The digest of each whole blob of at most `limit` bytes, and whether it is a config. It reads them all.
pub async fn inventory(api: &Api, namespace: &str, limit: usize) -> api::Result<Vec<(Digest, bool)>> {
    let all = api.list_metadata(&Kind::CONFIG_MAP, &Filter::labelled(namespace, blob::LABEL)).await?;
    let mut found = Vec::new();
    for label in all.iter().map(blob::label_of).collect::<BTreeSet<_>>() {
        let chunks = api.list(&Kind::CONFIG_MAP, &chunks_of(namespace, &label)).await?;
        let identify = |bytes: Vec<u8>| (Digest::of(&bytes), bytes.starts_with(b"{"));
        found.extend(blocking(move || blob::assemble_labelled(&label, &chunks, limit).map(identify)).await);
    }
    Ok(found)
}
