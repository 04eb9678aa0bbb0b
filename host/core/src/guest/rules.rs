//! How far a plugin may reach.

use crate::{
    guest::{grants::Grants, limits::Limits},
    k8s::facts::ClusterFacts,
};

/// Where a plugin's children may go.
#[derive(Debug, Clone, PartialEq)]
pub struct Rules {
    pub plugin: String,
    pub host_namespace: String,
    pub grants: Grants,
    pub max_children: usize,
    pub cluster: ClusterFacts,
    /// The output is only printed, so it may have any kind, metadata, status and rights, and keeps its `stringData`.
    pub is_printing: bool,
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
            is_printing: false,
        }
    }
}
