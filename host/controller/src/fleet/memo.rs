//! What is remembered of a parent between reconciles. Losing it costs at most an early retry.

use std::time::Instant;

use operon_core::backoff::Repairs;

use crate::queue::Cause;

#[derive(Default)]
pub struct Memo {
    /// A digest of the parent's UID, its generation and the revision. When it changes, the rest starts afresh.
    pub intent: u64,
    /// A digest of all that the last reconcile was given.
    pub inputs: Option<u64>,
    pub failures: u32,
    /// The last reconcile failed, so only `due` or new input brings another.
    pub holding: bool,
    pub due: Option<Instant>,
    /// A digest of the parent's labels and annotations when a child was last written.
    pub marks: u64,
    pub contests: Vec<Contest>,
}

/// The recent writes to one child.
pub struct Contest {
    pub key: String,
    pub repairs: Repairs,
    /// Who changed which field, as far as the last repair showed.
    pub rival: Option<String>,
}

impl Memo {
    /// Whether a reconcile would only repeat the last one. This is what keeps the echo of our own status write, and
    /// a resync, from cutting a backoff short.
    pub fn can_skip(&self, inputs: u64, cause: Cause) -> bool {
        self.inputs == Some(inputs)
            && match cause {
                Cause::Change => true,
                Cause::Sweep => self.holding,
                Cause::Due => false,
            }
    }

    pub fn contest(&self, key: &str) -> Option<&Contest> {
        self.contests.iter().find(|contest| contest.key == key)
    }

    pub fn record(&mut self, contest: Contest) {
        self.contests.retain(|earlier| earlier.key != contest.key);
        // Every parent has one of these lists, so none gets room to spare.
        self.contests.reserve_exact(1);
        self.contests.push(contest);
    }

    pub fn again_by(&mut self, time: Instant) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }
}
