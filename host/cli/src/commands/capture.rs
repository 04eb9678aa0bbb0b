use std::{fs, rc::Rc};

use anyhow::{Context, Result};
use operon_controller::related;
use operon_core::{
    conditions,
    json::text,
    observed::Observed,
    problem::Reason,
    program::{Scene, Transcript},
};
use operon_kit::{
    capture::{self, Disguise},
    replay::Subject,
};
use serde_json::{Value, json};

use crate::{
    cluster::{self, ObjectArgs},
    plugin_args, print,
    served::Served,
};

#[derive(clap::Args)]
#[command(after_help = "It prints a case for `operon test`, with a stand-in for every Secret value.\n\n\
    Example:\n  operon capture dotnetapp/greeter -n shop > tests/greeter.yaml")]
pub struct Args {
    /// The parent
    #[arg(value_name = "KIND/NAME")]
    object: String,
    #[command(flatten)]
    cluster: ObjectArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let (cluster, namespace) = args.cluster.connect().await?;
    let (kind, name) = cluster::kind_and_name(&args.object, &namespace)?;
    let served = Served::of_kind(&cluster, kind).await?;
    let (parent, kind, rules) = (served.parent(&name).await?, served.kind()?, &served.rules);
    let revision = served.revision_of(&parent.name).context("no revision serves it yet")?;
    let (component, config) = served.load(revision).await?;
    let (program, live) =
        (component.configure(&config)?, served.children(&parent.name.namespace).await?.of(&parent, kind));

    let (lookup, mut transcript) = (related::blocking_lookup(cluster.api.clone()), Transcript::default());
    let observed = match tokio::task::block_in_place(|| {
        program.observe((&parent, &live), rules, &lookup, &mut transcript)
    }) {
        Err(problem) if matches!(problem.reason, Reason::ApiError | Reason::Forbidden) => return Err(problem.into()),
        // The plugin's own failure is what the case will show.
        observed => observed.unwrap_or_else(|_| Observed { live, ..Observed::default() }),
    };
    let output = program.render(Scene { parent: &parent, observed: &observed, rules }, &mut transcript);
    let (disguise, mut settings) = (Disguise::of(&observed, output.as_ref().ok()), Value::Object(config.settings));
    disguise.cover(&mut settings);
    let subject = Subject::new(component.configure(&settings.as_object().cloned().unwrap_or_default().into())?);
    let case = capture::case(&parent, &observed, &disguise, Rc::new(subject), rules).map_err(anyhow::Error::msg)?;

    let status = parent.part("status");
    let reason = conditions::find(&status, conditions::READY).map_or("", |ready| text(&ready["reason"]));
    if case["expect"]["reason"].as_str().is_some_and(|replayed| replayed != reason) {
        eprintln!("note: in the cluster its reason is `{reason}`, and offline {}", case["expect"]["reason"]);
    }
    let plugin = match &component.source.builtin {
        Some(_) => component.source.to_string(),
        None => {
            let path = plugin_args::captured(&revision.code.digest)?;
            let kept =
                path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, &component.bytes));
            kept.with_context(|| format!("can't write {}", path.display()))?;
            eprintln!("note: its component is kept in {}", path.display());
            revision.code.digest.to_string()
        }
    };
    // In the order in which one reads a case.
    let mut parts = vec![
        json!({ "name": format!("{} {}", kind.name, parent.name) }),
        json!({ "plugin": plugin }),
        json!({ "config": settings }),
    ];
    let rest = ["pluginName", "grants", "parent", "observed", "related", "secrets", "expect"];
    parts.extend(rest.iter().filter_map(|name| Some(json!({ *name: case.get(name)? }))));
    print::line(parts.iter().map(print::to_yaml).collect::<Result<String>>()?.trim_end())
}
