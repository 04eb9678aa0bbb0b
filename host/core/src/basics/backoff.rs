//! How long to wait before trying again.

use std::time::{Duration, Instant};

#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub max: Duration,
}

impl Backoff {
    /// The wait after this many failures in a row.
    pub fn after(&self, failures: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(self.max)
    }
}

/// Slows the repairs of a child that something keeps changing back.
#[derive(Debug, Clone, Copy)]
pub struct Repairs {
    count: u32,
    last: Instant,
}

impl Repairs {
    /// This many in a row are made at once.
    const FREE: u32 = 5;
    /// A child that stays as we left it for this long, beyond the wait, is no longer contested.
    const PEACE: Duration = Duration::from_secs(60);

    /// Counts a repair that was made at `now`.
    pub fn count(earlier: Option<Self>, now: Instant, backoff: &Backoff) -> Self {
        let recent = earlier.filter(|earlier| !earlier.is_over(now, backoff));
        Self { count: recent.map_or(0, |recent| recent.count).saturating_add(1), last: now }
    }

    /// When the next repair may be made.
    pub fn next(&self, backoff: &Backoff) -> Instant {
        match self.count.checked_sub(Self::FREE) {
            Some(beyond) => self.last + backoff.after(beyond + 1),
            None => self.last,
        }
    }

    pub fn is_slowed(&self) -> bool {
        self.count >= Self::FREE
    }

    pub fn is_over(&self, now: Instant, backoff: &Backoff) -> bool {
        now > self.next(backoff) + Self::PEACE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), max: Duration::from_secs(300) };

    #[test]
    fn waits_double_from_the_first_to_the_longest() {
        assert_eq!(
            [1, 2, 3, 9, 10, u32::MAX].map(|failures| BACKOFF.after(failures).as_secs()),
            [1, 2, 4, 256, 300, 300]
        );
    }

    #[test]
    fn repairs_slow_down_in_a_fight_and_recover_in_peace() {
        let (mut now, mut repairs, mut waits) = (Instant::now(), None, Vec::new());
        for _ in 0..8 {
            let counted = Repairs::count(repairs, now, &BACKOFF);
            waits.push((counted.next(&BACKOFF) - now).as_secs());
            (now, repairs) = (counted.next(&BACKOFF), Some(counted));
        }
        assert_eq!(waits, [0, 0, 0, 0, 1, 2, 4, 8]);
        now += Duration::from_secs(61);
        assert_eq!(Repairs::count(repairs, now, &BACKOFF).next(&BACKOFF), now);
    }
}
