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

    /// Whether the next reconcile must wait, for `pace` or since a child has followed much news. It is then due at the
    /// end of that, and no sooner.
    pub fn hold(&mut self, pace: Option<Instant>) -> bool {
        let until = pace.max(self.contests.next_following()).filter(|time| *time > Instant::now());
        self.due = until.or(self.due);
        until.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_that_was_due_at_once_is_due_at_the_end_of_its_hold() {
        let (mut history, now) = (History::default(), Instant::now());
        history.again_by(now);
        assert_eq!((history.hold(Some(now)), history.due), (false, Some(now)));
        let later = Some(now + Duration::from_secs(3600));
        assert_eq!((history.hold(later), history.due), (true, later));
    }
}
