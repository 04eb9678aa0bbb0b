use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use operon_core::{
    limits::Limits,
    names,
    needs::Query,
    object::Object,
    output::Rules,
    program::{Scene, Transcript},
};
use operon_kit::{builtin, replay::Subject};
use serde_json::{Value, json};

use crate::{
    cluster,
    files::{self, Document},
    plugin_args::PluginArgs,
    print,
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
    let program = args.plugin.load(Limits::default()).await?.configure(&args.plugin.config()?.unwrap_or_default())?;
    let mut rules = Rules::new(&program.description.name, &args.namespace, None);
    rules.grants.namespaces = args.grant_namespace.clone();
    let subject = Subject::new(program);
    let (kind, mut children) = (&subject.program.description.crd.kind.name, Vec::new());
    for parent in files::objects(&args.files, |object| object["kind"] == **kind, kind)? {
        children.extend(render(&subject, &rules, &parent)?);
    }
    subject.admission.notes().iter().for_each(|note| eprintln!("note: {note}"));
    match args.output {
        Format::Yaml => print::yaml(&children),
        Format::Json => {
            print::line(format_args!("{:#}", json!({ "apiVersion": "v1", "kind": "List", "items": children })))
        }
    }
}

fn render(Subject { program, admission }: &Subject, rules: &Rules, document: &Document) -> Result<Vec<Value>> {
    let title = format!("{}: ", document.title());
    let parent = match admission.admit(document.value.clone(), None) {
        Ok(parent) => Object::parse(&program.description.crd.kind, &parent.to_string()).context("metadata")?,
        Err(faults) => bail!(
            "{}",
            faults.iter().map(|fault| document.explain(&title, fault)).collect::<Vec<_>>().join("\n       ")
        ),
    };
    let nothing = |query: &Query| {
        eprintln!("note: {title}with no cluster, the plugin doesn't find {query}");
        Ok(Vec::new())
    };
    let mut transcript = Transcript::default();
    let output = program.observe((&parent, &[]), rules, &nothing, &mut transcript).and_then(|observed| {
        if !observed.secrets.is_empty() {
            eprintln!("note: {title}its generated secrets are stand-ins that anyone can work out");
        }
        program.render(Scene { parent: &parent, observed: &observed, rules }, &mut transcript)
    });
    transcript.logs.iter().for_each(|line| eprintln!("{:?}: {}", line.level, line.message));
    let output = output.map_err(|problem| anyhow::Error::msg(document.explain(&title, &problem.message)))?;
    output.pending.iter().for_each(|(key, why)| eprintln!("note: the child `{key}` can't be rendered yet: {why}"));
    for child in &output.children {
        builtin::faults(&child.object).iter().for_each(|fault| eprintln!("warning: {}: {fault}", child.address));
    }
    Ok(output.children.into_iter().map(|child| child.object).collect())
}
