//! Children that wait for other children.

use crate::{
    contract::{Health, Verdict},
    output::Output,
    plan::{Action, Plan, Step},
    problem::{Problem, Reason},
};

/// Refuses an `after` that names no child, and any cycle.
pub(crate) fn check(output: &Output) -> Result<(), String> {
    let mut waiting: Vec<_> = output.children.iter().filter(|child| !child.after.is_empty()).collect();
    for child in &waiting {
        if let Some(unknown) = child.after.iter().find(|key| !output.has_key(key)) {
            return Err(format!("child `{}`: it comes after `{unknown}`, which isn't in the output", child.key));
        }
    }
    while !waiting.is_empty() {
        let keys: Vec<_> = waiting.iter().map(|child| child.key.as_str()).collect();
        waiting.retain(|child| child.after.iter().any(|key| keys.contains(&key.as_str())));
        if waiting.len() == keys.len() {
            return Err(format!("these children wait in a cycle, or on one: {}", keys.join(", ")));
        }
    }
    Ok(())
}

impl Plan<'_> {
    /// Whether [`Plan::order`] has a use for verdicts, which cost a call.
    pub fn hangs_on_verdicts(&self) -> bool {
        let is_next = |step: &Step| step.child.after.iter().all(|key| self.is_current(key));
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

#[cfg(test)]
mod tests {
    use crate::fixtures::{check_output, config_map};

    #[test]
    fn a_cycle_or_an_unknown_key_is_refused() {
        let check = |afters: [&[&str]; 3]| {
            let mut output = check_output("shop", &["a", "b", "c"].map(config_map)).unwrap();
            for (child, after) in output.children.iter_mut().zip(afters) {
                child.after = after.iter().map(|key| key.to_string()).collect();
            }
            super::check(&output)
        };
        assert_eq!(check([&["k1", "k2"], &["k2"], &[]]), Ok(()));
        assert!(check([&["k0"], &[], &[]]).unwrap_err().ends_with(": k0"));
        assert!(check([&[], &["k2"], &["k0", "k1"]]).unwrap_err().ends_with(": k1, k2"));
        assert!(check([&["k9"], &[], &[]]).unwrap_err().contains("`k9`, which isn't in the output"));
    }
}
