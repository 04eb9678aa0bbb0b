//! The identities that the host acts under.

use std::sync::Arc;

use operon_client::api::Api;

use super::metrics::Metrics;

#[derive(Clone)]
pub struct Accounts {
    /// The host's own. It writes only while this process leads.
    pub own: Api,
    /// The host's.
    pub namespace: String,
    /// The only namespaces that plugins work in. Empty for all.
    pub watched: Vec<String>,
    pub metrics: Arc<Metrics>,
}

impl Accounts {
    /// A plugin's ServiceAccount.
    pub fn of_plugin(&self, plugin: &str) -> Api {
        self.own
            .as_plugin(plugin, &self.namespace)
            .confined_to(&self.watched)
            .observed_by(self.metrics.request_counter(plugin))
    }
}
