//! Takes a rollout through its stages. Each group of parents goes through all the steps before the next begins:
//!
//! `NextGroup` → (`Wave` | `Approval`)… → `Remainder` → `NextGroup` → …

use std::ops::ControlFlow::{self, Break, Continue};

use super::{Clocks, Input, Member, State, Wave, gate::Gate};
use crate::{
    digest::Digest,
    k8s::conditions::Health,
    revision::{
        placement::{Placement, Role, Rollout},
        policy::{Amount, RolloutStep},
    },
};

#[derive(Debug, Clone, Copy)]
enum Stage {
    /// Begins the first group that has parents left, or finishes if none has.
    NextGroup,
    /// An `approve` among the steps.
    Approval { group: usize },
    /// Moves witnesses until the group has this many on the target, and bakes them.
    Wave { group: usize, amount: Amount },
    /// Moves all that are left of the group, witnesses or not.
    Remainder { group: usize },
}

/// A stage either hands over to the next at once, or says where the rollout stands until the next step.
type Flow = ControlFlow<State>;

struct Forward<'a> {
    placement: &'a mut Placement,
    rollout: &'a mut Rollout,
    clocks: &'a mut Clocks,
    input: &'a Input<'a>,
    steps: Vec<RolloutStep>,
    gate: Gate<'a>,
}

pub fn step(placement: &mut Placement, rollout: &mut Rollout, clocks: &mut Clocks, input: &Input) -> State {
    if input.policy.all_at_once == Some(true) && !input.frozen {
        return finish(placement, rollout, input);
    }
    let mut gate = Gate::inspect(placement, &rollout.target, clocks, input);
    if let Some(stop) = gate.judge(placement, rollout, input) {
        return stop;
    }
    if gate.unproven > 0 {
        clocks.calm_since = None;
    }
    let steps = input.policy.all_steps();
    // Other steps start from their first. Waves that are full already pass at once, but no stop is skipped.
    let plan = Digest::of(serde_json::json!([steps, input.policy.order]).to_string()).short().to_owned();
    if rollout.plan != plan {
        (rollout.plan, rollout.group, rollout.step, rollout.round) = (plan, None, 0, rollout.round + 1);
    }
    let mut forward = Forward { placement, rollout, clocks, input, steps, gate };
    if input.frozen {
        return State::Rolling(forward.wave());
    }
    loop {
        let flow = match forward.stage() {
            Stage::NextGroup => forward.begin_group(),
            Stage::Approval { group } => forward.pass_approval(group),
            Stage::Wave { group, amount } => forward.fill_wave(group, amount),
            Stage::Remainder { group } => forward.move_remainder(group),
        };
        if let Break(state) = flow {
            return state;
        }
    }
}

/// From now on the target is the revision of everyone who isn't held on another.
fn finish(placement: &mut Placement, rollout: &Rollout, input: &Input) -> State {
    let before = std::mem::take(placement);
    for member in input.members.iter().filter(|member| member.held) {
        let revision = before.revision_of(&member.tag, input.serving);
        if *revision != rollout.target {
            placement.assign(&member.tag, revision, Role::Bystander);
        }
    }
    State::Finished
}

impl<'a> Forward<'a> {
    fn stage(&self) -> Stage {
        let Some(group) = self.rollout.group else { return Stage::NextGroup };
        match self.steps.get(self.rollout.step) {
            Some(RolloutStep::Approve) => Stage::Approval { group },
            Some(RolloutStep::Wave(amount)) => Stage::Wave { group, amount: *amount },
            None if self.rollout.step == self.steps.len() => Stage::Remainder { group },
            None => Stage::NextGroup,
        }
    }

    fn begin_group(&mut self) -> Flow {
        let Some(next) = self.waiting(usize::MAX).iter().map(|member| member.group).min() else {
            return Break(finish(self.placement, self.rollout, self.input));
        };
        if self.input.policy.order.get(next).is_some_and(|group| group.approve) {
            self.await_approval(next, &format!("group{next}"))?;
        }
        (self.rollout.group, self.rollout.step) = (Some(next), 0);
        Continue(())
    }

    fn pass_approval(&mut self, group: usize) -> Flow {
        self.await_approval(group, &format!("{group}.{}", self.rollout.step))?;
        self.rollout.step += 1;
        Continue(())
    }

    fn fill_wave(&mut self, group: usize, amount: Amount) -> Flow {
        let mut witnesses = self.waiting(group);
        witnesses.retain(|member| self.can_witness(member));
        let is_moved =
            |member: &&Member| member.group == group && self.is_on_target(member) && member.was_good(self.placement);
        let moved = self.input.members.iter().filter(is_moved).count();
        let sound = moved - self.gate.failed.iter().filter(|(member, _)| member.group == group).count();
        witnesses.truncate(amount.at_least(moved + witnesses.len()).saturating_sub(sound));
        self.move_and_bake(&[], &witnesses)
    }

    fn move_remainder(&mut self, group: usize) -> Flow {
        let (changed, unchanged): (Vec<_>, Vec<_>) = self.waiting(group).into_iter().partition(|member| member.changes);
        self.move_and_bake(&unchanged, &changed)
    }

    /// A stop before parents that nothing changes for needs no approval.
    fn await_approval(&self, group: usize, place: &str) -> Flow {
        let token = format!("{}-{}.{}-{place}", self.rollout.target, self.rollout.attempt, self.rollout.round);
        if self.input.approved == Some(&token) || !self.waiting(group).iter().any(|member| member.changes) {
            return Continue(());
        }
        Break(State::AwaitingApproval { token, wave: self.wave() })
    }

    /// Moves `free` at once, and of `paced` as many as `maxInFlight` has room for. The step is over when none is left
    /// to move, and its witnesses have been Ready for a whole bake.
    fn move_and_bake(&mut self, free: &[&Member], paced: &[&Member]) -> Flow {
        let (policy, now, mut wave) = (self.input.policy, self.input.now, self.wave());
        let room = (policy.max_in_flight as usize).saturating_sub(self.gate.in_flight).min(paced.len());
        for member in free.iter().chain(&paced[..room]) {
            let is_witness = self.can_witness(member);
            self.placement.assign(&member.tag, &self.rollout.target, member.role(is_witness));
            self.rollout.unbaked |= is_witness;
        }
        (wave.moved, wave.in_flight) = (wave.moved + free.len() + room, wave.in_flight + room);
        if !paced.is_empty() || self.gate.unproven > 0 {
            self.clocks.calm_since = None;
            return Break(State::Rolling(wave));
        }
        let is_baked = now - *self.clocks.calm_since.get_or_insert(now) >= policy.bake.0;
        if self.rollout.unbaked && (!is_baked || (self.gate.scaling > 0 && self.gate.ready == 0)) {
            return Break(State::Rolling(Wave { baking: true, ..wave }));
        }
        (self.rollout.unbaked, self.rollout.step) = (false, self.rollout.step + 1);
        Continue(())
    }

    /// The parents of this group and of those before it that are yet to move, in the order in which they do: first
    /// those that an abandoned revision has touched, and of them those that it broke.
    fn waiting(&self, group: usize) -> Vec<&'a Member> {
        let can_move = |member: &&Member| member.group <= group && !member.held && !member.dormant;
        let mut waiting: Vec<_> =
            self.input.members.iter().filter(can_move).filter(|member| !self.is_on_target(member)).collect();
        waiting.sort_by_key(|member| {
            (self.placement.entry(&member.tag).is_none(), member.health == Health::Ready, &member.tag)
        });
        waiting
    }

    fn is_on_target(&self, member: &Member) -> bool {
        *self.placement.revision_of(&member.tag, self.input.serving) == self.rollout.target
    }

    fn can_witness(&self, member: &Member) -> bool {
        member.changes && !member.idle && (member.health == Health::Ready || member.was_good(self.placement))
    }

    fn wave(&self) -> Wave {
        let waves = |steps: &[RolloutStep]| steps.iter().filter(|step| **step != RolloutStep::Approve).count();
        Wave {
            number: waves(&self.steps[..self.steps.len().min(self.rollout.step + 1)]).max(1),
            of: waves(&self.steps),
            group: self.rollout.group.unwrap_or(0),
            moved: self.placement.count(&self.rollout.target),
            in_flight: self.gate.in_flight,
            baking: false,
        }
    }
}
