//! Whether the parents that have been moved prove a revision, or fail it.

use std::time::Duration;

use super::{Clocks, Input, Member, State, clocks::Clock};
use crate::{
    k8s::conditions::Health,
    problem::examples,
    revision::{
        id::RevisionId,
        placement::{Placement, Role, Rollout},
        policy::OnFailure,
    },
};

/// What one moved parent says about the target.
enum Evidence {
    Ready,
    /// It has yet to be Ready, or is no longer.
    Unproven,
    /// It is unready only since it was scaled.
    Scaling,
    Failed(String),
    /// It is no witness, or is one no longer. It takes up a place in flight for a while all the same.
    None {
        is_in_flight: bool,
    },
}

/// The evidence of all that have been moved.
#[derive(Default)]
pub struct Gate<'a> {
    pub ready: usize,
    pub unproven: usize,
    pub scaling: usize,
    pub failed: Vec<(&'a Member, String)>,
    pub in_flight: usize,
}

impl<'a> Gate<'a> {
    /// A witness that has ceased to be one is recorded as a bystander, so that another takes its place.
    pub fn inspect(placement: &mut Placement, target: &RevisionId, clocks: &mut Clocks, input: &Input<'a>) -> Self {
        let mut gate = Self::default();
        for member in input.members {
            if placement.entry(&member.tag).is_none_or(|(revision, _)| revision != target) {
                continue;
            }
            match evidence(member, member.was_good(placement), target, clocks.of(target, member, input.now), input) {
                Evidence::Ready => gate.ready += 1,
                Evidence::Unproven => (gate.unproven, gate.in_flight) = (gate.unproven + 1, gate.in_flight + 1),
                Evidence::Scaling => gate.scaling += 1,
                Evidence::Failed(why) => gate.failed.push((member, why)),
                Evidence::None { is_in_flight } => {
                    placement.assign(&member.tag, target, Role::Bystander);
                    gate.in_flight += usize::from(is_in_flight);
                }
            }
        }
        gate
    }

    /// Stops the rollout if too many have failed, or if it is still halted.
    pub fn judge(&mut self, placement: &mut Placement, rollout: &mut Rollout, input: &Input) -> Option<State> {
        let token = |rollout: &Rollout| format!("{}-{}-halt{}", rollout.target, rollout.attempt, rollout.round);
        if rollout.halted.is_some() && input.approved == Some(&token(rollout)) {
            for (excused, _) in self.failed.drain(..) {
                placement.assign(&excused.tag, &rollout.target, Role::Bystander);
            }
            (rollout.halted, rollout.round) = (None, rollout.round + 1);
        }
        let moved = placement.assigned.get(&rollout.target).into_iter().flatten();
        let witnesses = moved.filter(|(_, role)| **role != Role::Bystander).count();
        if rollout.halted.is_none() && self.failed.len() > input.policy.tolerance.at_most(witnesses) {
            let failure =
                examples(self.failed.iter().map(|(member, why)| format!("{} ({why})", member.name)), self.failed.len());
            match input.policy.on_failure {
                OnFailure::Rollback => return Some(State::Failed(failure)),
                OnFailure::Pause => rollout.halted = Some(failure),
            }
        }
        rollout.halted.clone().map(|failure| State::Halted { token: token(rollout), failure })
    }
}

/// `was_good` is whether it was Ready before its move, with the spec that it has now.
fn evidence(member: &Member, was_good: bool, target: &RevisionId, clock: &mut Clock, input: &Input) -> Evidence {
    let (policy, now, is_ready) = (input.policy, input.now, member.is_ready_on(target));
    let is_reported = member.reported.as_ref() == Some(target);
    let (is_idle, had_been_ready) = (is_reported && member.idle, clock.proven.is_some());
    clock.observe(is_ready.then_some(member.generations), now, policy.bake.0);

    // What its owner has edited, paused or stopped says nothing about the revision any more.
    if !was_good || member.dormant || (is_idle && had_been_ready) {
        let is_starting = clock.proven.is_none() && now - clock.moved < policy.bake.0;
        return Evidence::None { is_in_flight: is_starting && member.changes && !member.dormant };
    }
    let is_late = |since: Duration| now - since > policy.deadline.0;
    match clock.proven {
        _ if is_idle => Evidence::Failed("it runs nothing on this revision".into()),
        _ if is_ready => Evidence::Ready,
        _ if is_reported && member.health == Health::Failed => Evidence::Failed(member.why.clone()),
        // It was Ready on this revision until it was scaled. If that never ends, another takes its place.
        Some(generations) if generations != member.generations && clock.doubted.is_none() => {
            if is_late(clock.last_ready) { Evidence::None { is_in_flight: false } } else { Evidence::Scaling }
        }
        proven => {
            let since = if proven.is_some() { *clock.doubted.get_or_insert(now) } else { clock.moved };
            if is_late(since) {
                Evidence::Failed(format!("not Ready after {}. {}", policy.deadline, member.why))
            } else {
                Evidence::Unproven
            }
        }
    }
}
