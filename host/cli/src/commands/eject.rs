use anyhow::{Context, Result};
use operon_controller::api;
use operon_core::{
    handover,
    kind::{Kind, Name},
    names,
    object::Object,
    rejection::Meaning,
};
use serde_json::{Value, json};

use crate::{
    cluster::{self, ObjectArgs},
    print,
    served::Served,
};

#[derive(clap::Args)]
#[command(
    after_help = "It needs no host, and restarts no pod. Each parent is left paused, and deleting it deletes nothing.\n\n\
    Examples:\n  operon eject dotnetapp/orders -n shop > orders.yaml\n  operon eject --plugin dotnetapp > fleet.yaml"
)]
pub struct Args {
    /// The parent
    #[arg(value_name = "KIND/NAME", required_unless_present = "plugin")]
    object: Option<String>,
    /// Every parent of this Plugin, in every namespace
    #[arg(long, value_name = "NAME", conflicts_with = "object")]
    plugin: Option<String>,
    /// Only print the manifests
    #[arg(long)]
    dry_run: bool,
    /// Print Secrets too, with their values. They are freed either way
    #[arg(long)]
    with_secrets: bool,
    #[command(flatten)]
    cluster: ObjectArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let (cluster, namespace) = args.cluster.connect().await?;
    let (served, parents) = match (&args.object, &args.plugin) {
        (Some(argument), _) => {
            let (kind, name) = cluster::kind_and_name(argument, &namespace)?;
            let served = Served::of_kind(&cluster, kind).await?;
            let parent = served.parent(&name).await?;
            (served, vec![parent.into()])
        }
        (None, plugin) => {
            let served = Served::named(&cluster, plugin.as_deref().unwrap_or_default()).await?;
            let parents = served.parents(served.kind()?).await?;
            (served, parents)
        }
    };
    let (api, kind, manager) = (&cluster.api, served.kind()?, names::manager(&served.name));
    // First, so that a host that runs neither takes the children back nor makes new ones.
    for parent in parents.iter().filter(|parent| !args.dry_run && !parent.is_paused()) {
        let pause = json!({ "metadata": { "annotations": { names::PAUSED: "true" } } });
        api.merge(kind, &parent.name, &pause).await.with_context(|| format!("can't pause {}", parent.name))?;
    }
    let families = served.children(if args.object.is_some() { &parents[0].name.namespace } else { "" }).await?;
    let children: Vec<_> = parents.iter().map(|parent| families.of(parent, kind)).collect();
    for (parent, _) in
        parents.iter().zip(&children).filter(|(parent, children)| parent.is_paused() && children.is_empty())
    {
        eprintln!(
            "warning: {} has no children. If it was ejected before, only that run printed its manifests",
            parent.name
        );
    }
    let all = || {
        parents.iter().zip(&children).flat_map(|(parent, children)| children.iter().map(move |child| (parent, child)))
    };
    let (hidden, shown): (Vec<_>, Vec<_>) =
        all().partition(|(_, child)| child.kind.is(&Kind::SECRET) && !args.with_secrets);
    hidden.iter().for_each(|(_, child)| eprintln!("note: {} isn't printed without --with-secrets", child.address()));
    let manifests: Vec<_> =
        shown.iter().map(|(parent, child)| handover::manifest(&child.object, parent, &manager)).collect();
    // A reader that has gone must not pass for success, since nothing has been freed yet.
    print::yaml(&manifests).map_err(|error| anyhow::anyhow!("can't print the manifests: {error}"))?;

    for (parent, children) in parents.iter().zip(&children).filter(|_| !args.dry_run) {
        for child in children {
            let release =
                |live: &Object| live.belongs_to(parent, kind).then(|| handover::release(live, parent, &manager));
            amend(api, &child.kind, &child.object.name, release).await.with_context(|| {
                format!("can't free {}. Keep what was printed: another run prints only what is left", child.address())
            })?;
        }
        let others = |live: &Object| {
            let finalizers: Vec<_> =
                live.finalizers.iter().filter(|finalizer| *finalizer != names::FINALIZER).collect();
            live.has_finalizer().then(|| json!({ "metadata": { "finalizers": finalizers } }))
        };
        amend(api, kind, &parent.name, others).await.with_context(|| format!("can't free {}", parent.name))?;
        eprintln!("{} {}: {} children freed", kind.name, parent.name, children.len());
    }
    Ok(())
}

/// Patches the object as it is now, if it still needs that.
async fn amend(api: &api::Api, kind: &Kind, name: &Name, patch: impl Fn(&Object) -> Option<Value>) -> api::Result<()> {
    while let Some((patch, live)) = api.get(kind, name).await?.and_then(|live| Some((patch(&live)?, live))) {
        match api.amend(kind, &live, patch).await {
            Err(error) if error.meaning() == Meaning::Stale => {}
            amended => return amended.map(drop),
        }
    }
    Ok(())
}
