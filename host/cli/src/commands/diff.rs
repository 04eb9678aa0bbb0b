use std::io::{IsTerminal, stdout};

use anyhow::Result;
use operon_admin::{
    diff::{self, report::Format},
    installed::InstalledPlugin,
};

use crate::{
    cluster::{args::ClusterArgs, installation::Installation},
    input::plugin::PluginArgs,
    output::print,
};

#[derive(clap::Args)]
#[command(
    after_help = "It writes nothing. As with `kubectl diff`, it exits with 0 if nothing would change, 1 if something would, \
    and 2 on an error.\n\nExamples:\n  operon diff builtin:dotnetapp --config defaults.yaml\n  \
    operon diff builtin:dotnetapp --config defaults.yaml --parent default/greeter"
)]
pub struct Args {
    #[command(flatten)]
    plugin: PluginArgs,
    /// The Plugin's name, in place of the one that the plugin gives itself
    #[arg(long)]
    name: Option<String>,
    /// Show every change to this one parent
    #[arg(long, value_name = "NAMESPACE/NAME")]
    parent: Option<String>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// Returns whether anything would change.
pub async fn run(args: Args) -> Result<bool> {
    let cluster = args.cluster.open().await?;
    let candidate = Installation::for_cluster(&cluster, &args.plugin, args.name, args.plugin.config()?).await?;
    candidate.check_supported()?;
    let mut installed = InstalledPlugin::named(&cluster, &candidate.name).await?;
    let spec = candidate.config.over(installed.spec.as_ref())?;
    installed.spec = Some(spec);
    let candidate = installed.under_rules("candidate".into(), candidate.program).await?;
    let report = diff::run(&installed, &candidate, args.parent.as_deref(), None).await?;
    print::line(
        report.render(args.output, stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none())?.trim_end(),
    )?;
    Ok(report.has_changes())
}
