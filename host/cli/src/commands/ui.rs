use std::net::SocketAddr;

use anyhow::Result;
use operon_dashboard::Dashboard;

use super::run::on_signal;
use crate::{
    cluster::args::{ClusterArgs, WatchedArgs},
    output::print,
};

#[derive(clap::Args)]
#[command(after_help = "It acts with your own kubeconfig, and prints its address with a token in it.\n\n\
    Examples:\n  operon ui\n  operon ui --read-only --watch-namespace shop")]
pub struct Args {
    /// A loopback address. Port 0 takes any that is free
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Write nothing, not even a dry run
    #[arg(long)]
    read_only: bool,
    #[command(flatten)]
    watched: WatchedArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> Result<()> {
    anyhow::ensure!(
        args.listen.ip().is_loopback(),
        "--listen must be a loopback address, since the page acts with your credentials"
    );
    let mut cluster = args.cluster.connect().await?;
    let watched = args.watched.scope("").watched;
    // The page itself says what is missing or forbidden.
    let _ = tokio::time::timeout(std::time::Duration::from_secs(5), cluster.enter()).await;
    if !watched.is_empty() {
        cluster.api = cluster.api.confined_to(&watched);
    }
    let dashboard = Dashboard::bind(cluster, args.listen, args.read_only).await?;
    print::line(dashboard.address())?;
    on_signal()?.run_until_cancelled(dashboard.serve()).await.unwrap_or(Ok(()))
}
