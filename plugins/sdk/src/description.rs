//! What `describe` returns.

use std::borrow::Cow;

use crate::{Api, Plugin, bindings::operon::plugin::types as wit, schema};

/// A kind of child.
#[derive(Debug, Clone, PartialEq)]
pub struct Kind {
    api_version: Cow<'static, str>,
    name: Cow<'static, str>,
    plural: Cow<'static, str>,
    namespaced: bool,
    restart_paths: Vec<String>,
}

impl Kind {
    pub const CONFIG_MAP: Self = Self::known("v1", "ConfigMap", "configmaps");
    pub const CRON_JOB: Self = Self::known("batch/v1", "CronJob", "cronjobs");
    pub const DAEMON_SET: Self = Self::known("apps/v1", "DaemonSet", "daemonsets");
    pub const DEPLOYMENT: Self = Self::known("apps/v1", "Deployment", "deployments");
    pub const INGRESS: Self = Self::known("networking.k8s.io/v1", "Ingress", "ingresses");
    pub const JOB: Self = Self::known("batch/v1", "Job", "jobs");
    pub const SECRET: Self = Self::known("v1", "Secret", "secrets");
    pub const SERVICE: Self = Self::known("v1", "Service", "services");
    pub const STATEFUL_SET: Self = Self::known("apps/v1", "StatefulSet", "statefulsets");

    const fn known(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self {
            api_version: Cow::Borrowed(api_version),
            name: Cow::Borrowed(name),
            plural: Cow::Borrowed(plural),
            namespaced: true,
            restart_paths: Vec::new(),
        }
    }

    /// A namespaced kind, such as `Kind::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")`.
    pub fn new(api_version: &str, name: &str, plural: &str) -> Self {
        Self {
            api_version: api_version.to_owned().into(),
            name: name.to_owned().into(),
            plural: plural.to_owned().into(),
            namespaced: true,
            restart_paths: Vec::new(),
        }
    }

    pub fn cluster_scoped(mut self) -> Self {
        self.namespaced = false;
        self
    }

    /// Says that a change under this JSON pointer restarts pods. The workloads of `apps/v1` need no such call.
    pub fn restarts_on(mut self, pointer: &str) -> Self {
        self.restart_paths.push(pointer.into());
        self
    }

    fn into_wit(mut self) -> wit::ChildKind {
        if [Self::DEPLOYMENT, Self::STATEFUL_SET, Self::DAEMON_SET].contains(&self) {
            self.restart_paths.push("/spec/template".into());
        }
        wit::ChildKind {
            kind: wit::Kind {
                api_version: self.api_version.into(),
                name: self.name.into(),
                plural: self.plural.into(),
                namespaced: self.namespaced,
            },
            restart_paths: self.restart_paths,
            options: None,
        }
    }
}

/// What a plugin serves and writes. Its RBAC is generated from this.
#[derive(Debug, Clone)]
pub struct Description {
    name: String,
    version: String,
    api: Api,
    writes: Vec<Kind>,
}

impl Description {
    pub fn new(name: &str, version: &str, api: Api) -> Self {
        Self { name: name.into(), version: version.into(), api, writes: Vec::new() }
    }

    /// Declares a kind of child. The host refuses children of any other kind.
    pub fn writes(mut self, kind: Kind) -> Self {
        self.writes.push(kind);
        self
    }

    pub(crate) fn into_wit<P: Plugin>(self) -> wit::Description {
        wit::Description {
            name: self.name,
            version: self.version,
            crd: self.api.crd(schema::of::<P::Spec>(), schema::of::<P::Status>()).to_string(),
            writes: self.writes.into_iter().map(Kind::into_wit).collect(),
            reads: Vec::new(),
            config_schema: Some(schema::of::<P::Config>().to_string()),
            options: None,
        }
    }
}
