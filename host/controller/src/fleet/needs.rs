//! Meets what a plugin's `needs` asks for: other objects, and generated secrets.

use std::sync::Arc;

use operon_core::{
    generated::{self, Recipe, Values},
    names,
    needs::Needs,
    observed::Observed,
    plan::{self, Step},
    program::Program,
};
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::json;

use super::{
    Serving,
    pass::{Halt, Pass},
};

impl Pass<'_> {
    pub async fn meet_needs(&mut self, serving: &Arc<Serving>) -> Result<(), Halt> {
        let mut needs = Needs::default();
        if serving.program.description.has_needs() {
            needs = self.call(serving, "needs", Program::needs, Observed::default()).await?;
        }
        let (related, mut needed) = (&self.fleet.related, Observed::default());
        related.follow(&self.parent.name, needs.objects.iter().map(|(_, query)| query));
        for (key, query) in &needs.objects {
            let found = related.read(query).await;
            let found = found.map_err(|error| self.halt(&error, error.problem(&format!("read {query}"))))?;
            needed.relate(key, query, found, &serving.rules)?;
        }
        if !needs.secrets.is_empty() {
            needed.secrets = self.generate(serving, &needs.secrets).await?;
        }
        self.needed = needed;
        Ok(())
    }

    /// A value is used only once it is stored. The write is guarded, so after a lost reply the next one conflicts,
    /// and finds the value that the first stored.
    async fn generate(&mut self, serving: &Serving, recipes: &[Recipe]) -> Result<Values, Halt> {
        let (fleet, parent) = (self.fleet, self.parent.clone());
        let address = generated::address(&parent.name, &fleet.plugin);
        self.look_at(&address);
        let stored = self.seen_at(&address);
        let plugin = (&serving.program.description, &serving.rules);
        let settlement = match generated::settle(recipes, (&parent, stored.as_deref()), plugin, draw) {
            Ok(settlement) => settlement,
            // Before a value is called lost, the API server is asked: the cache may lag.
            Err(lost) => {
                let halt = self.look_again(&address).await;
                let version = |object: Option<Arc<operon_core::object::Object>>| Some(object?.resource_version.clone());
                let is_confirmed =
                    matches!(halt, Halt::LookAgain) && version(self.seen_at(&address)) == version(stored);
                return Err(if is_confirmed { lost.into() } else { halt });
            }
        };
        if let Some(child) = &settlement.secret {
            self.redactor.learn(&child.object);
            if child.keep.until_finalized {
                self.set_finalizer(true).await?;
            }
            let (live, receipts) = (self.live(), Default::default());
            let action = plan::decide(child, self.situation(&parent, &live, &receipts));
            self.take(&Step { child, action }).await?;
        }
        if let Some(mark) = settlement.mark {
            let (parent, patch) =
                (self.parent.clone(), json!({ "metadata": { "annotations": { names::GENERATED: mark } } }));
            let explain = |error: &crate::api::Error| error.problem("record the generated secrets");
            self.write_parent(fleet.api.amend(&fleet.parents.kind, &parent, patch), explain).await?;
        }
        Ok(settlement.values)
    }
}

fn draw(recipe: &Recipe) -> String {
    let block = || {
        let mut bytes = [0; 64];
        SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
        bytes
    };
    recipe.draw(std::iter::repeat_with(block).flatten())
}
