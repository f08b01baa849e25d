//! How long a process lets its remote hold it up: one timeout in all.
//!
//! Each exchange has an allowance: a tenth of the timeout, and time for the bytes that it moved.
//! What it takes beyond that is spent for good. Once the timeout is spent, the remote is not asked
//! again, by any thread or any [`Cache`](crate::Cache).

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::base::sync::locked;
use crate::store::remote::Pace;

const BYTES_PER_SECOND: u32 = 1 << 20;

/// A server that streams rubbish can't be told from one that sends a large entry until it is done.
const TIMEOUTS_FOR_ONE_OBJECT: u32 = 5;

/// A remote that fails at once, rather than slowly, is given up on after this many failures.
const FAILURES: u32 = 3;

/// One remote's account. It takes no lock, so it survives `fork`.
pub(super) struct TimeBudget {
    timeout: Duration,
    since: Instant,
    /// In nanoseconds.
    spent: AtomicU64,
    /// Threads that wait side by side spend the time once. In nanoseconds from `since`.
    counted_until: AtomicU64,
    verdict: OnceLock<String>,
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl TimeBudget {
    /// This process's account for the remote of this name.
    pub fn of(remote: String, timeout: Duration) -> Arc<Self> {
        static ALL: Mutex<BTreeMap<(String, Duration), Arc<TimeBudget>>> =
            Mutex::new(BTreeMap::new());
        let mut all = locked(&ALL);
        all.entry((remote, timeout)).or_insert_with(|| Arc::new(Self::new(timeout))).clone()
    }

    fn new(timeout: Duration) -> Self {
        let (spent, counted_until, verdict) = Default::default();
        Self { timeout, since: Instant::now(), spent, counted_until, verdict }
    }

    fn left(&self) -> Duration {
        self.timeout.saturating_sub(Duration::from_nanos(self.spent.load(Relaxed)))
    }

    /// Why the remote is no longer asked, if it isn't.
    pub fn verdict(&self) -> Option<&str> {
        self.verdict.get().map(String::as_str)
    }

    /// The time limit for an exchange that starts now.
    pub fn pace(&self) -> Pace {
        let at_most = self.timeout * TIMEOUTS_FOR_ONE_OBJECT;
        Pace { wait: self.left(), bytes_per_second: BYTES_PER_SECOND, at_most }
    }

    /// Books an exchange that went well, and moved `bytes`.
    pub fn served(&self, started: Instant, bytes: usize, why: impl FnOnce() -> String) {
        self.spend(started + self.timeout / 10 + self.pace().earned(bytes), Duration::ZERO, why);
    }

    /// Books an exchange that was in vain, though the remote may serve the next. It has no allowance.
    pub fn wasted(&self, started: Instant, why: impl FnOnce() -> String) {
        self.spend(started, Duration::ZERO, why);
    }

    /// Books an exchange that failed.
    pub fn failed(&self, started: Instant, why: impl FnOnce() -> String) {
        self.spend(started, self.timeout / FAILURES, why);
    }

    fn spend(&self, from: Instant, at_least: Duration, why: impl FnOnce() -> String) {
        let (from, now) = (nanos(from.duration_since(self.since)), nanos(self.since.elapsed()));
        let uncounted = match from < now {
            true => now.saturating_sub(from.max(self.counted_until.fetch_max(now, Relaxed))),
            false => 0,
        };
        self.spent.fetch_add(uncounted.max(nanos(at_least)), Relaxed);
        // What is left of a timeout that was nearly spent would do for no exchange.
        if self.left() <= self.timeout / 20 {
            self.verdict.get_or_init(why);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// An account of 100 s whose clock can be set back, and a time `seconds` ago.
    fn account(seconds: u32) -> (TimeBudget, Instant) {
        let since = Instant::now() - SECOND * seconds;
        (TimeBudget { since, ..TimeBudget::new(SECOND * 100) }, since)
    }

    #[test]
    fn time_is_spent_beyond_the_allowance_and_once_for_threads_side_by_side() {
        let (budget, started) = account(50);
        budget.served(started, 100 << 20, String::new);
        assert_eq!(budget.left(), SECOND * 100);
        (0..16).for_each(|_| budget.served(started, 0, String::new));
        assert!((SECOND * 30..=SECOND * 60).contains(&budget.left()));
        assert_eq!(budget.verdict(), None);
    }

    #[test]
    fn quick_failures_end_it_too() {
        let (budget, _) = account(0);
        for number in 1..=FAILURES {
            assert_eq!(budget.verdict(), None);
            budget.failed(Instant::now(), || number.to_string());
        }
        assert_eq!(budget.verdict(), Some("3"));
    }
}
