//! A Plugin's ledger, read and written.

use std::sync::Arc;

use operon_client::{api::Api, cache::Ticket};
use operon_core::{
    k8s::{
        kind::{Kind, Name},
        object::Object,
    },
    problem::{Problem, Reason},
    revision::ledger::Ledger,
};

use crate::runtime::own_watches::OwnWatches;

pub struct LedgerStore {
    api: Api,
    watches: Arc<OwnWatches>,
    plugin: String,
    name: Name,
    pub ledger: Ledger,
    stored: Option<Arc<Object>>,
    /// The API server has shown that `stored` is current. A new leader's cache may be behind the old leader's writes.
    confirmed: bool,
}

impl LedgerStore {
    pub fn new(api: &Api, watches: &Arc<OwnWatches>, namespace: &str, plugin: &str) -> Self {
        let name = Ledger::name(namespace, plugin);
        Self {
            api: api.clone(),
            watches: watches.clone(),
            plugin: plugin.into(),
            name,
            ledger: Ledger::default(),
            stored: None,
            confirmed: false,
        }
    }

    /// Takes what the cache has.
    pub fn follow(&mut self) -> Result<(), Problem> {
        match self.watches.ledgers.get(&self.name) {
            Some(cached)
                if self.stored.as_ref().is_some_and(|stored| stored.resource_version == cached.resource_version) =>
            {
                Ok(())
            }
            Some(cached) => self.adopt(cached),
            None => {
                (self.ledger, self.stored) = Default::default();
                Ok(())
            }
        }
    }

    /// Makes sure that the leader acts on what is stored. A ledger that someone deleted is written again.
    pub async fn refresh(&mut self) -> Result<(), Problem> {
        let version = |object: Option<Arc<Object>>| object.map(|object| object.resource_version.clone());
        if self.confirmed && version(self.watches.ledgers.get(&self.name)) == version(self.stored.clone()) {
            return Ok(());
        }
        self.read().await?;
        if self.stored.is_none() && self.ledger != Ledger::default() {
            self.write(self.ledger.clone()).await?;
        }
        self.confirmed = true;
        Ok(())
    }

    /// Asks the API server. If the ledger has been deleted, what was known of it stays.
    pub async fn read(&mut self) -> Result<(), Problem> {
        let found = self.api.get(&Kind::CONFIG_MAP, &self.name).await;
        match found.map_err(|error| error.problem("read the ledger"))? {
            Some(found) => self.adopt(Arc::new(found))?,
            None => self.stored = None,
        }
        Ok(())
    }

    fn adopt(&mut self, stored: Arc<Object>) -> Result<(), Problem> {
        self.ledger = Ledger::read(&stored).map_err(|why| Problem::new(Reason::LedgerUnreadable, why))?;
        self.stored = Some(stored);
        Ok(())
    }

    /// A change takes effect only once it is stored.
    pub async fn update(&mut self, change: impl FnOnce(&mut Ledger)) -> Result<(), Problem> {
        let mut next = self.ledger.clone();
        next.change(change);
        if next == self.ledger { Ok(()) } else { self.write(next).await }
    }

    async fn write(&mut self, ledger: Ledger) -> Result<(), Problem> {
        let (api, ticket) = (&self.api, Ticket::now());
        let mut body = ledger.config_map(&self.name.namespace, &self.plugin);
        let written = match &self.stored {
            Some(stored) => {
                body["metadata"]["resourceVersion"] = stored.resource_version.as_str().into();
                api.replace(&Kind::CONFIG_MAP, &body).await
            }
            None => api.create(&Kind::CONFIG_MAP, &body).await,
        };
        // A write whose answer was lost may have landed.
        self.confirmed = written.is_ok();
        let written = Arc::new(written.map_err(|error| error.problem("write the ledger"))?);
        self.watches.ledgers.note(ticket, &written);
        (self.ledger, self.stored) = (ledger, Some(written));
        Ok(())
    }

    pub async fn delete(&mut self) -> Result<(), Problem> {
        if let Some(stored) = &self.stored {
            self.api.delete(&Kind::CONFIG_MAP, stored).await.map_err(|error| error.problem("delete the ledger"))?;
        }
        (self.ledger, self.stored) = Default::default();
        Ok(())
    }
}
