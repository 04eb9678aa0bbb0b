//! Feeds the rollout's state machine from the caches, and stores what it decides before any parent acts on it.

use std::{collections::HashMap, sync::Arc, time::Instant};

use operon_core::{
    crd::Crd,
    evolution::{self, Direction},
    kind::{Kind, Name},
    ledger::{Event, Ledger},
    names,
    object::Object,
    plugin::Spec,
    problem::{Problem, Reason},
    rollout::{Clocks, Group, Input, Member, Policy, Progress, Wave},
};

use super::{Supervisor, access};
use crate::fleet::{Fleet, children_of};

/// How many parents are surveyed between two looks at the Plugin.
const SURVEYED_AT_ONCE: usize = 1024;

pub struct Waves {
    clocks: Clocks,
    epoch: Instant,
    /// What was read from each parent, with its version; and the order and the CRD that it was read under.
    members: HashMap<Name, (String, Member)>,
    read_under: Option<(Vec<Group>, Crd)>,
    /// Whether the target changes each parent, with the digest of the spec that this was found for; and the attempt.
    effects: (u32, HashMap<Name, (String, bool)>),
    /// The serving revision and attempt for which the CRD has been put back.
    crd_restored: Option<(String, u32)>,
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
    pub(super) async fn obey(&mut self, plugin: &Object, spec: &Spec) -> Result<(), Problem> {
        let (ledger, now) = (&self.records.ledger, crate::now());
        let new = |key: &str, observed: &Option<String>| {
            plugin.annotation(key).filter(|value| observed.as_deref() != Some(value)).map(String::from)
        };
        let (undo, retry) = (new(names::UNDO, &ledger.observed_undo), new(names::RETRY, &ledger.observed_retry));
        if let Some(value) = undo.filter(|_| ledger.serving.is_some()) {
            let members = self.members(&*self.lineup.settled_fleet()?, &spec.rollout);
            let mut outcome = Ok(());
            let undo = |ledger: &mut Ledger| {
                outcome = ledger.undo(value.split('.').next().unwrap_or_default(), &members, &now);
                ledger.observed_undo = Some(value);
            };
            self.records.update(undo).await?;
            if let Err(why) = outcome {
                self.host.events.warning(&Kind::PLUGIN, plugin, "NotUndone", &why);
            }
        }
        if let Some(value) = retry {
            let refused = self.wanted(spec).filter(|wanted| self.records.ledger.refusal(wanted).is_some());
            let retry = |ledger: &mut Ledger| {
                refused.iter().for_each(|id| ledger.note(id, Event::Retried, "", &now));
                ledger.observed_retry = Some(value);
            };
            self.records.update(retry).await?;
        }
        Ok(())
    }

    /// Takes one step. `Ok` when every parent is on the serving revision, or held.
    pub(super) async fn roll(&mut self, plugin: &Object, spec: &Spec) -> Result<(), Problem> {
        let ledger = &self.records.ledger;
        let (Some(serving), target) = (ledger.serving.clone(), ledger.target().map(|target| target.id.clone())) else {
            return Ok(());
        };
        self.waves.is_busy = false;
        if target.is_none() && ledger.placement.assigned.is_empty() {
            (self.waves.members, self.waves.effects) = Default::default();
            return self.restore_crd(&serving).await;
        }
        let (fleet, mut policy) = (self.lineup.settled_fleet()?, spec.rollout.clone());
        policy.all_at_once.get_or_insert(self.host.options.all_at_once && policy.steps.is_none());
        let mut members = self.members(&fleet, &spec.rollout);
        if let Some(target) = target.as_ref().filter(|_| policy.all_at_once != Some(true)) {
            self.add_effects(&fleet, target, spec, &mut members).await?;
        }

        let troubles: Vec<_> = fleet.watches().iter().filter_map(|watch| watch.trouble()).collect();
        if troubles.iter().any(|trouble| trouble.since.elapsed() > super::lineup::PATIENCE) {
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
        let (target, now, mut progress) = (target.unwrap_or_default(), crate::now(), Progress::Settled);
        let step = |ledger: &mut Ledger| {
            progress = ledger.placement.step(&mut self.waves.clocks, &input);
            match &progress {
                Progress::Finished => ledger.complete(&target, &now),
                Progress::Failed(failure) => ledger.note(
                    &target,
                    Event::Refused(Reason::RolledBack),
                    &format!("Revision {target} was rolled back: {failure}"),
                    &now,
                ),
                _ => {}
            }
        };
        self.records.update(step).await?;
        self.waves.is_busy =
            !matches!(progress, Progress::Settled | Progress::AwaitingApproval { .. } | Progress::Halted { .. });
        if progress == Progress::Settled {
            self.restore_crd(&serving).await?;
        }
        self.tell(plugin, progress, &target, &policy, members.len())
    }

    fn tell(
        &mut self,
        plugin: &Object,
        progress: Progress,
        target: &str,
        policy: &Policy,
        total: usize,
    ) -> Result<(), Problem> {
        let (events, serving) = (&self.host.events, self.records.ledger.serving.as_deref().unwrap_or_default());
        let command = |verb: &str| access::command(&self.host, &format!("rollout {verb}"), &self.name);
        let place = |wave: &Wave| {
            let group = if policy.order.is_empty() {
                String::new()
            } else {
                format!("group {} of {}, ", wave.group + 1, policy.order.len() + 1)
            };
            format!("Revision {target}: {group}wave {} of {}, {} of {total} moved", wave.number, wave.of, wave.moved)
        };
        let (reason, message) = match progress {
            Progress::Settled => return Ok(()),
            Progress::Finished => {
                events.normal(&Kind::PLUGIN, plugin, "RolledOut", &format!("Revision {target} has been rolled out"));
                return Ok(());
            }
            Progress::Failed(failure) => {
                events.warning(&Kind::PLUGIN, plugin, "RollingBack", &format!("Revision {target} failed: {failure}"));
                (Reason::RollingBack, format!("Revision {target} failed: {failure}"))
            }
            Progress::Returning(count) if self.is_refused(plugin) => {
                (Reason::RollingBack, format!("Returning to revision {serving}: {count} to go"))
            }
            Progress::Returning(count) => (Reason::RollingOut, format!("Moving to revision {serving}: {count} to go")),
            Progress::Rolling(wave) if plugin.is_set(names::ROLLOUT_PAUSED) => {
                (Reason::RolloutPaused, format!("{}. To go on, run: {}", place(&wave), command("resume")))
            }
            Progress::Rolling(wave) if wave.baking => {
                (Reason::RollingOut, format!("{}, baking for {}", place(&wave), policy.bake))
            }
            Progress::Rolling(wave) => {
                (Reason::RollingOut, format!("{}, {} not Ready yet", place(&wave), wave.in_flight))
            }
            Progress::AwaitingApproval { token, wave } => {
                self.approval.get_or_insert(token);
                (Reason::AwaitingApproval, format!("{}. To go on, run: {}", place(&wave), command("approve")))
            }
            Progress::Halted { token, failure } => {
                self.approval.get_or_insert(token);
                (
                    Reason::RolloutHalted,
                    format!(
                        "Revision {target} failed: {failure}. Run `{}` to go on, or `{}`",
                        command("resume"),
                        command("undo")
                    ),
                )
            }
        };
        Err(Problem::new(reason, message))
    }

    fn is_refused(&self, plugin: &Object) -> bool {
        Spec::of(plugin)
            .ok()
            .and_then(|spec| self.wanted(&spec))
            .is_some_and(|wanted| self.records.ledger.refusal(&wanted).is_some())
    }

    fn members(&mut self, fleet: &Fleet, policy: &Policy) -> Vec<Member> {
        let (Some(crd), watches) = (&self.records.ledger.crd, fleet.child_watches()) else { return Vec::new() };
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

    /// Fails until the target's effect on every parent is known.
    async fn add_effects(
        &mut self,
        fleet: &Fleet,
        target: &str,
        spec: &Spec,
        members: &mut [Member],
    ) -> Result<(), Problem> {
        let (program, rules) = (self.lineup.program(target)?, self.lineup.rules(Some(spec)));
        if self.waves.effects.0 != self.records.ledger.attempts {
            self.waves.effects = (self.records.ledger.attempts, HashMap::new());
        }
        let effects = &mut self.waves.effects.1;
        let unknown =
            members.iter().filter(|member| effects.get(&member.name).is_none_or(|(spec, _)| *spec != member.spec));
        let unknown: HashMap<_, _> = unknown.map(|member| (member.name.clone(), member.spec.clone())).collect();
        let parents: Vec<_> =
            unknown.keys().filter_map(|name| fleet.parents.get(name)).take(SURVEYED_AT_ONCE).collect();
        let take = |preview: operon_core::diff::Preview| {
            effects.extend(
                unknown
                    .get(&preview.parent)
                    .map(|spec| (preview.parent.clone(), (spec.clone(), preview.changes_children()))),
            );
        };
        fleet.survey(&parents, target, &program, &rules, take).await?;
        if unknown.len() > SURVEYED_AT_ONCE {
            self.waves.is_busy = true;
            return Err(Problem::new(
                Reason::RollingOut,
                format!("Revision {target}: finding the parents that it changes"),
            ));
        }
        members
            .iter_mut()
            .for_each(|member| member.changes = effects.get(&member.name).is_none_or(|(_, changes)| *changes));
        Ok(())
    }

    /// After a rollback, takes the failed revision's rules out of the CRD as far as the stored objects allow.
    async fn restore_crd(&mut self, serving: &str) -> Result<(), Problem> {
        let key = Some((serving.to_owned(), self.records.ledger.attempts));
        if let (false, Ok(fleet), Ok(program), Some(installed)) = (
            self.waves.crd_restored == key,
            self.lineup.settled_fleet(),
            self.lineup.program(serving),
            &self.records.ledger.crd,
        ) {
            let restored =
                evolution::next_crd(&program.description.crd, installed, Direction::Back, &fleet.parents.all())?;
            self.records.update(|ledger| ledger.crd = Some(restored)).await?;
            self.waves.crd_restored = key;
        }
        Ok(())
    }
}
