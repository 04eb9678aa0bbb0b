//! What a parent's earlier reconciles leave to the next. Losing it costs at most an early repair.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::contests::Contests;
use crate::k8s::object::Object;

#[derive(Default)]
pub struct History {
    /// When the parent wants another reconcile, whatever else happens.
    pub due: Option<Instant>,
    /// Jobs that were deleted after they had ended, as they last were.
    pub departed: Vec<Arc<Object>>,
    /// The last status couldn't be stored, and an Event has said so.
    pub(super) is_status_stuck: bool,
    pub(super) contests: Contests,
}

impl History {
    pub fn again_by(&mut self, time: Instant) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }

    pub fn again_in(&mut self, wait: Duration) {
        self.again_by(Instant::now() + wait);
    }

    /// A child has followed so much news that the next reconcile must wait.
    pub fn held_until(&self) -> Option<Instant> {
        self.contests.next_following().filter(|time| *time > Instant::now())
    }
}
