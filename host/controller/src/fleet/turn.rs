//! One parent's turn: whether it needs a reconcile, and when it is due again after that.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use operon_client::parents::children_of;
use operon_core::{
    digest::hash,
    guest::{
        attachment,
        entries::{Entries, Owner},
    },
    k8s::{
        kind::{Kind, Name},
        object::{Live, Object},
        rejection::ApiError,
    },
    problem::Reason,
    reconcile::{Effects, End, History, LoadedRevision, Outcome, Passage, Reconcile, Serving, Settings, status},
};

use super::{Fleet, effects::ClusterEffects, pace::Pace, queue::Cause};
use crate::runtime::metrics::{by_plugin, by_plugin_and};

/// Nothing watches another's object, so its removal has to be polled for.
const CONFLICT_POLL: Duration = Duration::from_secs(15);

/// What is remembered of a parent between turns. Losing it costs at most an early retry.
#[derive(Default)]
pub struct Schedule {
    /// A hash of the parent's UID, its generation and its revision. When it changes, the rest starts afresh.
    intent: u64,
    /// A hash of all that the last reconcile left behind.
    inputs: Option<u64>,
    /// The last reconcile, under a passage with this hash, found nothing to do and read only what watches report.
    at_rest: Option<u64>,
    failures: u32,
    pace: Pace,
    /// The last reconcile failed, so only the end of its backoff or new input brings another.
    is_backing_off: bool,
    history: History,
}

impl Schedule {
    /// Whether a reconcile would only repeat the last one. This is what keeps the echo of our own status write, and
    /// a resync, from cutting a backoff short.
    fn can_skip(&self, inputs: u64, passage: u64, cause: Cause) -> bool {
        self.inputs == Some(inputs)
            && match cause {
                Cause::Change => true,
                Cause::Resync => self.is_backing_off || self.at_rest == Some(passage),
                Cause::Sweep => self.is_backing_off,
                Cause::Due => false,
            }
    }
}

impl Fleet {
    /// Returns when the parent is due again, if ever.
    pub(super) async fn take_turn(&self, name: &Name, cause: Cause) -> Option<Instant> {
        let remembered = self.schedules.lock().remove(name);
        if !self.api.may_write() {
            // Thawing sweeps, so this turn is made up for even if the pause was too short for the supervisor to see.
            self.set_frozen(true);
            return None;
        }
        let (is_synced, departed) = (self.parents.is_synced(), self.departed_jobs.lock().remove(name));
        let Some(parent) = self.parents.get(name) else {
            // A child's event can come before the parents have been listed.
            if is_synced {
                self.shared
                    .catalog
                    .publish(Owner { plugin: self.plugin.clone(), parent: name.clone() }, Entries::new());
            }
            self.related.follow(name, std::iter::empty());
            self.selected.forget_asker(name);
            self.pod_checks.forget(name);
            return self.turn_without_parent(name, remembered.unwrap_or_default()).await;
        };
        // In this order: a revision's kinds are watched before it serves, and a cache is full before it is synced.
        let assignments = self.assignments();
        let revision = assignments.loaded_for(name).filter(|_| assignments.promised(name, || parent.value()).is_none());
        let watches = self.watches_for(revision.map(|revision| &*revision.program));
        let children = children_of(&watches, &parent, &self.parents.kind);

        let intent = intent(&parent, revision);
        let mut schedule =
            remembered.filter(|old| old.intent == intent).unwrap_or(Schedule { intent, ..Schedule::default() });
        schedule.history.departed.extend(departed.into_iter().flatten());
        let subject =
            attachment::subject_of(&parent, &self.parents.kind).and_then(|subject| self.selected.get(&subject));
        let inputs = |parent: &Object, live: &[Live]| {
            hash((self.inputs(parent, live, revision), subject.as_ref().map(|subject| &subject.resource_version)))
        };
        let (passage, metrics) = (assignments.passage(&parent), &self.shared.accounts.metrics);
        // Each step of a rollout has another serial number, which matters only to the parents that it moves.
        let terms = hash(Passage { serial: 0, ..passage.clone() });
        let given = inputs(&parent, &children);
        if schedule.inputs != Some(given) {
            schedule.pace = Pace::default();
        }
        if schedule.can_skip(given, terms, cause) {
            // An alert may take a count that stands still for a host that is stuck.
            let is_counted = cause == Cause::Resync && !schedule.is_backing_off;
            metrics.reconciles.get_or_create(&by_plugin(&self.plugin)).inc_by(is_counted.into());
        } else if !schedule.history.hold(schedule.pace.next_write) {
            let (started, mut effects) = (Instant::now(), ClusterEffects::new(self, name, watches));
            let is_listed = |revision: &&Arc<LoadedRevision>| {
                let is_known = |kind: &Kind| effects.watch(kind).is_some() || !revision.rules.cluster.serves(kind);
                revision.program.description.child_kinds().iter().all(is_known)
            };
            let serving =
                revision.filter(is_listed).cloned().map_or_else(|| assignments.unloaded(name), Serving::Loaded);
            let settings = Settings {
                parent_kind: &self.parents.kind,
                manager: self.api.manager(),
                backoff: self.shared.tuning.backoff,
                keeps_order: true,
                skips_delays: false,
                passage: &passage,
            };
            schedule.history.due = None;
            let version = parent.resource_version.clone();
            let outcome =
                Reconcile::new(&mut effects, &mut schedule.history, settings, serving, parent, children).run().await;
            effects.owner_kind_retry.into_iter().for_each(|time| schedule.history.again_by(time));
            if outcome.parent.resource_version != version {
                schedule.pace.note_write();
            }
            schedule.inputs = Some(inputs(&outcome.parent, &outcome.live));
            // The watch doesn't report the host's own writes. And those may have failed.
            let is_costly = effects.is_costly(false) || status::is_costly(&outcome.parent);
            self.queue.set_costly(name, is_costly && self.parents.get(name).is_some());
            self.plan_next(&mut schedule, &outcome);
            let is_at_rest = outcome.end == End::Done && schedule.history.due.is_none() && !effects.is_restless;
            schedule.at_rest = (is_at_rest && !outcome.is_detached && !outcome.parent.deleting).then_some(terms);
            match &outcome.end {
                End::Failed(problem) if problem.reason == Reason::MissingRbac => {
                    self.complaints.set(name, &assignments, Some(problem.clone()))
                }
                End::Interrupted => {}
                _ => self.complaints.set(name, &assignments, None),
            }
            if outcome.is_detached && self.detach(&outcome.parent).await.is_err() {
                schedule.history.again_in(self.shared.tuning.backoff.first);
            }

            let labels = by_plugin(&self.plugin);
            metrics.reconciles.get_or_create(&labels).inc();
            metrics.reconcile_seconds.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
        }
        let due = schedule.history.due;
        self.schedules.lock().insert(name.clone(), schedule);
        due
    }

    async fn turn_without_parent(&self, name: &Name, earlier: Schedule) -> Option<Instant> {
        let attached = if self.parents.kind.is_attachment() { self.attach(name).await } else { Ok(None) };
        let problem = attached.as_ref().err().filter(|error| !matches!(error, ApiError::Withheld));
        self.complaints.set(
            name,
            &self.assignments(),
            problem.map(|error| error.problem("attach to it, or clean up after it")),
        );
        let wait = attached.unwrap_or_else(|error| {
            self.was_forbidden.fetch_or(error.is_lack_of_rights(), Ordering::Relaxed);
            let failures = earlier.failures.saturating_add(1);
            self.schedules.lock().insert(name.clone(), Schedule { failures, ..Schedule::default() });
            Some(self.shared.tuning.backoff.after(failures))
        });
        Some(Instant::now() + wait?)
    }

    fn plan_next(&self, schedule: &mut Schedule, outcome: &Outcome) {
        let backoff = self.shared.tuning.backoff;
        schedule.is_backing_off = matches!(outcome.end, End::Failed(_));
        let problem = match &outcome.end {
            End::Done => {
                schedule.failures = 0;
                // The plugin may go on from the children and the status, so it gets to see what was just written.
                if outcome.is_render_outdated {
                    schedule.history.again_in(Duration::ZERO);
                }
                let related = outcome.needed.iter().flat_map(|needed| &needed.related).flat_map(|(_, found)| found);
                let read = Object::versions(related.map(|live| &*live.object));
                if let Some(wait) = schedule.pace.next_step(outcome.is_status_moving, read, backoff) {
                    schedule.history.again_in(wait);
                }
                return;
            }
            End::Waiting => return schedule.inputs = None,
            End::Interrupted => return schedule.history.again_in(backoff.first),
            End::Failed(problem) => problem,
        };
        tracing::debug!("failed: {problem}");
        let labels = by_plugin_and(&self.plugin, "reason", problem.reason.as_str());
        self.shared.accounts.metrics.reconcile_errors.get_or_create(&labels).inc();
        schedule.failures = schedule.failures.saturating_add(1);
        let mut wait = backoff.after(schedule.failures);
        match problem.reason {
            Reason::InvalidSpec => return,
            Reason::ChildConflict | Reason::SecretLost => (schedule.inputs, wait) = (None, wait.min(CONFLICT_POLL)),
            Reason::Forbidden | Reason::MissingRbac => self.was_forbidden.store(true, Ordering::Relaxed),
            _ => {}
        }
        schedule.history.again_in(wait);
    }

    /// Changes when anything that a reconcile reads does.
    fn inputs(&self, parent: &Object, live: &[Live], revision: Option<&Arc<LoadedRevision>>) -> u64 {
        let children =
            live.iter().map(|live| &*live.object).filter(|child| child.belongs_to(parent, &self.parents.kind));
        hash((intent(parent, revision), &parent.resource_version, Object::versions(children)))
    }
}

/// Changes when someone asks for something new.
fn intent(parent: &Object, revision: Option<&Arc<LoadedRevision>>) -> u64 {
    let revision = revision.map(|revision| {
        (&revision.id, Arc::as_ptr(&revision.program), &revision.rules.grants, &revision.rules.cluster)
    });
    hash((&parent.uid, parent.generation, revision))
}
