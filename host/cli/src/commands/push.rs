use std::path::PathBuf;

use anyhow::{Context, Result};
use operon_admin::{component::MAX_COMPONENT, sandbox};
use operon_core::guest::limits::Limits;
use serde_json::json;

use crate::{
    input::{files, registry::RegistryArgs},
    output::print,
};

#[derive(clap::Args)]
#[command(after_help = "It uses Docker's credentials, and prints the reference with its digest.\n\n\
    Example:\n  operon push plugin.wasm oci://registry.example.com/plugins/site:1.0")]
pub struct Args {
    /// The component
    file: PathBuf,
    /// Where to publish it
    #[arg(value_name = "oci://REF")]
    reference: String,
    #[command(flatten)]
    registry: RegistryArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let repository = args.registry.open(args.reference.trim_start_matches("oci://"))?;
    let component = files::bytes(&args.file, MAX_COMPONENT)?;
    sandbox::shared()?.load(&component, Limits::default()).with_context(|| files::label(&args.file))?;
    let (imports, exports) = operon_sandbox::interfaces(&component);
    let digest = repository.push(&component, json!({ "imports": imports, "exports": exports })).await;
    print::line(format_args!(
        "oci://{}",
        repository.pinned(&digest.with_context(|| format!("can't push to {}", args.reference))?)
    ))
}
