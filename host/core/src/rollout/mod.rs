//! Changing the revision under a fleet: [previews](preview) before anything is written, then waves behind a gate.
//!
//! [`step`] is the state machine. With a rollout under way it goes `forward`: the `gate` weighs the parents that have
//! been moved, and if they don't fail the revision, the current stage moves more. With none it goes `back`, and brings
//! any parent that is elsewhere to the serving revision.
//!
//! A *witness* is a parent that was Ready, and whose children the new revision changes. Only witnesses fill waves,
//! prove a revision, or fail it. Everything else moves after them.

mod back;
pub mod changes;
mod clocks;
mod compare;
mod forward;
mod gate;
mod member;
pub mod preview;
pub mod summary;
mod trials;

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

pub use clocks::Clocks;
pub use member::Member;

use crate::revision::{
    id::{ParentTag, RevisionId},
    placement::Placement,
    policy::Policy,
};

/// How long after its start a host remembers the revision of a parent that it hasn't seen.
const RESTORE_TIME: Duration = Duration::from_secs(24 * 3600);

/// All that a step depends on, beside the placement and the clocks.
pub struct Input<'a> {
    pub serving: &'a RevisionId,
    pub members: &'a [Member],
    pub policy: &'a Policy,
    /// Nothing moves forward. Failures still count.
    pub frozen: bool,
    /// The token that was last approved.
    pub approved: Option<&'a str>,
    /// On any clock that only goes forward.
    pub now: Duration,
}

/// Where a step has left the fleet.
#[derive(Debug, Clone, PartialEq)]
pub enum State {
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

/// Decides who moves now. The caller stores the placement before any parent acts on it.
pub fn step(placement: &mut Placement, clocks: &mut Clocks, input: &Input) -> State {
    let present: HashSet<&ParentTag> = input.members.iter().map(|member| &member.tag).collect();
    // One that has never been seen may be on its way back from a backup.
    let is_awaited = |tag: &ParentTag| input.now < RESTORE_TIME && !clocks.seen.contains(tag);
    placement
        .assigned
        .values_mut()
        .for_each(|parents| parents.retain(|tag, _| present.contains(tag) || is_awaited(tag)));

    let state = match placement.rollout.take() {
        Some(mut rollout) => {
            let state = forward::step(placement, &mut rollout, clocks, input);
            placement.rollout = Some(rollout).filter(|_| !matches!(state, State::Finished | State::Failed(_)));
            state
        }
        None => back::step(placement, clocks, input),
    };

    placement.assigned.retain(|_, parents| !parents.is_empty());
    let listed = placement.assigned.values().flat_map(BTreeMap::keys);
    clocks.seen = listed.filter(|tag| present.contains(tag)).cloned().collect();
    clocks.by_move.retain(|(revision, tag), _| placement.entry(tag).is_some_and(|(on, _)| on == revision));
    state
}

#[cfg(test)]
mod tests;
