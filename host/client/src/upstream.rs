//! A cluster as what lies under a simulation.

use std::{collections::HashMap, sync::Arc};

use operon_core::{
    guest::needs::{Match, Query},
    k8s::{
        kind::{Address, Name},
        object::{Live, Object},
        request::DryRun,
    },
    simulation::Upstream,
};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::api::{self, Api, Filter};

/// The objects that a plugin's request selects.
pub async fn find(api: &Api, query: &Query) -> api::Result<Vec<Live>> {
    let objects = match &query.matching {
        Match::Name(name) => Vec::from_iter(api.get(&query.kind, &Name::new(&query.namespace, name)).await?),
        Match::Labels(labels) => api.list(&query.kind, &Filter::labelled(&query.namespace, labels.as_str())).await?,
    };
    Ok(objects.into_iter().map(|object| Live { kind: query.kind.clone(), object: object.into() }).collect())
}

/// Answers only what a plugin's `needs` asks for, and each question once. Its calls block, so they must be made off
/// the async threads.
pub struct Reads {
    api: Api,
    runtime: Handle,
    answers: Mutex<HashMap<Query, Vec<Live>>>,
}

impl Reads {
    pub fn new(api: Api) -> Self {
        Self { api, runtime: Handle::current(), answers: Mutex::default() }
    }

    /// Spares the requests for these objects by their names.
    pub fn knowing(self, known: impl IntoIterator<Item = Live>) -> Self {
        self.answers.lock().extend(known.into_iter().map(|live| (Query::named(&live.address()), vec![live])));
        self
    }
}

impl Upstream for Reads {
    fn find(&self, query: &Query) -> api::Result<Vec<Live>> {
        if let Some(known) = self.answers.lock().get(query) {
            return Ok(known.clone());
        }
        let found = self.runtime.block_on(find(&self.api, query))?;
        self.answers.lock().insert(query.clone(), found.clone());
        Ok(found)
    }
}

/// Also looks for whatever has a new child's name, and has the API server check each write.
pub struct DryRuns<'a>(pub &'a Reads);

impl Upstream for DryRuns<'_> {
    fn find(&self, query: &Query) -> api::Result<Vec<Live>> {
        self.0.find(query)
    }

    fn read(&self, address: &Address) -> api::Result<Option<Arc<Object>>> {
        Ok(self.0.runtime.block_on(self.0.api.get(&address.kind, &address.name))?.map(Arc::new))
    }

    fn dry_run(&self, request: DryRun) -> api::Result<Option<Object>> {
        self.0.runtime.block_on(self.0.api.dry_run(request)).map(Some)
    }
}
