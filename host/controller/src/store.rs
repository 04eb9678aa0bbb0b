//! Components and configs, kept in the cluster so that a restart or a rollback needs nothing from outside.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use operon_core::{
    blob,
    digest::Digest,
    json::text,
    kind::Kind,
    ledger::{self, Ledger},
    object::Object,
    plugin::Spec,
    problem::{Problem, Reason},
    rejection::Meaning,
};
use serde_json::json;

use crate::{
    api::{self, Api, Selection},
    host::{Host, blocking},
};

fn chunks_of(namespace: &str, digest: &Digest) -> Selection {
    Selection::labelled(namespace, format!("{}={}", blob::LABEL, blob::label(digest)))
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

/// Deletes chunks that nothing has used or touched for `collect_after`. Runs while this process leads.
pub(crate) async fn collect(host: Arc<Host>) {
    // By UID and version. The wait covers the time between storing a component and naming it.
    let mut unused_since: HashMap<(String, String), Instant> = HashMap::new();
    loop {
        tokio::time::sleep(host.options.collect_after / 2).await;
        let unused = match unused_chunks(&host).await {
            Ok(unused) => unused,
            Err(why) => {
                tracing::warn!("can't look for unused bytes in the store: {why}");
                continue;
            }
        };
        let earlier = std::mem::take(&mut unused_since);
        for chunk in unused {
            let key = (chunk.uid.clone(), chunk.resource_version.clone());
            let since = earlier.get(&key).copied().unwrap_or_else(Instant::now);
            if since.elapsed() < host.options.collect_after || host.api.delete(&Kind::CONFIG_MAP, &chunk).await.is_err()
            {
                unused_since.insert(key, since);
            }
        }
    }
}

/// Reads everything afresh, and gives up at anything unreadable: what it would have named is unknown.
async fn unused_chunks(host: &Host) -> Result<Vec<Object>, Box<dyn std::error::Error + Send + Sync>> {
    let (api, namespace) = (&host.api, &host.options.namespace);
    let mut chunks = api.list_metadata(&Kind::CONFIG_MAP, &Selection::labelled(namespace, blob::LABEL)).await?;
    let mut used = HashSet::new();
    for plugin in api.list(&Kind::PLUGIN, &Selection::default()).await? {
        used.extend(Spec::of(&plugin)?.source.pinned().map(|digest| blob::label(digest).to_owned()));
    }
    for ledger in api.list(&Kind::CONFIG_MAP, &Selection::labelled(namespace, ledger::LABEL)).await? {
        used.extend(Ledger::read(&ledger)?.blobs().map(|digest| blob::label(digest).to_owned()));
    }
    chunks.retain(|chunk| !used.contains(text(&chunk.part("metadata")["labels"][blob::LABEL])));
    Ok(chunks)
}
