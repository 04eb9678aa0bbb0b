//! A cap on how often something is done.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

pub struct RateLimiter {
    interval: Duration,
    burst: u32,
    paid_until: Mutex<Instant>,
}

impl RateLimiter {
    pub fn new(per_second: u32, burst: u32) -> Self {
        Self { interval: Duration::from_secs(1) / per_second.max(1), burst, paid_until: Mutex::new(Instant::now()) }
    }

    /// Turns are given in the order in which they are asked for.
    pub async fn turn(&self) {
        let now = Instant::now();
        let wait = {
            let mut paid_until = self.paid_until.lock();
            *paid_until = now.max(*paid_until) + self.interval;
            paid_until.saturating_duration_since(now + self.interval * self.burst)
        };
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_at_once_and_the_rest_at_the_rate() {
        let (limiter, started, mut times) = (RateLimiter::new(10, 2), Instant::now(), Vec::new());
        for _ in 0..5 {
            limiter.turn().await;
            times.push(started.elapsed().as_millis());
        }
        assert_eq!(times, [0, 0, 100, 200, 300]);
    }
}
