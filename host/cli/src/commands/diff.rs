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

use anyhow::{Context, Result, bail};
use operon_controller::{api::Selection, preview, store};
use operon_core::{
    diff::{Candidate, Preview, Summary},
    digest::Digest,
    evolution::{self, Direction},
    kind::Kind,
    ledger::Ledger,
    names,
    object::Object,
    output::Rules,
    plan::Live,
    plugin::Spec,
    program::Program,
    rollout::tag,
};

use super::install::Installation;
use crate::{
    builtins,
    cluster::{Cluster, ClusterArgs},
    diff_report::{Format, Report},
    grants,
    plugin_args::{MAX_COMPONENT, PluginArgs},
    print, sandbox,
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
    let ledger = cluster.ledger(name).await?;
    let spec = cluster.plugin(name).await?.map(|plugin| Spec::of(&plugin)).transpose().map_err(anyhow::Error::msg)?;
    let limits = spec.as_ref().map(|spec| spec.limits).unwrap_or_default();
    let rules = Rules {
        plugin: name.clone(),
        host_namespace: cluster.namespace.clone(),
        granted_namespaces: spec.map(|spec| spec.grants.namespaces).unwrap_or_default(),
        max_children: limits.children as usize,
    };
    let mut programs = HashMap::new();
    for revision in ledger.in_use() {
        let load = async {
            let builtin = builtins::ALL.iter().find(|builtin| Digest::of(builtin.component) == revision.code.digest);
            let code = match builtin {
                Some(builtin) => builtin.component.into(),
                None => store::read(&cluster.api, &cluster.namespace, &revision.code.digest, MAX_COMPONENT).await?,
            };
            let config = serde_json::from_slice(
                &store::read(&cluster.api, &cluster.namespace, &revision.config, MAX_COMPONENT).await?,
            )?;
            anyhow::Ok(Program::new(sandbox::start(sandbox::cache_dir())?.load(&code, limits)?, &config)?)
        };
        programs.insert(
            revision.id.clone(),
            load.await.with_context(|| format!("can't load revision {}, to compare with", revision.id))?,
        );
    }

    let started = Instant::now();
    let (mut parents, children) = list(&cluster, name, &description.crd.kind, &ledger).await?;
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
    let preview = |parent: &Object| {
        let current = programs
            .get(ledger.placement.revision_of(&tag(&parent.name), ledger.serving.as_deref().unwrap_or_default()));
        Preview::of(
            parent,
            children.get(&parent.uid).map_or(&[], Vec::as_slice),
            current,
            Candidate { program: &candidate.program, rules: &rules },
        )
    };
    survey(&parents, &preview, &mut summary);
    if let Err(error) = preview::dry_run(&cluster.api.clone().with_manager(&names::manager(name)), &mut summary).await {
        eprintln!("note: without dry runs, rejections and recreations aren't found: {error}");
    }
    eprintln!(
        "Listed {} parents in {:.1?}, and compared them in {:.1?}",
        all_parents.len(),
        listed,
        started.elapsed() - listed
    );

    let wanted = grants::wanted(&cluster, name, &description.crd.kind, &description.child_kinds(), &ledger);
    let report = Report {
        kind: &description.crd.kind,
        summary: &summary,
        crd: crd_changes(&candidate.program, &ledger, &programs, &all_parents),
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

/// The parents, and their children by the parent's UID.
async fn list(
    cluster: &Cluster,
    plugin: &str,
    kind: &Kind,
    ledger: &Ledger,
) -> Result<(Vec<Arc<Object>>, HashMap<String, Vec<Live>>)> {
    let fetch = async |kind: &Kind, selection: Selection| match cluster.api.list(kind, &selection).await {
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        listed => listed.with_context(|| format!("can't list {}", kind.resource())),
    };
    let parents =
        fetch(kind, Selection::default()).await?.into_iter().filter(|parent| !parent.deleting).map(Arc::new).collect();
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    for kind in ledger.watched_kinds() {
        for child in
            fetch(&kind, Selection::labelled("", format!("{}={}", names::MANAGED_BY, names::manager(plugin)))).await?
        {
            if let Some(owner) = child.controller.clone() {
                children.entry(owner.uid).or_default().push(Live { kind: kind.clone(), object: child.into() });
            }
        }
    }
    Ok((parents, children))
}

/// Previews on every core, and adds the results in order, so that the examples are the same in each run.
fn survey(parents: &[Arc<Object>], preview: &(impl Fn(&Object) -> Preview + Sync), summary: &mut Summary) {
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
                summary.add(preview);
                added += 1;
            }
            if last_told.elapsed() > interval {
                eprint!("Compared {added} of {}{ending}", parents.len());
                last_told = Instant::now();
            }
        }
    });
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
