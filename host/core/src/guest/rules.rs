//! How far a plugin may reach.

use crate::{
    guest::{grants::Grants, limits::Limits},
    k8s::facts::ClusterFacts,
    problem::{Problem, Reason},
    units::Size,
};

/// Where a plugin's children may go.
#[derive(Debug, Clone, PartialEq)]
pub struct Rules {
    pub plugin: String,
    pub host_namespace: String,
    pub grants: Grants,
    pub max_children: usize,
    /// In bytes, of all the objects that one call is given.
    pub max_input: usize,
    pub cluster: ClusterFacts,
    /// The output is only printed, so it may have any kind, metadata, status and rights, and keeps its `stringData`.
    pub is_printing: bool,
    /// A render that an earlier output would spare is made all the same, and must agree with it.
    pub doubts_claims: bool,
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
            max_input: Limits::default().input(),
            cluster: ClusterFacts::default(),
            is_printing: false,
            doubts_claims: false,
        }
    }

    pub fn too_much_input(&self, what: &str) -> Problem {
        let message = format!("{what} is more than {}, a quarter of limits.memory", Size(self.max_input));
        Problem::new(Reason::PluginTrapped, message)
    }
}
