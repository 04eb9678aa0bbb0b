use anyhow::{Result, bail};

use crate::cluster::{args::ClusterArgs, installation::renew_rights};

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
    if !renew_rights(&cluster, name).await? {
        bail!(
            "no host has loaded the Plugin {name} yet, so what it needs is unknown. See `kubectl describe plugin {name}`"
        );
    }
    Ok(())
}
