//! Slows down a parent whose status keeps changing while its spec and its children stay the same.

use std::time::{Duration, Instant};

use operon_core::{backoff::Backoff, reconcile::STATUS_STEPS};

/// The shortest delay that a plugin can ask for, too.
const SPACING: Duration = Duration::from_secs(1);

/// It starts afresh when someone else changes the parent or a child.
#[derive(Default)]
pub struct Pace {
    /// How many times in a row the plugin has gone on from its own status.
    steps: u8,
    /// A hash of the versions of what it read in those.
    read: u64,
    writes: u8,
    pub next_write: Option<Instant>,
}

impl Pace {
    /// How long to wait before the plugin sees the status that it has just given, if it would go on from that.
    pub fn next_step(&mut self, is_moving: bool, read: u64, backoff: Backoff) -> Option<Duration> {
        if std::mem::replace(&mut self.read, read) != read {
            self.steps = 0;
        }
        self.steps = if is_moving { self.steps.saturating_add(1) } else { 0 };
        let excess = self.steps.saturating_sub(STATUS_STEPS);
        if excess == 1 {
            tracing::warn!("The plugin has gone on from its own status {STATUS_STEPS} times. Further steps back off");
        }
        is_moving.then(|| if excess == 0 { Duration::ZERO } else { backoff.after(excess.into()) })
    }

    /// A write can come back through the watch on what the plugin reads, from this parent or by way of another.
    pub fn note_write(&mut self) {
        self.writes = self.writes.saturating_add(1);
        self.next_write = (self.writes > STATUS_STEPS).then(|| Instant::now() + SPACING);
    }
}
