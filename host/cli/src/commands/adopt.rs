use std::{
    io::{IsTerminal, stdin},
    path::PathBuf,
};

use anyhow::Result;
use operon_admin::installed::InstalledPlugin;
use operon_core::problem::one_line;

use crate::{
    cluster::{
        args::{self, ObjectArgs},
        arrivals::{Arrival, Arrivals},
    },
    input::files,
    output::print,
};

#[derive(clap::Args)]
#[command(
    after_help = "It shows what would change, and asks before it writes. See docs/migrating.md for what to do first.\n\n\
    Examples:\n  operon adopt --helm -A --dry-run\n  operon adopt -f apps/ --dry-run\n  operon adopt dotnetapp/orders -n shop"
)]
pub struct Args {
    /// A parent that exists, and whose children's names are taken. With --helm, the name of a release
    #[arg(value_name = "KIND/NAME", required_unless_present_any = ["files", "helm"])]
    objects: Vec<String>,
    /// Parents, which are created if need be: a file, a folder, or `-` for stdin. May be repeated
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Make a parent of each Helm release whose chart a Plugin serves
    #[arg(long, conflicts_with = "files")]
    helm: bool,
    /// Take the releases of every namespace
    #[arg(short = 'A', long, requires = "helm")]
    all_namespaces: bool,
    /// Take the releases for this Plugin alone. One that is named needn't be of the same chart
    #[arg(long, value_name = "NAME", requires = "helm")]
    plugin: Option<String>,
    /// Only print the releases' parents, for Git. They hold the values, and any password among those
    #[arg(long, requires = "helm", conflicts_with_all = ["dry_run", "yes"])]
    print: bool,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    /// Don't ask
    #[arg(short, long, conflicts_with = "dry_run")]
    yes: bool,
    /// A field manager whose fields are to stay its own, such as a controller that adds annotations. May be repeated
    #[arg(long, value_name = "NAME")]
    keep_manager: Vec<String>,
    /// Adopt even where that changes a replica count or what a Service reaches, or a release's pods, Jobs, Secrets or ConfigMaps
    #[arg(long)]
    allow_disruption: bool,
    #[command(flatten)]
    cluster: ObjectArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let (cluster, namespace) = args.cluster.connect().await?;
    let plugins = Arrivals::plugins(&cluster).await?;
    let mut arrivals = Arrivals::new(&plugins, &namespace, &args.keep_manager);
    if args.helm {
        let namespace = if args.all_namespaces { "" } else { &namespace };
        arrivals.add_releases(&cluster, namespace, &args.objects, args.plugin.as_deref()).await?;
    }
    for argument in args.objects.iter().filter(|_| !args.helm) {
        let (kind, name) = args::kind_and_name(argument, &namespace)?;
        arrivals.add(&InstalledPlugin::of_kind(&cluster, kind).await?.parent(&name).await?.value())?;
    }
    if !args.files.is_empty() {
        let is_served = |object: &_| arrivals.server_of(object).is_some();
        for parent in files::objects(&args.files, is_served, "parent that a Plugin serves")? {
            arrivals.add(&parent.value)?;
        }
    }
    if args.print {
        return print::yaml(arrivals.parents()?);
    }

    let all = arrivals.plan().await?;
    if args.helm {
        Arrival::summary(&all, args.allow_disruption).iter().try_for_each(|line| print::line(one_line(line)))?;
    }
    for arrival in &all {
        print::line(one_line(&arrival.title))?;
        arrival
            .preview(args.allow_disruption)
            .iter()
            .try_for_each(|line| print::line(format_args!("  {}", one_line(line))))?;
    }
    let mut refused = all.iter().filter(|arrival| arrival.is_refused(args.allow_disruption)).count();
    let going =
        Vec::from_iter(all.iter().filter(|arrival| arrival.has_work() && !arrival.is_refused(args.allow_disruption)));
    if !args.dry_run && !going.is_empty() {
        confirm(args.yes, going.len())?;
        for arrival in going {
            let outcome = arrival.carry_out().await;
            refused += usize::from(outcome.is_err());
            let said = outcome.map_or_else(|error| format!("{error:#}"), |()| "adopted".into());
            print::line(one_line(&format!("{} {said}", arrival.title)))?;
        }
    }
    anyhow::ensure!(refused == 0, "{refused} of the parents can't adopt their objects, and those are untouched");
    Ok(())
}

fn confirm(yes: bool, count: usize) -> Result<()> {
    let mut answer = String::new();
    if !yes && stdin().is_terminal() {
        eprint!("Adopt the objects of {count} of these parents? [y/N] ");
        stdin().read_line(&mut answer)?;
    }
    anyhow::ensure!(
        yes || ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
        "nothing was adopted. To go ahead unasked, pass --yes"
    );
    Ok(())
}
