//! Reaching a registry with Docker's credentials.

use std::{
    env,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use operon_client::registry::{self, Access, Repository};
use operon_core::revision::plugin::Source;
use serde_json::Value;

use crate::input::files;

#[derive(clap::Args)]
pub struct RegistryArgs {
    /// The registry's certificate authority, as PEM
    #[arg(long, value_name = "FILE", help_heading = "Registry", conflicts_with = "plain_http")]
    ca_file: Option<PathBuf>,
    /// Reach the registry without TLS
    #[arg(long, help_heading = "Registry")]
    plain_http: bool,
}

impl RegistryArgs {
    pub fn open(&self, reference: &str) -> Result<Repository> {
        let login = docker_login(&registry::server_of(reference)?)?;
        Ok(Repository::new(reference, Access { login, ca: self.ca()?, plain_http: self.plain_http })?)
    }

    /// The source names the manifest that was pulled, so the host runs the code that was checked and granted for.
    pub async fn pull(&self, reference: &str, limit: usize) -> Result<(Vec<u8>, Source)> {
        let repository = self.open(reference)?;
        let manifest = repository.manifest(None).await?;
        let (oci, plain_http) = (Some(repository.pinned(&manifest.digest)), self.plain_http.then_some(true));
        Ok((
            repository.component(&manifest, limit).await?,
            Source { oci, ca: self.ca()?, plain_http, ..Source::default() },
        ))
    }

    fn ca(&self) -> Result<Option<String>> {
        let Some(path) = &self.ca_file else { return Ok(None) };
        let text = files::text(path)?;
        let blocks = pem::parse_many(&text).unwrap_or_default();
        // It goes into the Plugin, which many can read.
        if blocks.iter().all(|block| block.tag() != "CERTIFICATE") || text.contains("PRIVATE KEY") {
            bail!("{} must hold PEM certificates, and no private key", path.display());
        }
        Ok(Some(text))
    }
}

/// As Docker looks: the server's own helper, then the general one, then the config file itself.
fn docker_login(server: &str) -> Result<Option<(String, String)>> {
    let dir = env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".docker")));
    let Some(path) = dir.map(|dir| dir.join("config.json")).filter(|path| path.exists()) else { return Ok(None) };
    let config: Value =
        serde_json::from_str(&files::text(&path)?).with_context(|| format!("{} isn't JSON", path.display()))?;
    let helper =
        config["credHelpers"][server].as_str().or(config["credsStore"].as_str()).filter(|helper| !helper.is_empty());
    let helped = helper.map(|helper| ask_helper(&format!("docker-credential-{helper}"), server)).transpose()?;
    Ok(helped.flatten().or_else(|| registry::login_in(&config, server)))
}

/// `None` if the helper knows no login for the server.
fn ask_helper(program: &str, server: &str) -> Result<Option<(String, String)>> {
    let running = Command::new(program).arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut running = running.with_context(|| format!("can't run {program}, which Docker's config names"))?;
    // A helper may exit without reading, and its answer still counts.
    let _ = running.stdin.take().map(|mut stdin| stdin.write_all(server.as_bytes()));
    let answer: Value = serde_json::from_slice(&running.wait_with_output()?.stdout).unwrap_or_default();
    Ok(answer["Username"].as_str().zip(answer["Secret"].as_str()).map(|(user, secret)| (user.into(), secret.into())))
}
