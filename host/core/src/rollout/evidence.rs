//! What one moved parent says about the revision that it is on.

use std::time::Duration;

use super::{Input, Member, clocks::Clock};
use crate::{
    k8s::conditions::Health,
    revision::{
        placement::{Purpose, Role, Rollout},
        policy::checks::Finding,
    },
};

#[derive(Debug, Clone, PartialEq)]
pub enum Evidence {
    /// It has proved the revision, and nothing has cast doubt on that.
    Proved,
    /// A witness that is Ready, but not yet for long enough.
    Baking,
    /// It has been Ready for long enough, and a check has no value for it.
    Unmeasured { why: String, is_overdue: bool },
    /// A witness that isn't Ready, and still has time.
    Starting,
    /// Whether it becomes Ready isn't up to the revision alone. It still has time.
    Doubtful { is_ready: bool },
    /// Such a one that has had its time. Nobody can say whose fault that is.
    Lost(String),
    /// A witness that the revision broke.
    Failed(String),
    /// Nothing is asked of it. It takes up a place in flight for a while all the same.
    None { is_in_flight: bool },
}

/// Returns the evidence, and the role that the parent has from now on.
pub fn weigh(member: &Member, role: &Role, rollout: &Rollout, clock: &mut Clock, input: &Input) -> (Evidence, Role) {
    let (policy, now) = (input.policy, input.now);
    let is_reported = member.reported.as_ref() == Some(&rollout.target);
    let is_idle = is_reported && member.idle;
    // A paused parent's status stands still, and one that runs nothing is Ready whatever the revision.
    let is_ready = member.is_ready_on(&rollout.target) && !member.dormant && !is_idle;
    let has_left = member.dormant || (member.idle && (clock.has_been_ready() || !member.has_spec_of(role)));
    let leaves_well = has_left && rollout.is_proved && clock.was_ready();
    clock.observe(is_ready, member, now, policy);

    let is_owners = has_left || !member.has_spec_of(role) || clock.identity != member.identity;
    let is_stale = !is_reported && member.health == Health::Ready;
    let said = if is_stale { "Its status is still from before: see its Events" } else { &member.why };
    let expiry = clock.expiry(now, policy).map(|why| format!("{why}. {said}"));
    let baked = clock.end_of_bake(policy).filter(|end| now >= *end);
    let is_baked = baked.is_some() && !input.frozen && expiry.is_none();
    let is_checked = !policy.checks.is_empty() && role.owes_proof();
    let objection = is_checked.then(|| objection(member, baked, input)).flatten();
    let proof = || (Evidence::Proved, Role::Proof(member.spec));
    let evidence = match role {
        Role::Proof(_) if is_owners || clock.is_disturbed() => Evidence::Proved,
        _ if role.owes_proof() && leaves_well => return (Evidence::None { is_in_flight: false }, Role::Excused),
        // Like one that was unready before, it needs another's proof to speak for it, or a person.
        _ if role.owes_proof() && is_ready && member.is_untried && rollout.purpose != Purpose::Undo => {
            let lost = is_baked.then(|| Evidence::Lost("none of its pods runs the new template".into()));
            return (lost.unwrap_or(Evidence::Doubtful { is_ready: false }), Role::Unready);
        }
        Role::Witness(_) if is_owners || (clock.is_disturbed() && expiry.is_some()) => {
            return (Evidence::Doubtful { is_ready }, Role::Disturbed);
        }
        Role::Witness(_) | Role::Proof(_) => match (expiry, objection) {
            _ if is_idle => Evidence::Failed("it runs nothing on this revision".into()),
            (Some(why), _) => Evidence::Failed(why),
            _ if is_reported && member.health == Health::Failed && !member.is_refused => {
                Evidence::Failed(member.why.clone())
            }
            (_, Some(Evidence::Baking)) if !is_ready => Evidence::Starting,
            (_, Some(objection)) => objection,
            _ if is_baked => return proof(),
            _ if is_ready && matches!(role, Role::Proof(_)) && !clock.has_lapsed() => Evidence::Proved,
            _ if is_ready => Evidence::Baking,
            _ => Evidence::Starting,
        },
        Role::Disturbed | Role::Unready => match (expiry, objection) {
            (Some(why), _) | (_, Some(Evidence::Failed(why))) => Evidence::Lost(why),
            (_, Some(Evidence::Baking)) => Evidence::Doubtful { is_ready },
            (_, Some(unmeasured)) => unmeasured,
            _ if is_baked && member.effect.changes() => return proof(),
            _ if is_baked => Evidence::Lost("since an edit, the revision changes nothing for it".into()),
            _ => Evidence::Doubtful { is_ready },
        },
        _ => {
            let is_starting =
                !clock.has_been_ready() && !member.is_ready_on(&rollout.target) && now - clock.moved < policy.bake.0;
            Evidence::None { is_in_flight: is_starting && member.effect.changes() && !member.dormant }
        }
    };
    (evidence, *role)
}

/// What the checks make of a witness, unless they let it prove the revision. That takes a reading from after its bake,
/// which ended at `baked` if it has.
fn objection(member: &Member, baked: Option<Duration>, input: &Input) -> Option<Evidence> {
    let is_final = member.reading.as_ref().zip(baked).is_some_and(|(reading, end)| reading.asked >= end);
    let is_overdue = baked.is_some_and(|end| input.now - end > input.policy.deadline.0);
    Some(match member.reading.as_ref().map(|reading| &reading.finding) {
        Some(Finding::Passed) if is_final => return None,
        Some(Finding::Breached(why)) => Evidence::Failed(why.clone()),
        Some(Finding::Suspect(why)) if is_final => Evidence::Failed(why.clone()),
        Some(Finding::Unmeasured(why)) if baked.is_some() => Evidence::Unmeasured { why: why.clone(), is_overdue },
        _ if is_overdue => Evidence::Unmeasured { why: "its checks haven't been answered".into(), is_overdue },
        _ => Evidence::Baking,
    })
}
