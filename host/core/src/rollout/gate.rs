//! Whether the parents that have been moved prove a revision, or fail it.

use std::time::Duration;

use super::{Clocks, Input, Member, OnFailure, Placement, Progress, Rollout};
use crate::{contract::Health, problem::examples};

#[derive(Default)]
pub(super) struct Gate<'a> {
    /// Witnesses that have yet to be Ready, or are no longer.
    pub unproven: usize,
    pub ready: usize,
    /// Witnesses that are unready only since they were scaled.
    pub scaling: usize,
    pub in_flight: usize,
    pub failed: Vec<(&'a Member, String)>,
}

impl Placement {
    /// Looks at the parents that have been moved.
    pub(super) fn inspect<'a>(&mut self, target: &str, clocks: &mut Clocks, input: &Input<'a>) -> Gate<'a> {
        let (policy, now, mut gate) = (input.policy, input.now, Gate::default());
        for member in input.members {
            let Some((_, spec)) = self.entry(&member.tag).filter(|(revision, _)| *revision == target) else { continue };
            let (clock, is_reported) = (clocks.of(target, member, now), member.reported == target);
            let fell_idle = is_reported && member.idle;
            let was_stopped = fell_idle && clock.proven.is_none();
            // What its owner has edited, paused or stopped says nothing about the revision any more.
            let is_witness = spec == member.spec && !member.dormant && (!fell_idle || was_stopped);
            if !is_witness && !spec.is_empty() {
                self.assign(member, target, false);
            }
            clock.observe(member.is_ready_on(target).then_some(member.generations), now, policy.bake.0);
            let is_late = |since: Duration| now - since > policy.deadline.0;
            match clock.proven {
                _ if is_witness && was_stopped => gate.failed.push((member, "it runs nothing on this revision".into())),
                _ if member.is_ready_on(target) => gate.ready += usize::from(is_witness),
                None if !is_witness => {
                    gate.in_flight +=
                        usize::from(member.changes && !member.dormant && now - clock.moved < policy.bake.0);
                }
                _ if !is_witness => {}
                _ if is_reported && member.health == Health::Failed => gate.failed.push((member, member.why.clone())),
                // It was Ready on this revision until it was scaled. If that never ends, another takes its place.
                Some(generations) if generations != member.generations && clock.doubted.is_none() => {
                    if is_late(clock.last_ready) {
                        self.assign(member, target, false);
                    } else {
                        gate.scaling += 1;
                    }
                }
                proven => {
                    if is_late(if proven.is_some() { *clock.doubted.get_or_insert(now) } else { clock.moved }) {
                        gate.failed.push((member, format!("not Ready after {}. {}", policy.deadline, member.why)));
                    } else {
                        gate.unproven += 1;
                        gate.in_flight += 1;
                    }
                }
            }
        }
        gate
    }

    /// Stops the rollout if too many have failed, or if it is still halted.
    pub(super) fn judge(&mut self, rollout: &mut Rollout, gate: &mut Gate, input: &Input) -> Option<Progress> {
        let token = |rollout: &Rollout| format!("{}-{}-halt{}", rollout.target, rollout.attempt, rollout.round);
        if rollout.halted.is_some() && input.approved == Some(&token(rollout)) {
            std::mem::take(&mut gate.failed)
                .into_iter()
                .for_each(|(member, _)| self.assign(member, &rollout.target, false));
            (rollout.halted, rollout.round) = (None, rollout.round + 1);
        }
        let witnesses =
            self.assigned.get(&rollout.target).into_iter().flatten().filter(|(_, spec)| !spec.is_empty()).count();
        if rollout.halted.is_none() && gate.failed.len() > input.policy.tolerance.at_most(witnesses) {
            let failure =
                examples(gate.failed.iter().map(|(member, why)| format!("{} ({why})", member.name)), gate.failed.len());
            match input.policy.on_failure {
                OnFailure::Rollback => return Some(Progress::Failed(failure)),
                OnFailure::Pause => rollout.halted = Some(failure),
            }
        }
        rollout.halted.clone().map(|failure| Progress::Halted { token: token(rollout), failure })
    }
}
