use std::{
    collections::HashMap,
    io::{IsTerminal, stdin},
    path::PathBuf,
};

use anyhow::{Context, Result};
use operon_admin::installed::InstalledPlugin;
use operon_core::{
    k8s::{kind::Name, names},
    problem::one_line,
};
use serde_json::Value;

use crate::{
    cluster::{
        adoption::{Adoption, cleaned, stored_form},
        args::{self, ObjectArgs},
    },
    input::files,
    output::print,
};

#[derive(clap::Args)]
#[command(
    after_help = "It shows what would change, and asks before it writes. See docs/migrating.md for what to do first.\n\n\
    Examples:\n  operon adopt -f apps/ --dry-run\n  operon adopt dotnetapp/orders -n shop"
)]
pub struct Args {
    /// A parent that exists, and whose children's names are taken
    #[arg(value_name = "KIND/NAME", required_unless_present = "files")]
    objects: Vec<String>,
    /// Parents, which are created if need be: a file, a folder, or `-` for stdin. May be repeated
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    /// Don't ask
    #[arg(short, long, conflicts_with = "dry_run")]
    yes: bool,
    /// A field manager whose fields are to stay its own, such as a controller that adds annotations. May be repeated
    #[arg(long, value_name = "NAME")]
    keep_manager: Vec<String>,
    /// Adopt even where that changes a replica count, or what a Service reaches
    #[arg(long)]
    allow_disruption: bool,
    #[command(flatten)]
    cluster: ObjectArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let (cluster, namespace) = args.cluster.connect().await?;
    let mut plugins = HashMap::new();
    for (name, _) in InstalledPlugin::all(&cluster).await? {
        plugins.insert(name.clone(), InstalledPlugin::named(&cluster, &name).await?);
    }
    let server_of =
        |object: &Value| plugins.values().find(|installed| installed.kind().is_ok_and(|kind| kind.describes(object)));
    let mut wanted = Vec::new();
    for argument in &args.objects {
        let (kind, name) = args::kind_and_name(argument, &namespace)?;
        wanted.push(InstalledPlugin::of_kind(&cluster, kind).await?.parent(&name).await?.value());
    }
    if !args.files.is_empty() {
        let parents = files::objects(&args.files, |object| server_of(object).is_some(), "parent that a Plugin serves")?;
        wanted.extend(parents.into_iter().map(|document| document.value));
    }

    let (mut loaded, mut plans, mut refused) = (HashMap::new(), Vec::new(), 0);
    for given in wanted {
        let installed = server_of(&given).context("no Plugin serves it")?;
        let body = cleaned(&given, installed.kind()?.namespaced.then_some(&namespace));
        let title = format!("{} {}", installed.kind()?.name, Name::of(&body));
        if !loaded.contains_key(&installed.name) {
            loaded.insert(installed.name.clone(), installed.all_loaded().await?);
        }
        let planned = async {
            let (parent, exists) = stored_form(installed, &body).await?;
            let revision =
                installed.revision_of(&parent.name).and_then(|revision| loaded[&installed.name].get(&revision.id));
            if parent.is_paused() {
                eprintln!("note: {title} is paused, and takes its children only once {} is removed", names::PAUSED);
            }
            anyhow::Ok((
                Adoption::plan(
                    installed,
                    revision.context("no revision serves it yet")?,
                    &parent.into(),
                    &args.keep_manager,
                )
                .await?,
                exists,
            ))
        };
        let lines = match planned.await {
            Err(error) => {
                refused += 1;
                vec![format!("refused: {error:#}")]
            }
            Ok((adoption, _)) if adoption.is_empty() => vec!["nothing to adopt".into()],
            Ok((adoption, exists)) => {
                let verdict = if args.allow_disruption { "warning" } else { "refused" };
                let disruptions = adoption.disruptions.iter().map(|why| format!("{verdict}: {why}"));
                let lines = adoption.preview.iter().cloned().chain(disruptions).collect();
                if args.allow_disruption || adoption.disruptions.is_empty() {
                    plans.push((title.clone(), adoption, (!exists).then_some(body)));
                } else {
                    refused += 1;
                }
                lines
            }
        };
        print::line(one_line(&title))?;
        lines.iter().try_for_each(|line| print::line(format_args!("  {}", one_line(line))))?;
    }

    if !args.dry_run && !plans.is_empty() {
        confirm(args.yes, plans.len())?;
        for (title, adoption, new) in &plans {
            let outcome = adoption.carry_out(new.as_ref()).await;
            refused += usize::from(outcome.is_err());
            print::line(one_line(
                &outcome
                    .map_or_else(|error| format!("{title} is as it was: {error:#}"), |()| format!("{title} adopted")),
            ))?;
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
