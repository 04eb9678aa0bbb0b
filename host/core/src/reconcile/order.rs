//! Children that wait for other children.

use crate::{
    k8s::conditions::{Health, Verdict},
    problem::{Problem, Reason},
    reconcile::plan::{Action, Plan, PlannedChild},
};

impl Plan<'_> {
    /// Whether [`Plan::order`] has a use for verdicts, which cost a call.
    pub fn hangs_on_verdicts(&self) -> bool {
        let is_next = |step: &PlannedChild| step.child.after.iter().all(|key| self.is_current(key));
        self.steps.iter().any(|step| !step.child.after.is_empty() && step.change().is_some() && is_next(step))
    }

    /// Holds back each change whose child comes after one that isn't both up to date and ready. A repair never waits.
    pub fn order(&mut self, verdicts: &[(String, Verdict)]) {
        let obstacle = |key: &String| match verdicts.iter().find(|(judged, _)| judged == key) {
            _ if !self.is_current(key) => Some(format!("`{key}`, which isn't up to date")),
            None => Some(format!("`{key}`, which isn't known to be ready")),
            Some((_, verdict)) => (verdict.health != Health::Ready).then(|| format!("`{key}`: {}", verdict.message)),
        };
        let obstacles: Vec<_> = self
            .steps
            .iter()
            .map(|step| step.change().and_then(|_| step.child.after.iter().find_map(obstacle)))
            .collect();
        for (step, obstacle) in self.steps.iter_mut().zip(obstacles) {
            if let Some(obstacle) = obstacle {
                let message = format!("`{}` waits for {obstacle}", step.child.key);
                step.action = Action::Blocked(Problem::new(Reason::ChildPending, message));
            }
        }
    }

    fn is_current(&self, key: &str) -> bool {
        self.steps.iter().any(|step| {
            step.child.key == key
                && match &step.action {
                    Action::Unchanged => true,
                    Action::Update(write, _) => write.is_repair,
                    _ => false,
                }
        })
    }
}
