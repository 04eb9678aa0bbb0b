//! Builds a Python or TypeScript plugin, each with its own ecosystem's tool.

use std::{
    fs,
    io::{self, ErrorKind},
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, bail};

const WIT: &str = "operon/plugin.wit";
const WORLD: &str = "plugin-with-needs-and-finalize";

pub fn python(dir: &Path) -> Result<Vec<u8>> {
    let mut command = tool(dir, ".venv/bin", "componentize-py")?;
    command.args(["--quiet", "--wit-path", WIT, "--world", WORLD, "componentize", "operon.component"]);
    if dir.join(".venv").is_dir() {
        command.env("VIRTUAL_ENV", std::path::absolute(dir.join(".venv"))?);
    }
    run(command, "componentize-py", "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt")
}

pub fn typescript(dir: &Path) -> Result<Vec<u8>> {
    let mut command = tool(dir, "node_modules/.bin", "jco")?;
    command.args(["componentize", "operon/component.ts", "--wit", WIT, "--world-name", WORLD, "--disable", "all"]);
    run(command, "jco", "npm install")
}

/// The project's own copy of a program, or else the one on the PATH.
fn tool(dir: &Path, folder: &str, program: &str) -> Result<Command> {
    if !dir.join(WIT).is_file() {
        bail!("{} has no {WIT}. Copy the folder `operon` from a project that `operon new` makes", dir.display());
    }
    let own = std::path::absolute(dir.join(folder).join(program))?;
    let mut command = if own.exists() { Command::new(own) } else { Command::new(program) };
    command.current_dir(dir).stdout(io::stderr());
    Ok(command)
}

fn run(mut command: Command, program: &str, install: &str) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir()?;
    let output = scratch.path().join(super::COMPONENT);
    eprintln!("Building with {program}");
    match command.arg("-o").arg(&output).status() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("building this plugin needs {program}. To get it, run this in the project: {install}")
        }
        ended => anyhow::ensure!(ended.with_context(|| format!("can't run {program}"))?.success(), "{program} failed"),
    }
    fs::read(&output).with_context(|| format!("{program} wrote no component"))
}
