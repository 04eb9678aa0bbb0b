use std::{
    collections::HashMap,
    io::{IsTerminal, stderr, stdout},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use operon_controller::{preview, related};
use operon_core::{
    diff::{Candidate, Preview, Summary},
    evolution::{self, Direction},
    ledger::Ledger,
    names,
    object::Object,
    problem::Problem,
    program::Program,
};

use super::install::Installation;
use crate::{
    cluster::ClusterArgs,
    diff_report::{Format, Report},
    grants,
    plugin_args::PluginArgs,
    print,
    served::Served,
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
    let cluster = args.cluster.connect().await?;
    cluster.require_setup().await?;
    let candidate = Installation::for_cluster(&cluster, &args.plugin, args.name, args.plugin.config()?).await?;
    let (name, description) = (&candidate.name, &candidate.program.description);
    let served = Served::named(&cluster, name).await?;
    let (ledger, programs, kind) = (&served.ledger, served.programs().await?, &description.crd.kind);

    let started = Instant::now();
    let (mut parents, children) = (served.parents(kind).await?, served.children("").await?);
    parents.retain(|parent| !parent.deleting);
    let (all_parents, listed) = (parents.clone(), started.elapsed());
    let mut summary = Summary::default();
    if let Some(wanted) = &args.parent {
        parents.retain(|parent| [wanted.clone(), format!("default/{wanted}")].contains(&parent.name.to_string()));
        if parents.is_empty() {
            bail!("there is no {} {wanted}", description.crd.kind.name);
        }
    } else {
        summary.held = parents.extract_if(.., |parent| parent.is_set(names::HOLD)).count();
    }
    let lookup = related::blocking_lookup(cluster.api.clone());
    let (program, rules) = (&candidate.program, &served.rules);
    let preview = |parent: &Object| {
        let current = served.revision_of(&parent.name).and_then(|revision| programs.get(&revision.id));
        Preview::of(parent, &children.of(parent, kind), current, Candidate { program, rules, lookup: &lookup })
    };
    survey(&parents, &preview, &mut summary)?;
    if let Err(error) = preview::dry_run(&cluster.api.clone().with_manager(&names::manager(name)), &mut summary).await {
        eprintln!("note: without dry runs, rejections and recreations aren't found: {error}");
    }
    eprintln!(
        "Listed {} parents in {:.1?}, and compared them in {:.1?}",
        all_parents.len(),
        listed,
        started.elapsed() - listed
    );

    let wanted = grants::wanted(&cluster, name, &description.crd.kind, &description.reach(), ledger);
    let report = Report {
        kind: &description.crd.kind,
        summary: &summary,
        crd: crd_changes(&candidate.program, ledger, &programs, &all_parents),
        rbac: grants::differences(&cluster, name, &wanted)
            .await?
            .into_iter()
            .filter(|line| !line.starts_with(' '))
            .collect(),
        in_full: args.parent.is_some(),
    };
    print::line(
        report.render(args.output, stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none())?.trim_end(),
    )?;
    Ok(report.has_changes())
}

/// Previews on every core, and adds the results in order, so that the examples are the same in each run.
fn survey(
    parents: &[Arc<Object>],
    preview: &(impl Fn(&Object) -> Result<Preview, Problem> + Sync),
    summary: &mut Summary,
) -> Result<()> {
    let (next, (sender, receiver)) = (AtomicUsize::new(0), mpsc::sync_channel(256));
    std::thread::scope(|scope| {
        for sender in vec![sender; std::thread::available_parallelism().map_or(1, usize::from).min(16)] {
            let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            scope.spawn(move || {
                places.map_while(|at| Some((at, preview(parents.get(at)?)))).try_for_each(|done| sender.send(done).ok())
            });
        }
        let (mut early, mut added, mut last_told) = (HashMap::new(), 0, Instant::now());
        let (interval, ending) =
            if stderr().is_terminal() { (Duration::from_millis(300), "\r") } else { (Duration::from_secs(2), "\n") };
        for (at, done) in receiver {
            early.insert(at, done);
            while let Some(preview) = early.remove(&added) {
                summary.add(preview?);
                added += 1;
            }
            if last_told.elapsed() > interval {
                eprint!("Compared {added} of {}{ending}", parents.len());
                last_told = Instant::now();
            }
        }
        Ok(())
    })
}

fn crd_changes(
    candidate: &Program,
    ledger: &Ledger,
    programs: &HashMap<String, Program>,
    parents: &[Arc<Object>],
) -> Vec<String> {
    let described = &candidate.description.crd;
    let Some(installed) = &ledger.crd else { return vec![format!("+ {}", described.kind.resource())] };
    let serving = ledger.serving.as_ref().and_then(|serving| programs.get(serving));
    let direction = Direction::of(described, ledger, serving);
    match evolution::next_crd(described, installed, direction, parents) {
        Err(refusal) => vec![format!("! {refusal}")],
        Ok(next) if next == *installed => Vec::new(),
        Ok(next) => {
            let found = evolution::differences(installed, &next);
            let defaulted =
                found.defaulted.iter().map(|field| format!("! the default of {field}, which a rollback can't undo"));
            let lines: Vec<_> = found.added.iter().map(|field| format!("+ {field}")).chain(defaulted).collect();
            if lines.is_empty() { vec!["~ descriptions, validation, columns or status fields".into()] } else { lines }
        }
    }
}
