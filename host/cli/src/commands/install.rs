use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use operon_controller::store;
use operon_core::{
    blob, crd, evolution,
    kind::{Kind, Name},
    limits::Limits,
    manifests, names,
    object::Object,
    plugin::Spec,
    program::Program,
    rbac::{self, Scope},
    rejection::Meaning,
    trust::Proof,
};
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, ClusterArgs, WatchedArgs},
    files::{self, Config},
    grants,
    plugin_args::{Component, PluginArgs},
    print,
};

#[derive(clap::Args)]
#[command(after_help = "Without --config, a Plugin that exists keeps its config.\n\n\
    Examples:\n  operon install builtin:dotnetapp --config defaults.yaml --wait\n  operon install site.wasm --dry-run > site.yaml")]
pub struct Args {
    #[command(flatten)]
    plugin: PluginArgs,
    /// The Plugin's name, in place of the one that the plugin gives itself
    #[arg(long)]
    name: Option<String>,
    /// What `cosign sign-blob` wrote for the component: a bundle, or the signature alone
    #[arg(long, value_name = "FILE")]
    signature: Option<PathBuf>,
    /// The Secret in the host's namespace that the host pulls with
    #[arg(long, value_name = "NAME")]
    pull_secret: Option<String>,
    /// Wait until the new revision serves, and fail if it is refused or rolled back
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    /// How long to wait
    #[arg(long, default_value = "24h", value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Print the CRD, the RBAC and the Plugin as YAML, with no cluster
    #[arg(long)]
    dry_run: bool,
    /// Leave the CRD out of that YAML, so that only the host changes it, after its checks
    #[arg(long, requires = "dry_run")]
    no_crd: bool,
    /// Print values for Operon's Helm chart in place of that YAML
    #[arg(long, requires = "dry_run", conflicts_with = "watched")]
    helm_values: bool,
    #[command(flatten)]
    watched: WatchedArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let (config, name) = (args.plugin.config()?, args.name.clone());
    if args.dry_run {
        let installation =
            Installation::new(args.plugin.load(Limits::default()).await?, name, config.unwrap_or_default())?;
        let (installation, scope) = (args.complete(installation)?, args.watched.scope(&args.cluster.namespace));
        installation.check_scope(&scope)?;
        let mut objects = installation.manifests(&scope, !args.no_crd && !args.helm_values);
        if !args.helm_values {
            return print::yaml(&objects);
        }
        let spec = objects.pop().unwrap_or_default()["spec"].take();
        return print::yaml([&json!({ "plugins": { installation.name: { "spec": spec, "objects": objects } } })]);
    }
    if !args.watched.scope("").watched.is_empty() {
        bail!("--watch-namespace goes with --dry-run. In a cluster, `operon setup` confines the host and its plugins");
    }
    let cluster = args.cluster.open().await?;
    let installation = args.complete(Installation::for_cluster(&cluster, &args.plugin, name, config).await?)?;
    let plugin = installation.apply(&cluster).await?;
    if args.wait { print::line(super::rollout::follow(&cluster, &plugin, args.timeout).await?) } else { Ok(()) }
}

impl Args {
    /// Adds to the source what only the host needs.
    fn complete(&self, mut installation: Installation) -> Result<Installation> {
        let source = &mut installation.component.source;
        if let Some(path) = &self.signature {
            let signature = Proof::blob_signature(&files::text(path)?);
            source.signature = Some(signature.with_context(|| {
                format!("{} isn't a signature or a bundle from `cosign sign-blob`", path.display())
            })?);
        }
        if self.pull_secret.is_some() && source.oci.is_none() {
            bail!("--pull-secret goes with a plugin from oci://");
        }
        source.pull_secret = self.pull_secret.clone();
        Ok(installation)
    }
}

/// A component with its config, under the name that it will have.
pub struct Installation {
    pub name: String,
    pub component: Component,
    pub config: Config,
    pub program: Program,
}

impl Installation {
    pub fn new(component: Component, name: Option<String>, config: Config) -> Result<Self> {
        let program = component.configure(&config)?;
        let name = name.unwrap_or_else(|| program.description.name.clone());
        if !names::is_plugin_name(&name) {
            bail!(
                "the name `{name}` must be at most {} lower-case letters, digits or inner dashes",
                names::MAX_PLUGIN_NAME
            );
        }
        Ok(Self { name, component, config, program })
    }

    /// A Plugin that exists lends its limits, and its config unless there is a new one.
    pub async fn for_cluster(
        cluster: &Cluster,
        plugin: &PluginArgs,
        name: Option<String>,
        config: Option<Config>,
    ) -> Result<Self> {
        let spec_of =
            async |name: &str| anyhow::Ok(cluster.plugin(name).await?.and_then(|existing| Spec::of(&existing).ok()));
        let named = match &name {
            Some(name) => spec_of(name).await?,
            None => None,
        };
        let component = plugin.load(named.as_ref().map(|spec| spec.limits).unwrap_or_default()).await?;
        let first =
            Self::new(component, name, config.clone().or(named.map(|spec| spec.config.into())).unwrap_or_default())?;
        match spec_of(&first.name).await? {
            Some(existing) if config.is_none() => Self::new(first.component, Some(first.name), existing.config.into())
                .context(
                    "the Plugin's present config doesn't suit this plugin; pass --config, with /dev/null for none",
                ),
            _ => Ok(first),
        }
    }

    fn plugin(&self) -> Value {
        let mut spec = json!({ "source": self.component.source });
        if !self.config.settings.is_empty() {
            spec["config"] = self.config.settings.clone().into();
        }
        json!({ "apiVersion": Kind::PLUGIN.api_version, "kind": Kind::PLUGIN.name, "metadata": { "name": self.name }, "spec": spec })
    }

    fn check_scope(&self, scope: &Scope) -> Result<()> {
        let (description, reach) = (&self.program.description, self.program.description.reach());
        scope
            .check([&description.crd.kind].into_iter().chain(&reach.writes).chain(&reach.reads))
            .map_err(anyhow::Error::msg)
    }

    /// The Plugin is the last.
    pub fn manifests(&self, scope: &Scope, with_crd: bool) -> Vec<Value> {
        let description = &self.program.description;
        let mut objects = Vec::from_iter(with_crd.then(|| description.crd.manifest(&self.name)));
        objects.extend(rbac::for_plugin(&self.name, scope, &description.crd.kind, &description.reach()));
        if self.component.source.stored.is_some() {
            objects.extend(blob::config_maps(&self.component.bytes, &scope.namespace));
        }
        objects.push(self.plugin());
        manifests::for_gitops(objects)
    }

    /// Grants nothing for a CRD that the host would refuse the plugin.
    pub async fn grant(&self, cluster: &Cluster) -> Result<()> {
        let (description, ledger) = (&self.program.description, cluster.ledger(&self.name).await?);
        self.check_scope(&cluster.scope())?;
        if let Some(installed) = &ledger.crd {
            evolution::check_kind(&description.crd, installed)?;
        }
        if let Some(live) = cluster.get(&Kind::CRD, &Name::cluster(&description.crd.kind.resource())).await? {
            crd::check_claim(&live, &self.name)?;
        }
        grants::set(
            cluster,
            &self.name,
            &grants::wanted(cluster, &self.name, &description.crd.kind, &description.reach(), &ledger),
        )
        .await
    }

    pub async fn apply(&self, cluster: &Cluster) -> Result<Object> {
        if cluster.plugin(&self.name).await?.is_some_and(|existing| existing.deleting) {
            bail!("the Plugin {0} is being deleted. To finish that, run: operon uninstall {0}", self.name);
        }
        self.grant(cluster).await?;
        if self.component.source.stored.is_some() {
            store::write(&cluster.api, &cluster.namespace, self.component.bytes.clone())
                .await
                .context("can't store the component")?;
        }
        loop {
            // Source and config are replaced whole: an apply would merge them with what others have set.
            let (existing, mut body) = (cluster.plugin(&self.name).await?, self.plugin());
            let written = match &existing {
                None => cluster.api.create(&Kind::PLUGIN, &body).await,
                Some(existing) => {
                    let mut spec = existing.part("spec").as_object().cloned().unwrap_or_default();
                    spec.remove("config");
                    spec.extend(body["spec"].as_object().cloned().unwrap_or_default());
                    body = existing.value();
                    body["spec"] = spec.into();
                    cluster.api.replace(&Kind::PLUGIN, &body).await
                }
            };
            let written = match written {
                Err(error) if error.meaning() == Meaning::Stale => continue,
                written => written.with_context(|| format!("can't write the Plugin {}", self.name))?,
            };
            let outcome = existing
                .map_or("created", |old| if old.generation == written.generation { "unchanged" } else { "configured" });
            return print::line(format_args!("Plugin {} {outcome}", self.name)).map(|()| written);
        }
    }
}
