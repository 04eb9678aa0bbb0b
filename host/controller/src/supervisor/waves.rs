//! Feeds the rollout's state machine from the caches, and stores what it decides before any parent acts on it.

use std::{collections::HashMap, sync::Arc, time::Instant};

use operon_client::parents::children_of;
use operon_core::{
    guest::crd::Crd,
    k8s::{
        conditions::Health,
        kind::{Kind, Name},
        names,
        object::Object,
    },
    once_done,
    problem::{Problem, Reason},
    progress::{Phase, Progress},
    reconcile::LoadedRevision,
    revision::{
        evolution::{self, Direction},
        id::{RevisionId, SpecDigest},
        ledger::{Event, Ledger},
        plugin::Spec,
        policy::{ParentGroup, Policy},
    },
    rollout::{self, Clocks, Input, Member, State, Wave, preview::Preview},
};

use super::{Standing, Supervisor, fleet_runner::PATIENCE};
use crate::{
    fleet::{Fleet, Survey},
    runtime::now,
};

/// How many parents are surveyed between two looks at the Plugin.
const SURVEYED_AT_ONCE: usize = 1024;

pub struct Waves {
    clocks: Clocks,
    epoch: Instant,
    /// What was read from each parent, with its version; and the order and the CRD that it was read under.
    members: HashMap<Name, (String, Member)>,
    read_under: Option<(Vec<ParentGroup>, Crd)>,
    /// Whether the target changes each parent, with the digest of the spec that this was found for; and the attempt.
    effects: (u32, HashMap<Name, (SpecDigest, bool)>),
    /// The serving revision and attempt for which the CRD has been put back.
    crd_restored: Option<(RevisionId, u32)>,
    /// Parents are on the move, so the Plugin is looked at more often.
    pub is_busy: bool,
}

impl Default for Waves {
    fn default() -> Self {
        Self {
            clocks: Clocks::default(),
            epoch: Instant::now(),
            members: HashMap::new(),
            read_under: None,
            effects: Default::default(),
            crd_restored: None,
            is_busy: false,
        }
    }
}

impl Waves {
    /// Deadlines don't run while parents can't be reconciled or seen.
    pub fn restart_clocks(&mut self) {
        self.clocks = Clocks::default();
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
            let members = self.members(&*once_done!(self.runner.settled_fleet()), &spec.rollout);
            let role = |member: &Member| (member.tag.clone(), member.role(member.health == Health::Ready));
            let parents: Vec<_> = members.iter().map(role).collect();
            let mut outcome = Ok(());
            let undo = |ledger: &mut Ledger| {
                outcome = ledger.undo(&value.split('.').next().unwrap_or_default().into(), &parents, &now);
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
                refused.iter().for_each(|id| ledger.note(id, Event::Retried, "", &now));
                ledger.observed_retry = Some(value);
            };
            self.store.update(retry).await?;
        }
        Ok(Progress::Done(()))
    }

    /// Takes one step. Done when every parent is on the serving revision, or held.
    pub(super) async fn roll(&mut self, plugin: &Object, spec: &Spec) -> Standing {
        let ledger = &self.store.ledger;
        let (Some(serving), target) = (ledger.serving.clone(), ledger.target().map(|target| target.id.clone())) else {
            return Ok(Progress::Done(()));
        };
        self.waves.is_busy = false;
        if target.is_none() && ledger.placement.assigned.is_empty() {
            (self.waves.members, self.waves.effects) = Default::default();
            return self.restore_crd(&serving).await.map(Progress::Done);
        }
        let (fleet, mut policy) = (once_done!(self.runner.settled_fleet()), spec.rollout.clone());
        policy.all_at_once.get_or_insert(self.shared.all_at_once && policy.steps.is_none());
        let mut members = self.members(&fleet, &spec.rollout);
        if let Some(target) = target.as_ref().filter(|_| policy.all_at_once != Some(true)) {
            once_done!(self.add_effects(&fleet, target, spec, &mut members).await?);
        }

        let troubles: Vec<_> = fleet.watches().iter().filter_map(|watch| watch.trouble()).collect();
        if troubles.iter().any(|trouble| trouble.since.elapsed() > PATIENCE) {
            self.waves.restart_clocks();
        }
        let is_paused = plugin.is_set(names::ROLLOUT_PAUSED);
        let input = Input {
            serving: &serving,
            members: &members,
            policy: &policy,
            // A stale cache could show a Ready that is no more.
            frozen: is_paused || self.wanted(spec) != target || !troubles.is_empty(),
            approved: plugin.annotation(names::APPROVE),
            now: self.waves.epoch.elapsed(),
        };
        let (target, now, mut state) = (target.unwrap_or_default(), now(), State::Settled);
        let step = |ledger: &mut Ledger| {
            state = rollout::step(&mut ledger.placement, &mut self.waves.clocks, &input);
            match &state {
                State::Finished => ledger.complete(&target, &now),
                State::Failed(failure) => ledger.note(
                    &target,
                    Event::Refused(Reason::RolledBack),
                    &format!("Revision {target} was rolled back: {failure}"),
                    &now,
                ),
                _ => {}
            }
        };
        self.store.update(step).await?;
        self.waves.is_busy = !matches!(state, State::Settled | State::AwaitingApproval { .. } | State::Halted { .. });
        if state == State::Settled {
            self.restore_crd(&serving).await?;
        }
        self.tell(plugin, state, &target, &policy, members.len())
    }

    fn tell(&mut self, plugin: &Object, state: State, target: &RevisionId, policy: &Policy, total: usize) -> Standing {
        let (events, serving) = (&self.shared.events, self.store.ledger.serving.clone().unwrap_or_default());
        let command = |verb: &str| self.shared.access.command(&format!("rollout {verb}"), &self.name);
        let place = |wave: &Wave| {
            let group = if policy.order.is_empty() {
                String::new()
            } else {
                format!("group {} of {}, ", wave.group + 1, policy.order.len() + 1)
            };
            format!("Revision {target}: {group}wave {} of {}, {} of {total} moved", wave.number, wave.of, wave.moved)
        };
        let (phase, message) = match state {
            State::Settled => return Ok(Progress::Done(())),
            State::Finished => {
                events.normal(&Kind::PLUGIN, plugin, "RolledOut", &format!("Revision {target} has been rolled out"));
                return Ok(Progress::Done(()));
            }
            State::Failed(failure) => {
                events.warning(&Kind::PLUGIN, plugin, "RollingBack", &format!("Revision {target} failed: {failure}"));
                (Phase::RollingBack, format!("Revision {target} failed: {failure}"))
            }
            State::Returning(count) if self.is_refused(plugin) => {
                (Phase::RollingBack, format!("Returning to revision {serving}: {count} to go"))
            }
            State::Returning(count) => (Phase::RollingOut, format!("Moving to revision {serving}: {count} to go")),
            State::Rolling(wave) if plugin.is_set(names::ROLLOUT_PAUSED) => {
                (Phase::RolloutPaused, format!("{}. To go on, run: {}", place(&wave), command("resume")))
            }
            State::Rolling(wave) if wave.baking => {
                (Phase::RollingOut, format!("{}, baking for {}", place(&wave), policy.bake))
            }
            State::Rolling(wave) => (Phase::RollingOut, format!("{}, {} not Ready yet", place(&wave), wave.in_flight)),
            State::AwaitingApproval { token, wave } => {
                self.approval.get_or_insert(token);
                (Phase::AwaitingApproval, format!("{}. To go on, run: {}", place(&wave), command("approve")))
            }
            State::Halted { token, failure } => {
                self.approval.get_or_insert(token);
                let (resume, undo) = (command("resume"), command("undo"));
                let message = format!("Revision {target} failed: {failure}. Run `{resume}` to go on, or `{undo}`");
                return Err(Problem::new(Reason::RolloutHalted, message));
            }
        };
        Ok(Progress::pending(phase, message))
    }

    fn is_refused(&self, plugin: &Object) -> bool {
        Spec::of(plugin)
            .ok()
            .and_then(|spec| self.wanted(&spec))
            .is_some_and(|wanted| self.store.ledger.refusal(&wanted).is_some())
    }

    fn members(&mut self, fleet: &Fleet, policy: &Policy) -> Vec<Member> {
        let (Some(crd), watches) = (&self.store.ledger.crd, fleet.child_watches()) else { return Vec::new() };
        let known = &mut self.waves.members;
        let mut earlier = std::mem::take(known);
        if self.waves.read_under.as_ref().is_none_or(|(order, under)| *order != policy.order || under != crd) {
            self.waves.read_under = Some((policy.order.clone(), crd.clone()));
            earlier.clear();
        }
        let member = |parent: Arc<Object>| {
            let unchanged = earlier.remove(&parent.name).filter(|(version, _)| *version == parent.resource_version);
            let entry =
                unchanged.unwrap_or_else(|| (parent.resource_version.clone(), Member::of(&parent, policy, crd)));
            let mut member = known.entry(parent.name.clone()).or_insert(entry).1.clone();
            member.generations +=
                children_of(&watches, &parent, &crd.kind).iter().map(|child| child.object.generation).sum::<i64>();
            member
        };
        fleet.parents.all().into_iter().map(member).collect()
    }

    /// Pending until the target's effect on every parent is known.
    async fn add_effects(
        &mut self,
        fleet: &Fleet,
        target: &RevisionId,
        spec: &Spec,
        members: &mut [Member],
    ) -> Standing {
        let (program, rules) = (once_done!(self.runner.program(target)?), self.runner.rules(Some(spec)));
        let candidate = Arc::new(LoadedRevision { id: target.clone(), program, rules });
        if self.waves.effects.0 != self.store.ledger.attempts {
            self.waves.effects = (self.store.ledger.attempts, HashMap::new());
        }
        let effects = &mut self.waves.effects.1;
        let unknown =
            members.iter().filter(|member| effects.get(&member.name).is_none_or(|(spec, _)| *spec != member.spec));
        let unknown: HashMap<_, _> = unknown.map(|member| (member.name.clone(), member.spec.clone())).collect();
        let parents: Vec<_> =
            unknown.keys().filter_map(|name| fleet.parents.get(name)).take(SURVEYED_AT_ONCE).collect();
        let take = |preview: Preview| {
            effects.extend(
                unknown
                    .get(&preview.parent)
                    .map(|spec| (preview.parent.clone(), (spec.clone(), preview.changes_children()))),
            );
        };
        // A parent that the target would fail counts as changed, so that it can be a witness.
        let crd = self.store.ledger.crd.clone().filter(|_| !parents.is_empty());
        fleet.survey(&Arc::new(Survey { candidate, crd, trials: None }), &parents, take).await?;
        if unknown.len() > SURVEYED_AT_ONCE {
            self.waves.is_busy = true;
            return Ok(Progress::pending(
                Phase::RollingOut,
                format!("Revision {target}: finding the parents that it changes"),
            ));
        }
        members
            .iter_mut()
            .for_each(|member| member.changes = effects.get(&member.name).is_none_or(|(_, changes)| *changes));
        Ok(Progress::Done(()))
    }

    /// After a rollback, takes the failed revision's rules out of the CRD as far as the stored objects allow.
    async fn restore_crd(&mut self, serving: &RevisionId) -> Result<(), Problem> {
        let key = Some((serving.clone(), self.store.ledger.attempts));
        if let (false, Progress::Done(fleet), Some(program), Some(installed)) = (
            self.waves.crd_restored == key,
            self.runner.settled_fleet(),
            self.runner.loaded(serving),
            &self.store.ledger.crd,
        ) {
            let restored =
                evolution::next_crd(&program.description.crd, installed, Direction::Back, &fleet.parents.all())?;
            self.store.update(|ledger| ledger.crd = Some(restored)).await?;
            self.waves.crd_restored = key;
        }
        Ok(())
    }
}
