//! Feeds the rollout's state machine from the caches, and stores what it decides before any parent acts on it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Instant,
};

use jiff::Timestamp;
use operon_core::{
    k8s::{kind::Kind, names, object::Object},
    once_done,
    problem::Problem,
    progress::{Phase, Progress},
    revision::{
        author::Subject,
        id::{ParentTag, SpecDigest},
        ledger::{Event, Ledger, record::Line},
        placement::{Purpose, Rollout},
        plugin::Spec,
        policy::Policy,
    },
    rollout::{Clocks, Effect, Input, Member, State, preview::Preview, summary::Grouping},
};

use super::{Standing, Supervisor, catch_up, checks::Checker, fleet_runner::PATIENCE, roster::Roster};
use crate::{
    fleet::{Fleet, Survey},
    runtime::now,
};

/// How many parents are surveyed between two looks at the Plugin.
const SURVEYED_AT_ONCE: usize = 1024;

pub struct Waves {
    clocks: Clocks,
    epoch: Instant,
    roster: Roster,
    /// The attempt; its target's effect on each parent, by identity, with the spec that this was found for; and their groups.
    effects: (u32, HashMap<u64, (SpecDigest, Effect)>, Grouping),
    checker: Checker,
    pub(super) catch_up: Option<catch_up::Check>,
    /// Parents are on the move, so the Plugin is looked at more often.
    pub is_busy: bool,
}

impl Default for Waves {
    fn default() -> Self {
        Self {
            clocks: Clocks::default(),
            epoch: Instant::now(),
            roster: Roster::default(),
            effects: Default::default(),
            checker: Checker::default(),
            catch_up: None,
            is_busy: false,
        }
    }
}

impl Waves {
    /// Deadlines don't run while parents can't be reconciled or seen.
    pub fn restart_clocks(&mut self) {
        self.clocks = Clocks::default();
    }

    /// The parents as of the last look. There are none while the placement lists nobody.
    pub(super) fn last_seen(&self) -> impl Iterator<Item = &Member> {
        self.roster.members.iter()
    }
}

impl Supervisor {
    /// Acts on each new value of the annotations that undo and retry.
    pub(super) async fn obey(&mut self, plugin: &Object, spec: &Spec) -> Standing {
        let (ledger, now) = (&self.store.ledger, now());
        let new = |key: &str, observed: &Option<String>| {
            plugin.annotation(key).filter(|value| observed.as_deref() != Some(value)).map(String::from)
        };
        let (undo, retry) = (new(names::UNDO, &ledger.observed_undo), new(names::RETRY, &ledger.observed_retry));
        if let Some(value) = undo.filter(|_| ledger.serving.is_some()) {
            let parents = once_done!(self.runner.settled_fleet()).parents.all();
            let parents: Vec<_> = parents.iter().map(|parent| ParentTag::of(&parent.name)).collect();
            let mut outcome = Ok(());
            let undo = |ledger: &mut Ledger| {
                outcome = ledger.undo(&value.as_str().into(), &parents, &now);
                outcome.iter().for_each(|()| ledger.record.attribute(plugin, Subject::Annotation(names::UNDO), &value));
                ledger.observed_undo = Some(value);
            };
            self.store.update(undo).await?;
            if let Err(why) = outcome {
                self.shared.events.warning(&Kind::PLUGIN, plugin, "NotUndone", &why);
            }
        }
        if let Some(value) = retry {
            let refused = self.wanted(spec).filter(|wanted| self.store.ledger.refusal(wanted).is_some());
            let retry = |ledger: &mut Ledger| {
                match &refused {
                    Some(id) => ledger.note(id, Event::Retried, "", &now),
                    None => {
                        ledger.placement.retry_stranded();
                        let serving = ledger.serving.clone();
                        serving.iter().for_each(|id| {
                            ledger.write_down(Line::new("Retried", Some(id), "for the parents that are behind", &now))
                        });
                    }
                }
                if refused.is_some() || ledger.serving.is_some() {
                    ledger.record.attribute(plugin, Subject::Annotation(names::RETRY), &value);
                }
                ledger.observed_retry = Some(value);
            };
            self.store.update(retry).await?;
        }
        Ok(Progress::Done(()))
    }

    /// Takes a step if one is due. Done when every parent is on the serving revision, or held.
    pub(super) async fn roll(&mut self, plugin: &Object, spec: &Spec) -> Standing {
        let ledger = &self.store.ledger;
        let (Some(serving), rollout) = (ledger.serving.clone(), ledger.placement.rollout.clone()) else {
            return Ok(Progress::Done(()));
        };
        self.waves.is_busy = false;
        if ledger.in_doubt.is_some() {
            return Ok(Progress::Done(()));
        }
        let (holds, opening) = (spec.rollout.holds(Timestamp::now()), spec.rollout.closed_until(Timestamp::now()));
        self.store.update(|ledger| ledger.keep_pinned(&holds)).await?;
        let placement = &self.store.ledger.placement;
        if rollout.is_none() && placement.assigned.is_empty() && placement.pinned.iter().all(|id| *id == serving) {
            (self.waves.roster, self.waves.effects, self.waves.checker) = Default::default();
            self.waves.clocks.stir();
            return self.settle_crd().await.map(Progress::Done);
        }
        let (fleet, mut policy) = (once_done!(self.runner.settled_fleet()), spec.rollout.clone());
        if fleet.awaits_newcomers() {
            self.waves.is_busy = true;
            return Ok(Progress::pending(Phase::RollingOut, "Attaching to the objects that are newly selected"));
        }
        policy.all_at_once.get_or_insert(self.shared.all_at_once && policy.steps.is_none() && policy.checks.is_empty());
        let purpose = rollout.as_ref().map(|rollout| rollout.purpose).unwrap_or_default();
        let in_force = policy.serving(purpose);
        let (roster, crd) = (&mut self.waves.roster, self.store.ledger.crd.as_ref());
        if crd.is_some_and(|crd| roster.refresh(&fleet, &in_force, holds, crd)) {
            self.waves.clocks.stir();
        }

        let troubles: Vec<_> = fleet.watches().iter().filter_map(|watch| watch.trouble()).collect();
        if troubles.iter().any(|trouble| trouble.since.elapsed() > PATIENCE) {
            self.waves.restart_clocks();
        }
        let is_superseded = purpose == Purpose::Advance
            && self.wanted(spec).as_ref() != rollout.as_ref().map(|rollout| &rollout.target);
        // A stale cache could show a Ready that is no more.
        let is_stopped =
            plugin.is_set(names::ROLLOUT_PAUSED) || is_superseded || !troubles.is_empty() || policy.mistake().is_some();
        let input = Input {
            serving: &serving,
            members: &[],
            policy: &policy,
            frozen: is_stopped && purpose != Purpose::Undo,
            is_closed: opening.is_some(),
            approved: plugin.annotation(names::APPROVE),
            now: self.waves.epoch.elapsed(),
        };
        let known = Input { members: &self.waves.roster.members, ..input };
        let state = match self.waves.clocks.standing(&self.store.ledger.placement, &known) {
            Some(state) => state,
            None => once_done!(self.step(&fleet, spec, &in_force, input).await?),
        };
        let members = self.waves.roster.members.clone();
        let is_at_rest = matches!(&state, State::Rolling(wave) if wave.in_flight == 0 && !wave.baking);
        let awaited = opening.filter(|_| is_at_rest && purpose != Purpose::Undo);
        self.waves.is_busy = awaited.is_none()
            && matches!(state, State::Returning(_) | State::Rolling(_) | State::Finished | State::Failed(_));
        let is_settled = state == State::Settled;
        if !is_settled {
            once_done!(self.tell(plugin, state, &rollout.unwrap_or_default(), &policy, &members, awaited)?);
        }
        // Whoever waits for the rollout's end may count on the CRD next.
        self.settle_crd().await?;
        if is_settled { self.catch_up(plugin, spec, &fleet, &members).await } else { Ok(Progress::Done(())) }
    }

    /// The members and the time of `input` are filled in here.
    async fn step(
        &mut self,
        fleet: &Fleet,
        spec: &Spec,
        in_force: &Policy,
        input: Input<'_>,
    ) -> Result<Progress<State>, Problem> {
        let rollout = self.store.ledger.placement.rollout.clone().filter(|_| input.policy.all_at_once != Some(true));
        if let Some(rollout) = &rollout {
            once_done!(self.find_effects(fleet, rollout, spec).await?);
        }
        let Waves { roster, effects: (_, effects, _), checker, clocks, epoch, .. } = &mut self.waves;
        let members = Arc::make_mut(&mut roster.members);
        for member in members.iter_mut() {
            let found = rollout.as_ref().and_then(|_| effects.get(&member.identity));
            (member.effect, member.reading) = (found.map_or(Effect::Unchanged, |(_, effect)| *effect), None);
        }
        checker.consult(&self.shared, fleet, (&self.store.ledger.placement, in_force), members, *epoch);
        let (input, mut state) = (Input { members, now: epoch.elapsed(), ..input }, State::Settled);
        self.store.update(|ledger| state = ledger.step(clocks, &input, &now())).await?;
        Ok(Progress::Done(state))
    }

    /// Pending until the target's effect on every parent is known.
    async fn find_effects(
        &mut self,
        fleet: &Fleet,
        Rollout { target, purpose, attempt, .. }: &Rollout,
        spec: &Spec,
    ) -> Standing {
        let members = &self.waves.roster.members;
        let candidate = once_done!(self.runner.revision(target, once_done!(self.runner.program(target)?), Some(spec)));
        if self.waves.effects.0 != *attempt {
            self.waves.effects = (*attempt, HashMap::new(), Grouping::default());
        }
        let ((_, effects, grouping), placement) = (&mut self.waves.effects, &self.store.ledger.placement);
        let is_unknown = |member: &&Member| {
            (*purpose == Purpose::Advance || placement.entry(&member.tag).is_some())
                && effects.get(&member.identity).is_none_or(|(spec, _)| *spec != member.spec)
        };
        // By name, so that the groups are those of `operon diff`.
        let unknown: BTreeMap<_, _> = members.iter().filter(is_unknown).map(|member| (&member.name, member)).collect();
        let parents: Vec<_> =
            unknown.keys().filter_map(|name| fleet.parents.get(name)).take(SURVEYED_AT_ONCE).collect();
        let take = |preview: Preview| {
            let member = unknown.get(&preview.parent);
            effects.extend(member.map(|member| (member.identity, (member.spec, preview.effect(grouping)))));
        };
        let crd = self.store.ledger.crd.clone().filter(|_| !parents.is_empty());
        fleet.survey(&Arc::new(Survey { candidate, crd, trials: None }), &parents, take).await?;
        if unknown.len() > SURVEYED_AT_ONCE {
            self.waves.is_busy = true;
            let phase = if *purpose == Purpose::Undo { Phase::RollingBack } else { Phase::RollingOut };
            return Ok(Progress::pending(phase, format!("Revision {target}: finding the parents that it changes")));
        }
        Ok(Progress::Done(()))
    }
}
