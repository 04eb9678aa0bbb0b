use anyhow::{Result, bail};

use crate::{
    cluster::{Cluster, ClusterArgs},
    grants,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  operon grant dotnetapp")]
pub struct Args {
    /// The Plugin
    name: String,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let (cluster, name) = (args.cluster.open().await?, &args.name);
    if cluster.plugin(name).await?.is_none() {
        bail!("there is no Plugin {name}");
    }
    if !renew(&cluster, name).await? {
        bail!(
            "no host has loaded the Plugin {name} yet, so what it needs is unknown. See `kubectl describe plugin {name}`"
        );
    }
    Ok(())
}

/// Grants what the Plugin's ledger calls for. False if that says nothing yet.
pub async fn renew(cluster: &Cluster, plugin: &str) -> Result<bool> {
    let ledger = cluster.ledger(plugin).await?;
    let installed = ledger.crd.as_ref().map(|crd| &crd.kind);
    let Some(parent) = installed.or(ledger.candidate.as_ref().map(|candidate| &candidate.parent)) else {
        return Ok(false);
    };
    grants::set(cluster, plugin, &grants::wanted(cluster, plugin, parent, &Default::default(), &ledger))
        .await
        .map(|()| true)
}
