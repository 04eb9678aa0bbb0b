//! What a parent's earlier reconciles leave to the next. Losing it costs at most an early repair.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{backoff::Repairs, k8s::object::Object};

#[derive(Default)]
pub struct History {
    /// When the parent wants another reconcile, whatever else happens.
    pub due: Option<Instant>,
    /// Jobs that were deleted after they had ended, as they last were.
    pub departed: Vec<Arc<Object>>,
    /// The last status couldn't be stored, and an Event has said so.
    pub(super) is_status_stuck: bool,
    /// A hash of the parent's labels and annotations when a child was last written.
    marks: u64,
    contests: Vec<Contest>,
}

/// The recent writes to one child.
pub(super) struct Contest {
    pub key: String,
    pub repairs: Repairs,
    /// Who changed which field, as far as the last repair showed.
    pub rival: Option<String>,
}

impl History {
    pub fn again_by(&mut self, time: Instant) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }

    pub fn again_in(&mut self, wait: Duration) {
        self.again_by(Instant::now() + wait);
    }

    /// New labels or annotations end every contest: they don't raise the generation, and a plugin may render from them.
    pub(super) fn notice_marks(&mut self, parent: &Object) {
        let (metadata, mut hasher) = (parent.part("metadata"), DefaultHasher::new());
        (&metadata["labels"], &metadata["annotations"]).hash(&mut hasher);
        if std::mem::replace(&mut self.marks, hasher.finish()) != self.marks {
            self.contests.clear();
        }
    }

    pub(super) fn contest(&self, key: &str) -> Option<&Contest> {
        self.contests.iter().find(|contest| contest.key == key)
    }

    pub(super) fn record(&mut self, contest: Contest) {
        self.contests.retain(|earlier| earlier.key != contest.key);
        // Every parent has one of these lists, so none gets room to spare.
        self.contests.reserve_exact(1);
        self.contests.push(contest);
    }
}
