//! What one reconcile knows: its parent, and the children as the caches and its own requests have shown them.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Call, Effects, Event, History, LoadedRevision, Serving,
    effects::Export,
    outgoing::Outgoing,
    passage::{Crossing, Passage},
    runs::Runs,
    subject::Tie,
};
use crate::{
    backoff::Backoff,
    guest::{
        assessment::Assessment, needs::Needs, observed::Observed, output::Output, program::Transcript, redact::Redactor,
    },
    k8s::{
        kind::{Address, Kind},
        object::{Live, Object},
        rejection::{ApiError, Meaning},
        request::Request,
    },
    problem::Problem,
};

/// What a reconcile is told, and doesn't change.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub parent_kind: &'a Kind,
    pub manager: &'a str,
    /// Of the repairs to a child that keeps changing.
    pub backoff: Backoff,
    /// Whether a child waits for those that it comes after. A preview can't tell when they would be ready.
    pub keeps_order: bool,
    /// Whether a delay that `assess` asks for is over at once. A preview is of where the parent ends up.
    pub skips_delays: bool,
    pub passage: &'a Passage,
}

/// How a reconcile ended.
#[derive(Debug, Clone, PartialEq)]
pub enum End {
    /// All that can be done now has been, which needn't mean that the parent is Ready.
    Done,
    /// Nothing can be done, and a watch will say when.
    Waiting,
    /// The API server asked us to slow down, or things kept changing. That is no fault of the parent's.
    Interrupted,
    Failed(Problem),
}

pub struct Outcome {
    pub end: End,
    /// These two as they were last seen.
    pub parent: Arc<Object>,
    pub live: Vec<Live>,
    /// What the plugin asked for, if that was found. Its `live` is empty.
    pub needed: Option<Observed>,
    /// Of `render`, or of `finalize`, if that was called and succeeded.
    pub output: Option<Arc<Output>>,
    /// The keys of the children that had to wait.
    pub waiting: Vec<String>,
    /// A child was written that the plugin hasn't seen and may depend on, or there is more to write.
    pub is_render_outdated: bool,
    /// The plugin answers differently once it sees the status that has just been written.
    pub is_status_moving: bool,
    /// What `assess` was last shown after the writes, and what it said.
    pub(crate) assessed: Option<(Observed, Assessment)>,
    /// What the parent stands for, if it is an attachment.
    pub subject: Option<Live>,
    /// Its revision doesn't select that, and nothing is left that the parent is needed for.
    pub is_detached: bool,
    /// Knows every secret value that the reconcile saw.
    pub redactor: Redactor,
}

/// Leaves an attempt early.
#[derive(Debug)]
pub(super) enum Stop {
    /// Something wasn't as we saw it. The reconcile now knows better, and starts over.
    LookAgain,
    With(End),
}

impl From<End> for Stop {
    fn from(end: End) -> Self {
        Self::With(end)
    }
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        End::Failed(problem).into()
    }
}

pub struct Reconcile<'a, E> {
    pub(super) effects: &'a mut E,
    pub(super) history: &'a mut History,
    pub(super) settings: Settings<'a>,
    pub(super) serving: Serving,
    pub(super) parent: Arc<Object>,
    pub(super) needed: Option<Observed>,
    pub(super) output: Option<Arc<Output>>,
    pub(super) waiting: Vec<String>,
    pub(super) wrote_children: bool,
    /// The receipts of this reconcile's applies, by child key, so that starting over repeats none.
    pub(super) unreported: BTreeMap<String, String>,
    pub(super) redactor: Redactor,
    pub(super) crossing: Crossing,
    pub(super) runs: Runs,
    pub(super) outgoing: Outgoing,
    /// The children that have left this output, and are yet to be deleted.
    pub(super) dropped: Vec<Live>,
    /// Admission has refused a child, which another child may mend.
    pub(super) is_unadmitted: bool,
    /// Something can be written once the status is stored.
    pub(super) has_more: bool,
    /// These two as in the [`Outcome`].
    pub(super) is_status_moving: bool,
    pub(super) assessed: Option<(Observed, Assessment)>,
    /// What `needs` last said.
    pub(super) stated: Needs,
    /// What the plugin is given in the parent's place, on the way back to a revision that can't render its spec.
    pub(super) stand_in: Option<Arc<Object>>,
    pub(super) tie: Tie,
    /// The API server has shown, during this reconcile, that `parent` is current.
    confirmed: bool,
    /// Starts as the parent's cached children. `None` is an object known to be absent.
    seen: Vec<(Address, Option<Arc<Object>>)>,
}

impl<'a, E: Effects> Reconcile<'a, E> {
    pub fn new(
        effects: &'a mut E,
        history: &'a mut History,
        settings: Settings<'a>,
        serving: Serving,
        parent: Arc<Object>,
        children: Vec<Live>,
    ) -> Self {
        Self {
            effects,
            history,
            settings,
            serving,
            redactor: Redactor::about(&parent.name),
            parent,
            needed: None,
            output: None,
            waiting: Vec::new(),
            wrote_children: false,
            unreported: BTreeMap::new(),
            runs: Runs::new(),
            outgoing: Outgoing::default(),
            dropped: Vec::new(),
            is_unadmitted: false,
            has_more: false,
            is_status_moving: false,
            assessed: None,
            stated: Needs::default(),
            crossing: Crossing::default(),
            stand_in: None,
            tie: Tie::default(),
            confirmed: false,
            seen: children.into_iter().map(|live| (live.address(), Some(live.object))).collect(),
        }
    }

    pub(super) fn end(self, end: End) -> Outcome {
        let live = self.live();
        let Self { parent, needed, output, waiting, wrote_children, has_more, assessed, redactor, tie, .. } = self;
        let (is_render_outdated, is_detached) = (wrote_children || has_more, tie.is_undone && end == End::Done);
        Outcome {
            end,
            parent,
            live,
            needed,
            output,
            waiting,
            is_render_outdated,
            is_status_moving: self.is_status_moving,
            assessed,
            subject: tie.subject,
            is_detached,
            redactor,
        }
    }

    pub(super) fn live(&self) -> Vec<Live> {
        self.seen
            .iter()
            .filter_map(|(address, object)| Some(Live { kind: address.kind.clone(), object: object.clone()? }))
            .collect()
    }

    pub(super) fn observed(&self) -> Observed {
        let mut live = self.live();
        self.add_tidied_jobs(&mut live, None);
        self.outgoing.hide_replaced(&mut live);
        Observed { live, ..self.needed.clone().unwrap_or_default() }
    }

    /// What `assess` is shown. A child that is on its way out, or only kept for its data, says nothing of the parent's
    /// health.
    pub(super) fn judged_by(&self, output: &Output) -> Observed {
        let mut live = self.live();
        live.retain(|live| {
            let address = live.address();
            output.wants(live) || !(self.crossing.keeps(&address) || self.dropped.iter().any(|old| old.is_at(&address)))
        });
        self.add_tidied_jobs(&mut live, Some(output));
        Observed { live, ..self.needed.clone().unwrap_or_default() }.judged_by(output)
    }

    /// Adds whatever the caches hold under this name, whoever owns it.
    pub(super) fn look_at(&mut self, address: &Address) {
        if !self.seen.iter().any(|(seen, _)| seen.is(address)) {
            self.seen.push((address.clone(), self.effects.cached(address)));
        }
    }

    pub(super) fn seen_at(&self, address: &Address) -> Option<Arc<Object>> {
        self.seen.iter().find(|(seen, _)| seen.is(address)).and_then(|(_, object)| object.clone())
    }

    pub(super) fn learn(&mut self, address: &Address, object: Option<Arc<Object>>) {
        self.seen.retain(|(seen, _)| !seen.is(address));
        self.seen.push((address.clone(), object));
    }

    pub(super) async fn read_child(&mut self, address: &Address) -> Result<Option<Arc<Object>>, Stop> {
        let read = self.effects.read(address).await;
        let object = read.map_err(|error| self.stop(&error, error.problem(&format!("read {address}"))))?;
        self.learn(address, object.clone());
        Ok(object)
    }

    /// Reads a child afresh after a precondition failed.
    pub(super) async fn look_again(&mut self, address: &Address) -> Stop {
        self.read_child(address).await.err().unwrap_or(Stop::LookAgain)
    }

    /// No child is written on the word of a cache: the parent may have been changed, paused or deleted since.
    pub(super) async fn confirm_parent(&mut self) -> Result<(), Stop> {
        if !self.confirmed {
            self.read_parent().await?;
        }
        self.confirm_subject().await
    }

    /// Whether the children are on their way out, all of them.
    pub(super) fn is_leaving(&self) -> bool {
        self.parent.deleting || self.tie.is_loose
    }

    async fn read_parent(&mut self) -> Result<(), Stop> {
        let current = self.effects.read(&self.parent.address(self.settings.parent_kind)).await;
        let current = current.map_err(|error| self.stop(&error, error.problem("read the parent")))?;
        let current = current.filter(|current| current.uid == self.parent.uid).ok_or(End::Waiting)?;
        let is_same = current.resource_version == self.parent.resource_version;
        (self.parent, self.confirmed) = (current, true);
        if is_same { Ok(()) } else { Err(Stop::LookAgain) }
    }

    pub(super) async fn set_finalizer(&mut self, present: bool) -> Result<(), Stop> {
        if self.parent.has_finalizer() == present {
            return Ok(());
        }
        self.patch_parent(&self.parent.finalizer_patch(present), "change the finalizer").await
    }

    /// `doing` completes "can't …".
    pub(super) async fn patch_parent(&mut self, patch: &serde_json::Value, doing: &str) -> Result<(), Stop> {
        let (kind, seen) = (self.settings.parent_kind, self.parent.clone());
        self.write_parent(Request::Patch { kind, seen: &seen, patch }, |error| error.problem(doing)).await
    }

    /// The write is guarded by the parent's version, so its success confirms the parent.
    pub(super) async fn write_parent(
        &mut self,
        request: Request<'_>,
        explain: impl FnOnce(&ApiError) -> Problem,
    ) -> Result<(), Stop> {
        match self.effects.write(request).await {
            Ok(stored) => {
                (self.parent, self.confirmed) = (stored, true);
                Ok(())
            }
            Err(error) if error.is_not_found() => Err(End::Waiting.into()),
            Err(error) if error.meaning() == Meaning::Stale => self.read_parent().await.and(Err(Stop::LookAgain)),
            Err(error) => Err(self.stop(&error, explain(&error))),
        }
    }

    /// `problem` is what to report if the error is one to report.
    pub(super) fn stop(&self, error: &ApiError, mut problem: Problem) -> Stop {
        if matches!(error, ApiError::Withheld) || error.meaning() == Meaning::Throttled {
            return End::Interrupted.into();
        }
        self.redactor.scrub(&mut problem.message);
        problem.into()
    }

    /// A child's name may come from a Secret, so the message is masked.
    pub(super) fn tell(&mut self, reason: &str, message: &str) {
        let mut message = message.to_owned();
        self.redactor.scrub(&mut message);
        self.effects.announce(&self.parent, Event { is_warning: false, reason, message: &message });
    }

    pub(super) fn warn(&mut self, reason: &str, message: &str) {
        self.effects.announce(&self.parent, Event { is_warning: true, reason, message });
    }

    pub(super) async fn call<T: Send + 'static>(
        &mut self,
        revision: &Arc<LoadedRevision>,
        name: &'static str,
        export: Export<T>,
        observed: Observed,
    ) -> Result<T, Problem> {
        let transcript = Transcript { redactor: std::mem::take(&mut self.redactor), ..Transcript::default() };
        let parent = self.stand_in.as_ref().unwrap_or(&self.parent).clone();
        let observed = Observed { subject: self.tie.subject.clone(), ..observed };
        let call = Call { name, export, revision: revision.clone(), parent, observed, transcript };
        let (result, transcript) = self.effects.call(call).await;
        self.redactor = transcript.redactor;
        result
    }
}
