//! Reaching a cluster as kubectl does, and what several commands do there.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use kube::config::{KubeConfigOptions, Kubeconfig};
use operon_controller::api::{self, Api, Selection};
use operon_core::{
    crd,
    json::text,
    kind::{Kind, Name},
    ledger::Ledger,
    names,
    object::Object,
    rbac::Scope,
};
use serde_json::Value;

use crate::served::Served;

/// Not the host's name, so that the two never take each other's fields for their own.
const MANAGER: &str = "operon-cli";
const POLL: Duration = Duration::from_millis(200);

/// The kinds that the CLI applies.
static KINDS: [Kind; 14] = [
    Kind::ADMISSION_POLICY,
    Kind::ADMISSION_POLICY_BINDING,
    Kind::DISRUPTION_BUDGET,
    Kind::SERVICE,
    Kind::NAMESPACE,
    Kind::CRD,
    Kind::SERVICE_ACCOUNT,
    Kind::ROLE,
    Kind::ROLE_BINDING,
    Kind::CLUSTER_ROLE,
    Kind::CLUSTER_ROLE_BINDING,
    Kind::CONFIG_MAP,
    Kind::DEPLOYMENT,
    Kind::PLUGIN,
];

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The kubeconfig, in place of $KUBECONFIG, ~/.kube/config or the pod's ServiceAccount
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, in place of its current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The host's namespace
    #[arg(long, value_name = "NAME", default_value = names::DEFAULT_NAMESPACE, value_parser = namespace)]
    pub namespace: String,
}

pub fn namespace(name: &str) -> Result<String, &'static str> {
    if names::is_dns_label(name) {
        Ok(name.into())
    } else {
        Err("a namespace is at most 63 lower-case letters, digits or inner dashes")
    }
}

impl ClusterArgs {
    pub async fn config(&self) -> Result<kube::Config> {
        let file = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        // A kubeconfig that was asked for and is wrong must not lead to some other cluster.
        let is_named = self.kubeconfig.is_some()
            || self.context.is_some()
            || std::env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty());
        match file {
            Ok(file) => {
                let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
                kube::Config::from_custom_kubeconfig(file, &options).await.map_err(|error| anyhow!("can't use the kubeconfig: {error}"))
            }
            Err(error) => (!is_named).then(kube::Config::incluster).and_then(Result::ok).ok_or_else(|| {
                anyhow!("no cluster: {error}. Name a kubeconfig with --kubeconfig or KUBECONFIG, or start a local cluster with `operon dev`")
            }),
        }
    }

    pub async fn connect(&self) -> Result<Cluster> {
        Cluster::new(self.config().await?, &self.namespace)
    }

    /// Fails unless Operon is set up there.
    pub async fn open(&self) -> Result<Cluster> {
        let mut cluster = self.connect().await?;
        cluster.enter().await.map(|()| cluster)
    }
}

#[derive(clap::Args)]
pub struct WatchedArgs {
    /// Work only in this namespace, which takes no cluster-wide rights on its objects. May be repeated
    #[arg(long = "watch-namespace", value_name = "NAME", value_parser = namespace, value_delimiter = ',')]
    watched: Vec<String>,
}

impl WatchedArgs {
    pub fn scope(&self, namespace: &str) -> Scope {
        let watched = BTreeSet::from_iter(self.watched.iter().cloned());
        Scope { namespace: namespace.into(), watched: watched.into_iter().collect() }
    }
}

/// The cluster, and the namespace of a user's own objects in it.
#[derive(clap::Args)]
pub struct ObjectArgs {
    /// The objects' namespace, in place of the context's
    #[arg(short = 'n', long, value_name = "NAME", value_parser = namespace)]
    object_namespace: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl ObjectArgs {
    pub async fn connect(&self) -> Result<(Cluster, String)> {
        let config = self.cluster.config().await?;
        let (usual, named) = (config.default_namespace.clone(), &self.cluster.namespace);
        let mut cluster = Cluster::new(config, named)?;
        // A Plugin's ledger outlasts the host's removal, and is all that ejecting needs.
        let is_there = async |cluster: &mut Cluster| match cluster.enter().await {
            Err(error) if Served::all(cluster).await.unwrap_or_default().is_empty() => Err(error),
            _ => Ok(()),
        };
        let Err(error) = is_there(&mut cluster).await else {
            return Ok((cluster, self.object_namespace.clone().unwrap_or(usual)));
        };
        // To kubectl, and so to many hands, --namespace is the same as -n.
        cluster.namespace = names::DEFAULT_NAMESPACE.into();
        if self.object_namespace.is_none() && is_there(&mut cluster).await.is_ok() {
            Ok((cluster, named.clone()))
        } else {
            Err(error)
        }
    }
}

/// Reads `KIND/NAME` or `KIND/NAMESPACE/NAME`.
pub fn kind_and_name<'a>(argument: &'a str, namespace: &str) -> Result<(&'a str, Name)> {
    match argument.split('/').collect::<Vec<_>>()[..] {
        ref parts if parts.contains(&"") => {}
        [kind, name] => return Ok((kind, Name::new(namespace, name))),
        [kind, namespace, name] => return Ok((kind, Name::new(namespace, name))),
        _ => {}
    }
    bail!("`{argument}` must be KIND/NAME, such as dotnetapp/greeter")
}

/// A cluster, under the user's own identity.
pub struct Cluster {
    pub api: Api,
    /// The host's.
    pub namespace: String,
    /// The namespaces that the host is confined to, if it is.
    pub watched: Vec<String>,
}

impl Cluster {
    pub fn new(config: kube::Config, namespace: &str) -> Result<Self> {
        let api =
            Api::connect(config, "cli", Duration::from_secs(60)).context("can't make a client for the cluster")?;
        Ok(Self { api: api.with_manager(MANAGER), namespace: namespace.into(), watched: Vec::new() })
    }

    pub async fn get(&self, kind: &Kind, name: &Name) -> Result<Option<Object>> {
        self.api.get(kind, name).await.with_context(|| format!("can't read {} {name}", kind.name))
    }

    /// A kind that the cluster doesn't serve has no objects.
    pub async fn list(&self, kind: &Kind, selection: &Selection) -> Result<Vec<Object>> {
        match self.api.list(kind, selection).await {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            listed => listed.with_context(|| format!("can't list {}", kind.resource())),
        }
    }

    pub async fn plugin(&self, name: &str) -> Result<Option<Object>> {
        self.get(&Kind::PLUGIN, &Name::cluster(name)).await
    }

    /// An empty one if the host has recorded nothing yet.
    pub async fn ledger(&self, plugin: &str) -> Result<Ledger> {
        let stored = self.get(&Kind::CONFIG_MAP, &Ledger::name(&self.namespace, plugin)).await?;
        stored.map_or_else(|| Ok(Ledger::default()), |stored| Ledger::read(&stored).map_err(anyhow::Error::msg))
    }

    pub fn scope(&self) -> Scope {
        Scope { namespace: self.namespace.clone(), watched: self.watched.clone() }
    }

    /// Learns where the host works. Fails unless Operon is set up.
    pub async fn enter(&mut self) -> Result<()> {
        let crd = self.get(&Kind::CRD, &Name::cluster(&Kind::PLUGIN.resource())).await?;
        let account = self.get(&Kind::SERVICE_ACCOUNT, &Name::new(&self.namespace, names::HOST)).await?;
        let Some((_, account)) = crd.zip(account) else {
            bail!(
                "Operon isn't set up in the namespace {}. Run `operon setup`, or name its namespace with --namespace",
                self.namespace
            );
        };
        self.watched = Scope::of(&account).watched;
        self.api = self.api.clone().confined_to(&self.watched);
        Ok(())
    }

    /// Applies an object, and says whether it was `created`, `configured` or `unchanged`.
    pub async fn apply(&self, object: &Value) -> Result<&'static str> {
        let (kind, name) = (kind_of(object)?, api::name_of(object));
        let before = self.get(kind, &name).await?;
        let after = self.api.apply(kind, object).await.with_context(|| format!("can't apply {} {name}", kind.name))?;
        if *kind == Kind::CRD {
            let established = async || Ok(self.get(kind, &name).await?.filter(crd::is_established));
            poll(Duration::from_secs(30), established)
                .await?
                .with_context(|| format!("the API server doesn't serve {name}"))?;
        }
        Ok(match before {
            None => "created",
            Some(before) if before.resource_version == after.resource_version => "unchanged",
            Some(_) => "configured",
        })
    }
}

pub fn kind_of(object: &Value) -> Result<&'static Kind> {
    KINDS
        .iter()
        .find(|kind| object["kind"] == *kind.name)
        .with_context(|| format!("can't apply a {}", text(&object["kind"])))
}

/// Asks until there is an answer. `None` if there is none in time.
pub async fn poll<T>(timeout: Duration, mut ask: impl AsyncFnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let started = Instant::now();
    loop {
        let answer = ask().await?;
        if answer.is_some() || started.elapsed() > timeout {
            return Ok(answer);
        }
        tokio::time::sleep(POLL).await;
    }
}
