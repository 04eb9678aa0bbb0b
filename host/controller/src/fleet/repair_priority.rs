//! Repairs go ahead of a fleet's other requests, which could otherwise keep the API server's queues full.

use std::time::Duration;

use tokio::sync::watch;

/// So that a repair that hangs, or an endless run of them, only slows the rest.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// Counts the repairs that are under way.
#[derive(Default)]
pub struct RepairPriority(watch::Sender<usize>);

pub struct Claim<'a>(&'a RepairPriority);

impl RepairPriority {
    pub fn claim(&self) -> Claim<'_> {
        self.0.send_modify(|claims| *claims += 1);
        Claim(self)
    }

    pub async fn give_way(&self) {
        if *self.0.borrow() > 0 {
            let _ = tokio::time::timeout(LONGEST_WAIT, self.0.subscribe().wait_for(|claims| *claims == 0)).await;
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|claims| *claims -= 1);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn others_wait_for_a_repair_but_not_for_long() {
        for (lasts, expected) in [(30, 30), (5000, 100)] {
            let (priority, started) = (RepairPriority::default(), Instant::now());
            let claim = priority.claim();
            let repair = async move {
                sleep(Duration::from_millis(lasts)).await;
                drop(claim);
            };
            let other = async {
                priority.give_way().await;
                started.elapsed().as_millis()
            };
            assert_eq!(tokio::join!(repair, other).1, expected);
        }
    }
}
