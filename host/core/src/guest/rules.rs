//! How far a plugin may reach.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{guest::limits::Limits, k8s::facts::ClusterFacts};

/// What the plugin may do beyond its parents' own namespaces.
#[derive(Debug, Clone, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Grants {
    /// Namespaces that a cluster-scoped parent may put children in without owning them.
    pub namespaces: Vec<String>,
    /// Namespaces whose objects the plugin may read for any parent, of the kinds that it declares.
    pub read_namespaces: Vec<String>,
    /// Whether it may read the cluster-scoped kinds that it declares.
    pub read_cluster_scoped: bool,
}

/// Where a plugin's children may go.
#[derive(Debug, Clone, PartialEq)]
pub struct Rules {
    pub plugin: String,
    pub host_namespace: String,
    pub grants: Grants,
    pub max_children: usize,
    pub cluster: ClusterFacts,
}

impl Rules {
    /// Those of a Plugin that sets nothing.
    pub fn new(plugin: &str, host_namespace: &str) -> Self {
        let (grants, max_children) = (Grants::default(), Limits::default().children as usize);
        Self {
            plugin: plugin.into(),
            host_namespace: host_namespace.into(),
            grants,
            max_children,
            cluster: ClusterFacts::default(),
        }
    }
}
