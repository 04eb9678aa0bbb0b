//! Clears the store of bytes that no Plugin and no ledger names.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use operon_client::api::{Api, Filter};
use operon_core::{
    k8s::{kind::Kind, names, object::Object},
    revision::{
        blob,
        ledger::{self, Ledger},
        plugin::Spec,
        stored,
    },
};

/// Deletes chunks that nothing has used or touched for `after`. Runs while this process leads.
pub async fn collect(api: Api, namespace: String, after: Duration) {
    // By UID and version. The wait covers the time between storing a component and naming it.
    let mut unused_since: HashMap<(String, String), Instant> = HashMap::new();
    loop {
        tokio::time::sleep(after / 2).await;
        let unused = match unused_chunks(&api, &namespace).await {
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
            if since.elapsed() < after || api.delete(&Kind::CONFIG_MAP, &chunk).await.is_err() {
                unused_since.insert(key, since);
            }
        }
    }
}

/// Reads everything afresh, and gives up at anything unreadable: what it would have named is unknown.
async fn unused_chunks(api: &Api, namespace: &str) -> Result<Vec<Object>, Box<dyn std::error::Error + Send + Sync>> {
    let mut chunks = api.list_metadata(&Kind::CONFIG_MAP, &Filter::labelled(namespace, blob::LABEL)).await?;
    let mut used = HashSet::new();
    let ledgers = api.list(&Kind::CONFIG_MAP, &Filter::labelled(namespace, ledger::LABEL)).await?;
    for plugin in api.list(&Kind::PLUGIN, &Filter::default()).await? {
        // Rebuilding it will look in the store for what the parents run.
        let name = Ledger::name(namespace, &plugin.name.name);
        if plugin.annotation(names::RECORDED).is_some() && ledgers.iter().all(|ledger| ledger.name != name) {
            return Err(format!("the ledger {name} is missing").into());
        }
        let spec = Spec::of(&plugin)?;
        let parts = stored::parts(&spec.config).into_iter().map(|(_, digest)| digest);
        used.extend(parts.chain(spec.source.pinned().cloned()).map(|digest| blob::label(&digest).to_owned()));
    }
    for ledger in ledgers {
        used.extend(Ledger::read(&ledger)?.blobs().map(|digest| blob::label(digest).to_owned()));
    }
    chunks.retain(|chunk| !used.contains(&blob::label_of(chunk)));
    Ok(chunks)
}
