//! Meets what a plugin's `needs` asks for: other objects, and generated secrets.

use std::sync::Arc;

use serde_json::json;

use super::{
    Effects, LoadedRevision, Reconcile, Stop,
    effects::Export,
    plan::{self, PlannedChild},
};
use crate::{
    guest::{
        needs::Needs,
        observed::Observed,
        output::Output,
        program::{Program, refused},
        secrets::{self, Recipe, Values},
    },
    k8s::{names, object::Object},
};

/// How often one call may ask for more.
const ASKS: usize = 8;

impl<E: Effects> Reconcile<'_, E> {
    /// Makes a call once its needs are met: those that `needs` states, and those that the call's output asks for.
    pub(super) async fn call_with_needs<T: Send + 'static>(
        &mut self,
        revision: &Arc<LoadedRevision>,
        (name, export): (&'static str, Export<T>),
        output_of: fn(&mut T) -> &mut Output,
    ) -> Result<T, Stop> {
        let mut needs = Needs::default();
        if revision.program.description.has_needs() {
            needs = self.call(revision, "needs", Program::needs, Observed::default()).await?;
            self.stated = needs.clone();
        }
        for _ in 0..ASKS {
            self.meet(revision, &needs).await?;
            let mut answer = self.call(revision, name, export, self.observed()).await;
            let more = answer.as_mut().map(|answer| std::mem::take(&mut output_of(answer).needs)).unwrap_or_default();
            if more.is_empty() {
                if needs.objects.is_empty() {
                    self.effects.follow(&[]);
                }
                return Ok(answer?);
            }
            needs.add(more).map_err(|why| refused(name, &why))?;
        }
        Err(refused(name, &format!("it still asks for more after {ASKS} answers")).into())
    }

    async fn meet(&mut self, revision: &Arc<LoadedRevision>, needs: &Needs) -> Result<(), Stop> {
        let mut needed = Observed::default();
        self.check_reads(revision, needs).await?;
        for (_, query) in &needs.objects {
            revision.rules.cluster.require(&query.kind, || format!("read {query}"))?;
        }
        // The output may yet ask for what it did the last time, and those watches are to go on.
        if !needs.objects.is_empty() {
            self.effects.follow(&needs.objects);
        }
        for (key, query) in &needs.objects {
            let found = self.effects.find(query, needed.room(&revision.rules)).await;
            let found = found.map_err(|error| self.stop(&error, error.problem(&format!("read {query}"))))?;
            needed.relate(key, query, found, &revision.rules)?;
        }
        if !needs.secrets.is_empty() {
            needed.secrets = self.generate(revision, &needs.secrets).await?;
        }
        self.needed = Some(needed);
        Ok(())
    }

    /// A value is used only once it is stored. The write is guarded, so after a lost reply the next one conflicts,
    /// and finds the value that the first stored.
    async fn generate(&mut self, revision: &LoadedRevision, recipes: &[Recipe]) -> Result<Values, Stop> {
        let parent = self.parent.clone();
        let address = secrets::address(&parent.name, &revision.rules.plugin);
        self.look_at(&address);
        let (stored, plugin) = (self.seen_at(&address), (&revision.program.description, &revision.rules));
        let settlement =
            secrets::settle(recipes, (&parent, stored.as_deref()), plugin, |recipe| self.effects.draw(recipe));
        let settlement = match settlement {
            Ok(settlement) => settlement,
            // Before a value is called lost, the API server is asked: the cache may lag.
            Err(lost) => {
                let version = |object: Option<Arc<Object>>| Some(object?.resource_version.clone());
                let is_confirmed = version(self.read_child(&address).await?) == version(stored);
                return Err(if is_confirmed { lost.into() } else { Stop::LookAgain });
            }
        };
        if let Some(child) = &settlement.secret {
            self.redactor.learn(&child.object);
            if child.keep.until_finalized {
                self.set_finalizer(true).await?;
            }
            let (live, receipts) = (self.live(), Default::default());
            let action = plan::decide(child, self.situation(&parent, &live, &receipts));
            self.take(&PlannedChild { child, action }).await?.map_or(Ok(()), Err)?;
        }
        if let Some(mark) = settlement.mark {
            let patch = json!({ "metadata": { "annotations": { names::GENERATED: mark } } });
            self.patch_parent(&patch, "record the generated secrets").await?;
        }
        Ok(settlement.values)
    }
}
