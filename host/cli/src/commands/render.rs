use std::path::PathBuf;

use anyhow::Result;
use operon_core::{guest::rules::Rules, k8s::names};
use operon_kit::replay::PluginUnderTest;
use serde_json::json;

use crate::{
    authoring::render::first_children,
    cluster::args,
    input::{files, plugin::PluginArgs},
    output::print,
};

#[derive(clap::Args)]
#[command(after_help = "The children lack only their owner references, which need a parent that exists.\n\n\
    Example:\n  operon render builtin:dotnetapp -f samples/greeter.yaml")]
pub struct Args {
    #[command(flatten)]
    plugin: PluginArgs,
    /// The parents, as YAML or JSON: a file, a folder, or `-` for stdin. May be repeated
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// YAML documents, or a JSON `List`
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    /// The host's namespace, in which no child may be
    #[arg(long, value_name = "NAME", default_value = names::DEFAULT_NAMESPACE, value_parser = args::namespace)]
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
    let plugin = PluginUnderTest::new(args.plugin.program().await?.1);
    let mut rules = Rules::new(&plugin.program.description.name, &args.namespace);
    rules.grants.namespaces = args.grant_namespace.clone();
    let (kind, mut children) = (&plugin.kind().name, Vec::new());
    for parent in files::objects(&args.files, |object| object["kind"] == **kind, kind)? {
        children.extend(first_children(&plugin, &rules, &parent)?);
    }
    plugin.admission.notes().iter().for_each(|note| eprintln!("note: {note}"));
    match args.output {
        Format::Yaml => print::yaml(&children),
        Format::Json => {
            print::line(format_args!("{:#}", json!({ "apiVersion": "v1", "kind": "List", "items": children })))
        }
    }
}
