use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use operon_core::{
    json::{items, text},
    limits::Limits,
};
use serde_json::Value;

use crate::{print, sandbox};

const TARGET: &str = "wasm32-unknown-unknown";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  operon build plugins/dotnetapp -o dotnetapp.wasm")]
pub struct Args {
    /// The plugin's crate
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Where to write the component [default: DIR/plugin.wasm]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let module = cargo_build(&args.dir)?;
    let component =
        componentize(&fs::read(&module)?).with_context(|| format!("can't make a component of {}", module.display()))?;
    sandbox::start(sandbox::cache_dir())?.load(&component, Limits::default()).context("the result isn't a plugin")?;
    let output = args.output.clone().unwrap_or_else(|| args.dir.join("plugin.wasm"));
    fs::write(&output, &component).with_context(|| format!("can't write {}", output.display()))?;
    print::line(output.display())
}

fn componentize(module: &[u8]) -> Result<Vec<u8>> {
    wit_component::ComponentEncoder::default().validate(true).module(module)?.encode()
}

/// Returns the path of the core module.
fn cargo_build(dir: &Path) -> Result<PathBuf> {
    let manifest =
        dir.join("Cargo.toml").canonicalize().with_context(|| format!("{} has no Cargo.toml", dir.display()))?;
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--release", "--lib", "--target", TARGET, "--message-format", "json-render-diagnostics"]);
    let built = match cargo.current_dir(dir).stderr(Stdio::inherit()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("building a Rust plugin needs cargo: see https://rustup.rs")
        }
        built => built.context("can't run cargo")?,
    };
    if !built.status.success() {
        bail!("cargo failed. If it lacks the target, run: rustup target add {TARGET}");
    }
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>().filter_map(Result::ok);
    let ours = messages.filter(|message| Path::new(text(&message["manifest_path"])) == manifest);
    let mut modules = ours.filter_map(|message| {
        items(&message["filenames"]).iter().map(text).find(|file| file.ends_with(".wasm")).map(PathBuf::from)
    });
    modules.next().context("cargo made no WebAssembly module: Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")
}
