//! Moves parents to the serving revision, with no gate: after a failure or an undo, or when a hold is lifted.

use super::{Clocks, Input, State};
use crate::{k8s::conditions::Health, revision::placement::Placement};

pub fn step(placement: &mut Placement, clocks: &mut Clocks, input: &Input) -> State {
    let Input { serving, policy, now, .. } = *input;
    let (mut away, mut in_flight) = (Vec::new(), 0);
    for member in input.members {
        let Some((revision, _)) = placement.entry(&member.tag) else { continue };
        if revision != serving && member.held {
            continue;
        }
        let patience = if member.was_good(placement) { policy.deadline.0 } else { policy.bake.0 };
        if member.dormant || policy.all_at_once == Some(true) {
            placement.forget(&member.tag);
        } else if revision != serving {
            away.push(member);
        } else if member.is_ready_on(serving) || now - clocks.of(serving, member, now).moved > patience {
            placement.forget(&member.tag);
        } else {
            in_flight += 1;
        }
    }
    // The unready ones return first.
    away.sort_by_key(|member| (member.health == Health::Ready, &member.tag));
    for member in away.iter().take((policy.max_in_flight as usize).saturating_sub(in_flight)) {
        let role = member.role(member.was_good(placement) || member.health == Health::Ready);
        placement.assign(&member.tag, serving, role);
    }
    if away.len() + in_flight == 0 { State::Settled } else { State::Returning(away.len() + in_flight) }
}
