//! Slows all calls down after a 429, and speeds them up again as they succeed.
//!
//! NetBird does not say how long to wait. Its default limit lets one call through every ten seconds.

use parking_lot::Mutex;
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

const FIRST_GAP: Duration = Duration::from_millis(500);
const LONGEST_GAP: Duration = Duration::from_secs(20);
/// Below this, calls go unpaced again.
const SHORTEST_GAP: Duration = Duration::from_millis(20);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Throttle {
    /// It is fair, so calls keep their order.
    line: tokio::sync::Mutex<()>,
    pace: Mutex<Option<Pace>>,
}

#[derive(Clone, Copy)]
struct Pace {
    gap: Duration,
    next_call: Instant,
    slowed: Instant,
}

impl Throttle {
    pub async fn turn(&self) {
        let _first = self.line.lock().await;
        while let Some(next_call) = self.claim() {
            sleep_until(next_call).await;
        }
    }

    /// Takes the present turn, or returns when the next one is.
    fn claim(&self) -> Option<Instant> {
        let (mut pace, now) = (self.pace.lock(), Instant::now());
        let pace = pace.as_mut()?;
        if pace.next_call > now {
            return Some(pace.next_call);
        }
        pace.next_call = now + pace.gap;
        None
    }

    /// Calls that were under way together count as one refusal.
    pub fn refused(&self, sent: Instant, retry_after: Option<Duration>) {
        let (mut pace, now) = (self.pace.lock(), Instant::now());
        if pace.is_some_and(|pace| sent < pace.slowed) {
            return;
        }
        let gap = pace.map_or(FIRST_GAP, |pace| (pace.gap * 2).clamp(FIRST_GAP, LONGEST_GAP));
        let pause = gap.max(retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER));
        *pace = Some(Pace { gap, next_call: now + pause, slowed: now });
    }

    pub fn admitted(&self) {
        let mut pace = self.pace.lock();
        *pace = pace
            .map(|pace| Pace { gap: pace.gap.mul_f64(0.85), ..pace })
            .filter(|pace| pace.gap >= SHORTEST_GAP);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn wait(throttle: &Throttle) -> Duration {
        let before = Instant::now();
        throttle.turn().await;
        before.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn it_finds_the_servers_rate_and_wastes_few_calls() {
        let (throttle, started) = (Throttle::default(), Instant::now());
        let (mut served, mut refused) = (0, 0);
        while started.elapsed() < Duration::from_secs(3600) {
            throttle.turn().await;
            if served < started.elapsed().as_secs() / 10 {
                served += 1;
                throttle.admitted();
            } else {
                refused += 1;
                throttle.refused(Instant::now(), None);
            }
        }
        assert!(served > 340 && refused < served / 3, "{served} served, {refused} refused");
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_of_refusals_counts_once_and_is_forgotten() {
        let (throttle, sent) = (Throttle::default(), Instant::now());
        tokio::time::advance(Duration::from_millis(5)).await;
        (0..16).for_each(|_| throttle.refused(sent, None));
        assert_eq!(wait(&throttle).await, FIRST_GAP);
        (0..20).for_each(|_| throttle.admitted());
        assert_eq!(wait(&throttle).await, Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn retry_after_is_honoured_within_reason() {
        for (asked, waited) in [(7, 7), (u64::MAX, 300)] {
            let throttle = Throttle::default();
            throttle.refused(Instant::now(), Some(Duration::from_secs(asked)));
            assert_eq!(wait(&throttle).await.as_secs(), waited);
        }
    }
}
