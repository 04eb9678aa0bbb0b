use std::time::Duration;

use anyhow::{Context, Result};
use operon_admin::{
    cluster::Cluster,
    steer::{Action, steer},
};
use operon_core::{problem::one_line, revision::ledger::Event};

use crate::{
    cluster::{args::ClusterArgs, progress::follow},
    output::print,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  operon rollout status dotnetapp\n  operon rollout undo dotnetapp")]
pub struct Args {
    action: Action,
    /// The Plugin
    name: String,
    /// How long `status` follows
    #[arg(long, default_value = "24h", value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let (cluster, name) = (args.cluster.open().await?, &args.name);
    let plugin = cluster.plugin(name).await?.with_context(|| format!("there is no Plugin {name}"))?;
    match args.action {
        Action::Status => print::line(follow(&cluster, &plugin, args.timeout).await?),
        Action::History => history(&cluster, name).await,
        action => print::line(format_args!("Plugin {name}: {}", steer(&cluster, &plugin, action).await?)),
    }
}

async fn history(cluster: &Cluster, plugin: &str) -> Result<()> {
    let ledger = cluster.ledger(plugin).await?;
    print::line(format_args!("{:20}  {:12}  {:15}  SOURCE", "TIME", "REVISION", "OUTCOME"))?;
    for outcome in &ledger.history {
        let event = if let Event::Refused(reason) = outcome.event {
            reason.as_str().into()
        } else {
            format!("{:?}", outcome.event)
        };
        print::line(format_args!("{:20}  {:12}  {event:15}  {}", outcome.time, outcome.revision, outcome.source))?;
        if !outcome.message.is_empty() {
            print::line(format_args!("  {}", one_line(&outcome.message)))?;
        }
    }
    Ok(())
}
