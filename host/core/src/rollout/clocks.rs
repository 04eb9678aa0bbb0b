//! How long each moved parent has been waited for.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use super::Member;
use crate::revision::id::{ParentTag, RevisionId};

/// The part of the state that a new leader starts afresh. Waits then begin again, so a failover only lengthens them.
#[derive(Debug, Clone, Default)]
pub struct Clocks {
    pub(super) by_move: HashMap<(RevisionId, ParentTag), Clock>,
    /// Since when the wave has been full, with every witness Ready.
    pub(super) calm_since: Option<Duration>,
    /// The tags in the placement whose parents existed at the last step.
    pub(super) seen: HashSet<ParentTag>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Clock {
    pub(super) moved: Duration,
    /// [`Member::generations`] when it was last known to be Ready.
    pub(super) proven: Option<i64>,
    /// The generations that it has been Ready with without a break, and since when.
    steady: Option<(i64, Duration)>,
    pub(super) last_ready: Duration,
    /// When it first stopped being Ready, unless it has been through a whole bake since.
    pub(super) doubted: Option<Duration>,
}

impl Clock {
    /// A child is scaled a moment before its parent's status says so. Taking that moment's Ready for the new size
    /// would make the scaling look like a crash.
    pub(super) fn observe(&mut self, ready_with: Option<i64>, now: Duration, bake: Duration) {
        const SETTLED: Duration = Duration::from_secs(2);
        self.steady = ready_with
            .map(|generations| self.steady.filter(|(steady, _)| *steady == generations).unwrap_or((generations, now)));
        let Some((generations, since)) = self.steady else { return };
        self.last_ready = now;
        if self.proven.is_none() || now - since >= SETTLED {
            self.proven = Some(generations);
        }
        if now - since >= bake {
            self.doubted = None;
        }
    }
}

impl Clocks {
    pub(super) fn of(&mut self, revision: &RevisionId, member: &Member, now: Duration) -> &mut Clock {
        self.by_move.entry((revision.clone(), member.tag.clone())).or_insert(Clock {
            moved: now,
            proven: None,
            steady: None,
            last_ready: now,
            doubted: None,
        })
    }
}
