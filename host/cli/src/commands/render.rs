use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use operon_core::{
    json::text,
    limits::Limits,
    names,
    object::Object,
    output::Rules,
    program::{Program, Transcript},
    schema,
};
use serde_json::{Value, json};

use crate::{cluster, files, plugin_args::PluginArgs, print};

#[derive(clap::Args)]
#[command(after_help = "The children lack only their owner references, which need a parent that exists.\n\n\
    Example:\n  operon render builtin:dotnetapp -f samples/greeter.yaml")]
pub struct Args {
    #[command(flatten)]
    plugin: PluginArgs,
    /// The parents, as YAML or JSON; `-` is stdin. May be repeated
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// YAML documents, or a JSON `List`
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    /// The host's namespace, in which no child may be
    #[arg(long, value_name = "NAME", default_value = names::DEFAULT_NAMESPACE, value_parser = cluster::namespace)]
    namespace: String,
    /// A namespace as in the Plugin's spec.grants.namespaces. May be repeated
    #[arg(long, value_name = "NAME")]
    grant_namespace: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub async fn run(args: &Args) -> Result<()> {
    let limits = Limits::default();
    let program = args.plugin.load(limits).await?.configure(&args.plugin.config()?.unwrap_or_default())?;
    let kind = &program.description.crd.kind;
    let rules = Rules {
        plugin: program.description.name.clone(),
        host_namespace: args.namespace.clone(),
        granted_namespaces: args.grant_namespace.clone(),
        max_children: limits.children as usize,
    };
    let (mut parents, mut children) = (0, Vec::new());
    for path in &args.files {
        for object in files::objects(path)? {
            let label =
                format!("{}: {} {}", files::label(path), text(&object["kind"]), text(&object["metadata"]["name"]));
            if object["kind"] != *kind.name {
                eprintln!("note: {} is skipped: the plugin serves {}", label.trim_end(), kind.name);
                continue;
            }
            parents += 1;
            children.extend(render(&program, &rules, object).with_context(|| label.trim_end().to_owned())?);
        }
    }
    if parents == 0 {
        bail!(
            "there is no {} in {}",
            kind.name,
            args.files.iter().map(|path| files::label(path)).collect::<Vec<_>>().join(", ")
        );
    }
    match args.output {
        Format::Yaml => print::yaml(&children),
        Format::Json => {
            print::line(format_args!("{:#}", json!({ "apiVersion": "v1", "kind": "List", "items": children })))
        }
    }
}

fn render(program: &Program, rules: &Rules, object: Value) -> Result<Vec<Value>> {
    let parent = admit(program, object)?;
    let mut transcript = Transcript::default();
    let output = program.render(&parent, &[], rules, &mut transcript);
    transcript.logs.iter().for_each(|line| eprintln!("{:?}: {}", line.level, line.message));
    let output = output?;
    output.pending.iter().for_each(|(key, why)| eprintln!("note: the child `{key}` can't be rendered yet: {why}"));
    Ok(output.children.into_iter().map(|child| child.object).collect())
}

/// Does to a parent what the API server would before a plugin sees it.
fn admit(program: &Program, mut object: Value) -> Result<Object> {
    let crd = &program.description.crd;
    if object["apiVersion"] != *crd.kind.api_version {
        bail!("apiVersion: must be {}", crd.kind.api_version);
    }
    if !names::is_dns_subdomain(text(&object["metadata"]["name"])) {
        bail!(
            "metadata.name: must be lower-case letters, digits, `-` or `.`, and start and end with a letter or digit"
        );
    }
    let namespace = &mut object["metadata"]["namespace"];
    *namespace = match namespace.as_str() {
        _ if !crd.kind.namespaced => Value::Null,
        Some(name) if names::is_dns_label(name) => name.into(),
        _ if namespace.is_null() || namespace == "" => "default".into(),
        _ => bail!("metadata.namespace: must be at most 63 lower-case letters, digits or inner dashes"),
    };
    operon_core::json::drop_nulls(&mut object["metadata"]);
    schema::fill_defaults(&mut object, crd.schema());
    let faults = schema::faults(&object, crd.schema());
    if !faults.is_empty() {
        bail!("{}", faults.join("; "));
    }
    Object::parse(&crd.kind, &object.to_string()).context("metadata")
}
