//! Whether what a reconcile has written changes what the plugin says. If not, a second one would find nothing to do.

use std::sync::Arc;

use serde_json::Value;

use super::{Effects, LoadedRevision, Outcome, Reconcile};
use crate::guest::{
    observed::Observed,
    program::{CallInput, Program, Transcript},
};

/// How many times in a row a plugin may go on from its own status at once. One that never rests, as with a counter, is
/// then slowed down by a host, and left there by a simulation.
pub const STATUS_STEPS: u8 = 10;

impl<E: Effects> Reconcile<'_, E> {
    /// `replaced` is the earlier status, if another has been written.
    pub(super) async fn render_again(
        &mut self,
        revision: &Arc<LoadedRevision>,
        is_at_rest: bool,
        replaced: Option<&Value>,
    ) {
        let Some(output) = self.output.clone() else { return };
        // These get a second reconcile in any case.
        if self.wrote_children && (!is_at_rest || revision.program.description.has_needs()) {
            return;
        }
        // That there is a status at all counts for any output. An attachment's is never shown to the plugin.
        let has_new_status =
            replaced.is_some_and(|status| !output.ignores_status || status.is_null()) && self.tie.subject.is_none();
        let has_new_children = std::mem::take(&mut self.wrote_children);
        if (has_new_children || has_new_status) && !output.is_settled {
            let again = self.call(revision, "render", Program::render, self.observed()).await;
            let differs = !again.is_ok_and(|again| again.has_content_of(&output));
            self.has_more |= differs && has_new_children;
            self.is_status_moving = differs && !has_new_children;
        }
    }

    /// Shows the status that `assess` has just given to `needs`, which decides what is read, and then to itself. If
    /// it has asked for a delay, it sees the status only after that.
    pub(super) async fn assess_again(&mut self, revision: &Arc<LoadedRevision>) {
        if self.tie.subject.is_some() || self.wrote_children || self.has_more || self.is_status_moving {
            return;
        }
        let Some((observed, said)) = self.assessed.take_if(|(_, said)| !said.is_settled) else { return };
        if revision.program.description.has_needs() {
            let again = self.call(revision, "needs", Program::needs, Observed::default()).await;
            self.is_status_moving = !again.is_ok_and(|again| again == self.stated);
        }
        if !self.is_status_moving && (said.requeue_after.is_none() || self.settings.skips_delays) {
            let again = self.call(revision, "assess", Program::assess, observed).await;
            self.is_status_moving = !again.is_ok_and(|again| again == said);
        }
    }
}

impl Outcome {
    /// Whether `assess` has said that it wouldn't go on from the status that it gave.
    pub fn is_assessment_settled(&self) -> bool {
        self.assessed.as_ref().is_some_and(|(_, said)| said.is_settled)
    }

    /// Asks `assess` whether it would say the same with that status.
    pub fn is_assessed_alike(&self, LoadedRevision { program, rules, .. }: &LoadedRevision) -> bool {
        self.assessed.as_ref().is_some_and(|(observed, said)| {
            let input = CallInput { parent: &self.parent, observed, rules };
            program.assess(input, &mut Transcript::default()).is_ok_and(|again| again == *said)
        })
    }
}
