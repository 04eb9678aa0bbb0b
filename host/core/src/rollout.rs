//! Which parent is on which revision, and who moves next. [`Placement::step`] is the whole state machine.
//!
//! A *witness* is a parent that was Ready, and whose children the new revision changes. Only witnesses fill waves,
//! prove a revision, or fail it. Everything else moves after them.

mod clocks;
mod gate;
mod member;
mod policy;

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

pub use clocks::Clocks;
use gate::Gate;
pub use member::{Member, tag};
pub use policy::{Amount, Group, OnFailure, Policy, Step};
use serde::{Deserialize, Serialize};

use crate::{contract::Health, digest::Digest};

/// How long after its start a host remembers the revision of a parent that it hasn't seen.
const RESTORE_TIME: Duration = Duration::from_secs(24 * 3600);

/// The stored part of the state. A parent that it doesn't list is on the serving revision.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// By revision, then by tag: a witness's spec digest, or nothing. The serving revision lists those on their way
    /// back to it.
    pub assigned: BTreeMap<String, BTreeMap<String, String>>,
    pub rollout: Option<Rollout>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollout {
    pub target: String,
    /// These two are in each token, so that an approval is good only once.
    pub attempt: u32,
    pub round: u32,
    /// A digest of the steps and the order that `group` and `step` count in.
    pub plan: String,
    /// The group at work, once its approval, if it needs one, has been given.
    pub group: Option<usize>,
    pub step: usize,
    /// A witness has been moved since the last bake.
    pub unbaked: bool,
    /// The failure that the rollout has paused at.
    pub halted: Option<String>,
}

pub struct Input<'a> {
    pub serving: &'a str,
    pub members: &'a [Member],
    pub policy: &'a Policy,
    /// Nothing moves forward. Failures still count.
    pub frozen: bool,
    /// The token that was last approved.
    pub approved: Option<&'a str>,
    /// On any clock that only goes forward.
    pub now: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Progress {
    /// Every parent is on the serving revision, or held.
    Settled,
    /// This many are still on their way back to it.
    Returning(usize),
    Rolling(Wave),
    AwaitingApproval {
        token: String,
        wave: Wave,
    },
    Halted {
        token: String,
        failure: String,
    },
    /// The caller makes the target the serving revision.
    Finished,
    /// The rollout is over, and its parents return from the next step on.
    Failed(String),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Wave {
    /// From 1, within the group.
    pub number: usize,
    pub of: usize,
    pub group: usize,
    pub moved: usize,
    pub in_flight: usize,
    pub baking: bool,
}

impl Placement {
    pub fn revision_of<'a>(&'a self, tag: &str, serving: &'a str) -> &'a str {
        self.entry(tag).map_or(serving, |(revision, _)| revision)
    }

    fn entry(&self, tag: &str) -> Option<(&str, &str)> {
        self.assigned.iter().find_map(|(revision, parents)| Some((revision.as_str(), parents.get(tag)?.as_str())))
    }

    /// Whether it was Ready, with this spec, before the revision that it is on.
    fn was_good(&self, member: &Member) -> bool {
        self.entry(&member.tag).is_some_and(|(_, spec)| spec == member.spec)
    }

    fn assign(&mut self, member: &Member, revision: &str, is_witness: bool) {
        self.forget(&member.tag);
        let spec = if is_witness { member.spec.clone() } else { String::new() };
        self.assigned.entry(revision.into()).or_default().insert(member.tag.clone(), spec);
    }

    fn forget(&mut self, tag: &str) {
        self.assigned.values_mut().for_each(|parents| drop(parents.remove(tag)));
    }

    /// Lists everyone under the revision that they are on, so that the serving one can change without moving them.
    pub fn pin(&mut self, serving: &str, members: &[Member]) {
        for member in members {
            if self.entry(&member.tag).is_none() {
                self.assign(member, serving, member.health == Health::Ready);
            }
        }
    }

    pub fn step(&mut self, clocks: &mut Clocks, input: &Input) -> Progress {
        let present: HashSet<&str> = input.members.iter().map(|member| member.tag.as_str()).collect();
        // One that has never been seen may be on its way back from a backup.
        let is_awaited = |tag: &String| input.now < RESTORE_TIME && !clocks.seen.contains(tag);
        self.assigned
            .values_mut()
            .for_each(|parents| parents.retain(|tag, _| present.contains(tag.as_str()) || is_awaited(tag)));
        let progress = match self.rollout.take() {
            Some(mut rollout) => {
                let progress = self.advance(&mut rollout, clocks, input);
                self.rollout = Some(rollout).filter(|_| !matches!(progress, Progress::Finished | Progress::Failed(_)));
                progress
            }
            None => self.bring_back(clocks, input),
        };
        self.assigned.retain(|_, parents| !parents.is_empty());
        clocks.seen = self
            .assigned
            .values()
            .flat_map(BTreeMap::keys)
            .filter(|tag| present.contains(tag.as_str()))
            .cloned()
            .collect();
        clocks
            .by_move
            .retain(|(revision, tag), _| self.assigned.get(revision).is_some_and(|parents| parents.contains_key(tag)));
        progress
    }

    /// Moves parents to the serving revision, with no gate: after a failure or an undo, or when a hold is lifted.
    fn bring_back(&mut self, clocks: &mut Clocks, input: &Input) -> Progress {
        let Input { serving, policy, .. } = *input;
        let (mut away, mut in_flight) = (Vec::new(), 0);
        for member in input.members {
            let Some((revision, _)) = self.entry(&member.tag) else { continue };
            if revision != serving && member.held {
                continue;
            }
            let patience = if self.was_good(member) { policy.deadline.0 } else { policy.bake.0 };
            if member.dormant || policy.all_at_once == Some(true) {
                self.forget(&member.tag);
            } else if revision != serving {
                away.push(member);
            } else if member.is_ready_on(serving) || input.now - clocks.of(serving, member, input.now).moved > patience
            {
                self.forget(&member.tag);
            } else {
                in_flight += 1;
            }
        }
        away.sort_by_key(|member| (member.health == Health::Ready, &member.tag));
        for member in away.iter().take((policy.max_in_flight as usize).saturating_sub(in_flight)) {
            self.assign(member, serving, self.was_good(member) || member.health == Health::Ready);
        }
        if away.len() + in_flight == 0 { Progress::Settled } else { Progress::Returning(away.len() + in_flight) }
    }

    fn advance(&mut self, rollout: &mut Rollout, clocks: &mut Clocks, input: &Input) -> Progress {
        let (policy, target) = (input.policy, rollout.target.clone());
        if policy.all_at_once == Some(true) && !input.frozen {
            return self.finish(&target, input);
        }
        let mut gate = self.inspect(&target, clocks, input);
        if let Some(stop) = self.judge(rollout, &mut gate, input) {
            return stop;
        }
        if gate.unproven > 0 {
            clocks.calm_since = None;
        }
        let steps = policy.all_steps();
        // Other steps start from their first. Waves that are full already pass at once, but no stop is skipped.
        let plan = Digest::of(serde_json::json!([steps, policy.order]).to_string()).short().to_owned();
        if rollout.plan != plan {
            (rollout.plan, rollout.group, rollout.step, rollout.round) = (plan, None, 0, rollout.round + 1);
        }
        loop {
            let mut waiting: Vec<_> = input.members.iter().filter(|member| !member.held && !member.dormant).collect();
            waiting.retain(|member| self.revision_of(&member.tag, input.serving) != target);
            let waves = |steps: &[Step]| steps.iter().filter(|step| **step != Step::Approve).count();
            let mut wave = Wave {
                number: waves(&steps[..steps.len().min(rollout.step + 1)]).max(1),
                of: waves(&steps),
                group: rollout.group.unwrap_or(0),
                moved: self.assigned.get(&target).map_or(0, BTreeMap::len),
                in_flight: gate.in_flight,
                baking: false,
            };
            if input.frozen {
                return Progress::Rolling(wave);
            }
            let stop = |place: String| {
                let token = format!("{target}-{}.{}-{place}", rollout.attempt, rollout.round);
                (input.approved != Some(&token)).then(|| Progress::AwaitingApproval { token, wave: wave.clone() })
            };
            let changes_any = |group: usize| waiting.iter().any(|member| member.group <= group && member.changes);

            let Some(group) = rollout.group.filter(|_| rollout.step <= steps.len()) else {
                let Some(next) = waiting.iter().map(|member| member.group).min() else {
                    return self.finish(&target, input);
                };
                let is_gated = policy.order.get(next).is_some_and(|group| group.approve) && changes_any(next);
                if let Some(stop) = stop(format!("group{next}")).filter(|_| is_gated) {
                    return stop;
                }
                (rollout.group, rollout.step) = (Some(next), 0);
                continue;
            };
            let amount = match steps.get(rollout.step) {
                Some(Step::Approve) => {
                    if let Some(stop) = stop(format!("{group}.{}", rollout.step)).filter(|_| changes_any(group)) {
                        return stop;
                    }
                    rollout.step += 1;
                    continue;
                }
                Some(Step::Wave(amount)) => Some(*amount),
                None => None,
            };

            waiting.retain(|member| member.group <= group);
            let (free, mut paced) = self.choose(&target, waiting, amount, group, &gate, input);
            let is_full = paced.is_empty();
            paced.truncate((policy.max_in_flight as usize).saturating_sub(gate.in_flight));
            for member in free.iter().chain(&paced) {
                let is_witness = self.can_witness(member);
                self.assign(member, &target, is_witness);
                rollout.unbaked |= is_witness;
            }
            (wave.moved, wave.in_flight) = (wave.moved + free.len() + paced.len(), wave.in_flight + paced.len());
            if !is_full || gate.unproven > 0 {
                clocks.calm_since = None;
                return Progress::Rolling(wave);
            }
            let is_baked = input.now - *clocks.calm_since.get_or_insert(input.now) >= policy.bake.0;
            if rollout.unbaked && (!is_baked || (gate.scaling > 0 && gate.ready == 0)) {
                return Progress::Rolling(Wave { baking: true, ..wave });
            }
            (rollout.unbaked, rollout.step) = (false, rollout.step + 1);
        }
    }

    fn can_witness(&self, member: &Member) -> bool {
        member.changes && !member.idle && (member.health == Health::Ready || self.was_good(member))
    }

    /// Who this step still has to move: those that nothing changes for, and those that count against `maxInFlight`.
    /// After a group's last wave, `amount` is `None` and the step takes all that are left.
    fn choose<'a>(
        &self,
        target: &str,
        mut waiting: Vec<&'a Member>,
        amount: Option<Amount>,
        group: usize,
        gate: &Gate,
        input: &Input,
    ) -> (Vec<&'a Member>, Vec<&'a Member>) {
        // Those that an abandoned revision has touched go first, and of them those that it broke.
        waiting.sort_by_key(|member| (self.entry(&member.tag).is_none(), member.health == Health::Ready, &member.tag));
        let Some(amount) = amount else { return waiting.into_iter().partition(|member| !member.changes) };
        waiting.retain(|member| self.can_witness(member));
        let is_moved =
            |member: &&Member| member.group == group && self.entry(&member.tag) == Some((target, &member.spec));
        let moved = input.members.iter().filter(is_moved).count();
        let sound = moved - gate.failed.iter().filter(|(member, _)| member.group == group).count();
        waiting.truncate(amount.at_least(moved + waiting.len()).saturating_sub(sound));
        (Vec::new(), waiting)
    }

    /// From now on the target is the revision of everyone who isn't held on another.
    fn finish(&mut self, target: &str, input: &Input) -> Progress {
        let before = std::mem::take(self);
        for member in input.members.iter().filter(|member| member.held) {
            match before.revision_of(&member.tag, input.serving) {
                revision if revision == target => {}
                revision => self.assign(member, revision, false),
            }
        }
        Progress::Finished
    }
}

#[cfg(test)]
mod tests;
