//! Turns each write that the API server refuses into the right next step.

use super::{
    Effects, End, Reconcile, Stop,
    plan::{Action, Plan, PlannedChild, Write},
};
use crate::{
    guest::output::Child,
    k8s::{
        data::holds_data,
        fields,
        kind::Kind,
        object::{Live, Object},
        rejection::{ApiError, Meaning},
        request::{DryRun, without_preconditions},
        traffic,
    },
    problem::{Problem, Reason},
    revision::id::RevisionId,
};

impl<E: Effects> Reconcile<'_, E> {
    pub(super) fn may_recreate(&self, child: &Child) -> bool {
        child.recreate && !self.crossing.protects(&child.address)
    }

    /// Takes out of the plan the refused changes that mustn't hold up the others: each one on the way back to a
    /// revision, and at any time those to a child that is being kept. A child that holds data is then kept as it is.
    /// Any other is a failure, of which the first is returned.
    pub(super) async fn set_aside_refused(
        &mut self,
        revision: &RevisionId,
        plan: &mut Plan<'_>,
    ) -> Result<Option<Problem>, Stop> {
        let (is_returning, mut first, mut stuck_pods) =
            (self.crossing.returning_to(revision).is_some(), None, Vec::new());
        for step in &mut plan.steps {
            let (child, address) = (step.child, step.child.address.to_string());
            let is_tried = |_: &_| is_returning || self.crossing.keeps(&child.address);
            let Some((write, Some(before))) = step.change().filter(is_tried) else { continue };
            let live = Live { kind: child.address.kind.clone(), object: before.clone().into() };
            let refusal = match self.effects.dry_run(DryRun::Apply { kind: &live.kind, body: &write.body }).await {
                Err(error) if error.meaning() == Meaning::Immutable && self.may_recreate(child) => continue,
                Err(error) => failure(self.refused(child, write, Some(before), error).await)?,
                Ok(()) => {
                    self.crossing.guarded.extend(self.crossing.kept.remove_entry(&address).map(|(address, _)| address));
                    continue;
                }
            };
            if holds_data(&live, self.settings.manager)
                && !refusal.reason.is_transient()
                && traffic::pods_of(&child.object).is_none()
            {
                self.crossing.guarded.remove(&address);
                self.crossing.kept.insert(address, format!("revision {revision} can't change it. {refusal}"));
            } else {
                stuck_pods.extend(traffic::pods_of(&before.value()).cloned());
                first.get_or_insert(refusal);
            }
            step.action = Action::Unchanged;
        }
        // Pods that can't be put back still need their Service, and whatever else the other revision gave them.
        for step in plan.steps.iter_mut().filter(|step| stuck_pods.iter().any(|pods| turns_away_from(step, pods))) {
            step.action = Action::Unchanged;
        }
        plan.prune.retain(|_| stuck_pods.is_empty());
        Ok(first)
    }

    pub(super) async fn refused(
        &mut self,
        child: &Child,
        write: &Write,
        before: Option<&Object>,
        error: ApiError,
    ) -> Stop {
        let address = &child.address;
        let problem = match (error.meaning(), before) {
            (Meaning::Stale, _) => return self.look_again(address).await,
            // The next plan does without `blockOwnerDeletion`.
            (Meaning::OwnerKindUnknown, _) => return Stop::LookAgain,
            (Meaning::Immutable, Some(before)) if self.may_recreate(child) => {
                return self.recreate(child, write, before).await;
            }
            (Meaning::Immutable, _) if child.recreate => Problem::new(
                Reason::ImmutableField,
                format!(
                    "{address} holds data and can't be changed in place, and nobody approved recreating it: {error}"
                ),
            ),
            (Meaning::Immutable, _) => Problem::new(
                Reason::ImmutableField,
                format!("{address} can't be changed in place, and the plugin doesn't allow recreating it: {error}"),
            ),
            (Meaning::Invalid, _) => Problem::new(
                Reason::ChildRejected,
                format!("{address} was rejected: {error}{}", self.rivals(before, &error)),
            ),
            _ => error.problem(&format!("write {address}")),
        };
        self.stop(&error, problem)
    }

    /// An apply is merged with what others have set, so the fault may be theirs.
    fn rivals(&self, before: Option<&Object>, error: &ApiError) -> String {
        let (Some(before), ApiError::Rejected(rejection)) = (before, error) else { return String::new() };
        let named = rejection.details.causes.iter().find_map(|cause| {
            let field = cause.field.split('[').next()?;
            let managers = Vec::from_iter(fields::others_under(before, self.settings.manager, field));
            (!managers.is_empty()).then(|| format!(". {field} was also changed by {}", managers.join(", ")))
        });
        named.unwrap_or_default()
    }

    /// Deletes the child only once a dry run shows that its replacement would be accepted.
    async fn recreate(&mut self, child: &Child, write: &Write, before: &Object) -> Stop {
        let (address, replacement) = (&child.address, without_preconditions(&write.body));
        match self.effects.dry_run(DryRun::Create { kind: &address.kind, body: &replacement }).await {
            // The name is checked last, so "already exists" means that all else passed.
            Err(ApiError::Rejected(rejection)) if rejection.reason == "AlreadyExists" => {}
            Ok(()) => {}
            Err(error) => {
                let message = format!("{address} needs recreating, but its replacement is refused: {error}");
                return self.stop(&error, Problem::new(Reason::ImmutableField, message));
            }
        }
        let old = Live { kind: address.kind.clone(), object: before.clone().into() };
        match self.delete(&old, "Recreating", "a field that can't change has to").await {
            Ok(()) => self.look_again(address).await,
            Err(stop) => stop,
        }
    }
}

/// Whether the step has a Service stop selecting these pods.
fn turns_away_from(step: &PlannedChild, pods: &serde_json::Value) -> bool {
    let Some((_, Some(before))) = step.change().filter(|_| step.child.address.kind.is(&Kind::SERVICE)) else {
        return false;
    };
    traffic::selects(&before.part("spec")["selector"], pods)
        && !traffic::selects(&step.child.object["spec"]["selector"], pods)
}

/// One child's failure is an obstacle, and the others go on. Any other stop ends the attempt.
pub(super) fn failure(stop: Stop) -> Result<Problem, Stop> {
    match stop {
        Stop::With(End::Failed(problem)) => Ok(problem),
        other => Err(other),
    }
}
