//! This binary's sandbox, and where it caches.

use std::{env, path::PathBuf, sync::LazyLock};

use anyhow::{Context, Result};
use operon_sandbox::{Helper, Sandbox};

/// `OPERON_CACHE_DIR`, or else the user's cache folder.
pub fn cache_dir() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let users = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("OPERON_CACHE_DIR").or_else(|| Some(users()?.join("operon")))
}

pub fn start(cache_dir: Option<PathBuf>) -> Result<Sandbox> {
    // On Linux this is still the running binary after its file has been replaced.
    let running = PathBuf::from("/proc/self/exe");
    let program =
        if running.exists() { running } else { env::current_exe().context("can't find the operon binary")? };
    let shipped = env::current_exe().ok().map(|binary| binary.with_file_name("../lib/operon"));
    Ok(Sandbox::new(Helper { program, args: vec!["compile".into()] }, cache_dir, shipped)?)
}

/// The one that every command but the host uses.
pub fn shared() -> Result<&'static Sandbox> {
    static SHARED: LazyLock<Result<Sandbox>> = LazyLock::new(|| start(cache_dir()));
    SHARED.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))
}
