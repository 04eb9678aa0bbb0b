//! The watches on the host's own objects.

use std::time::Duration;

use operon_client::{
    api::{Api, Filter},
    watch::Watch,
};
use operon_core::{k8s::kind::Kind, revision::ledger};
use tokio::sync::watch;

/// Has every supervisor take another look.
pub type Bell = watch::Sender<()>;

pub struct OwnWatches {
    pub plugins: Watch,
    pub ledgers: Watch,
    /// Rung when a Plugin or a ledger changes, and by anything else that a supervisor may be waiting for.
    pub changed: Bell,
}

impl OwnWatches {
    pub fn start(api: &Api, namespace: &str, timeout: Duration) -> Self {
        let changed = Bell::new(());
        let watch = |kind, filter| {
            let changed = changed.clone();
            Watch::start(api, kind, filter, timeout, move |_, _| changed.send_replace(()))
        };
        Self {
            plugins: watch(&Kind::PLUGIN, Filter::default()),
            ledgers: watch(&Kind::CONFIG_MAP, Filter::labelled(namespace, ledger::LABEL)),
            changed,
        }
    }

    pub fn both(&self) -> [&Watch; 2] {
        [&self.plugins, &self.ledgers]
    }
}
