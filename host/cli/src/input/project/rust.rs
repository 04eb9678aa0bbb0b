//! Builds a Rust plugin with cargo.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use operon_core::json::{items, text};
use serde_json::Value;

const TARGET: &str = "wasm32-unknown-unknown";

pub fn build(dir: &Path) -> Result<Vec<u8>> {
    let module = cargo_build(dir)?;
    let encode = |module: Vec<u8>| wit_component::ComponentEncoder::default().validate(true).module(&module)?.encode();
    encode(fs::read(&module)?).with_context(|| format!("can't make a component of {}", module.display()))
}

/// Where rustc can't be asked, cargo will say what is wrong.
fn lacks_target(dir: &Path) -> bool {
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    let asked = rustc.args(["--print", "target-libdir", "--target", TARGET]).current_dir(dir).output();
    asked
        .is_ok_and(|asked| asked.status.success() && !Path::new(String::from_utf8_lossy(&asked.stdout).trim()).exists())
}

/// Returns the path of the core module.
fn cargo_build(dir: &Path) -> Result<PathBuf> {
    let manifest =
        dir.join("Cargo.toml").canonicalize().with_context(|| format!("{} has no Cargo.toml", dir.display()))?;
    if lacks_target(dir) {
        bail!("building a Rust plugin needs the target {TARGET}. To get it, run: rustup target add {TARGET}");
    }
    let mut cargo = Command::new("cargo");
    cargo.args(["rustc", "--release", "--lib", "--target", TARGET, "--message-format", "json-render-diagnostics"]);
    // The linker otherwise pads every call's target to five bytes, which only a debugger has a use for.
    cargo.args(["--", "-Clink-arg=--strip-debug", "-Clink-arg=--compress-relocations"]);
    // A call that has to grow its memory costs the host two changes of page protection.
    cargo.arg("-Clink-arg=--initial-heap=262144");
    let built = match cargo.current_dir(dir).stderr(Stdio::inherit()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("building a Rust plugin needs cargo: see https://rustup.rs")
        }
        built => built.context("can't run cargo")?,
    };
    if !built.status.success() {
        bail!("cargo failed");
    }
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>().filter_map(Result::ok);
    let ours = messages.filter(|message| Path::new(text(&message["manifest_path"])) == manifest);
    let mut modules = ours.filter_map(|message| {
        items(&message["filenames"]).iter().map(text).find(|file| file.ends_with(".wasm")).map(PathBuf::from)
    });
    modules.next().context("cargo made no WebAssembly module: Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")
}
