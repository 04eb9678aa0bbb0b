//! Refused changes that mustn't hold up the others.

use super::{
    Effects, Reconcile, Stop,
    plan::{Action, Plan, PlannedChild, Write},
    refusals::failure,
    stateful,
};
use crate::{
    k8s::{data::holds_data, kind::Kind, object::Live, request::DryRun, traffic},
    problem::Problem,
    revision::id::RevisionId,
};

impl<E: Effects> Reconcile<'_, E> {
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
            let refusal = match self.try_out(child, write, Some(before)).await {
                Err(stop) => failure(stop)?,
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
            } else if let Some(body) = stateful::within_live_bounds(&write.body, before).filter(|_| is_returning)
                && self.effects.dry_run(DryRun::Apply { kind: &live.kind, body: &body }).await.is_ok()
            {
                first.get_or_insert(refusal);
                if let Action::Update(write, _) = &mut step.action {
                    *write = Write::partial(body);
                }
                continue;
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
        self.dropped.retain(|_| stuck_pods.is_empty());
        Ok(first)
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
