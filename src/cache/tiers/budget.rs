//! How long a process lets a faulty remote hold it up.
//!
//! Exchanges that fail share one timeout. Once that is spent, no thread and no
//! [`Cache`](crate::Cache) asks the remote until a pause has passed. An exchange that goes well,
//! however slowly, restores the timeout and the first pause.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::base::retry;
use crate::base::sync::locked;
use crate::store::remote::Pace;

const BYTES_PER_SECOND: u32 = 1 << 20;

/// A server that streams rubbish can't be told from one that sends a large entry until it is done.
const TIMEOUTS_FOR_ONE_OBJECT: u32 = 5;

/// A remote that fails at once, rather than slowly, is left alone after this many failures.
const FAILURES: u32 = 3;

/// So a dead remote takes at most a sixteenth of a process's time, and ever less.
const TIMEOUTS_IN_FIRST_PAUSE: u32 = 15;

/// Before jitter, which makes a pause up to twice as long.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// A length of time that threads share without a lock, which would not survive `fork`.
#[derive(Default)]
struct SharedTime(AtomicU64);

impl SharedTime {
    fn nanos(time: Duration) -> u64 {
        time.as_nanos().try_into().unwrap_or(u64::MAX)
    }

    fn get(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }

    fn set(&self, time: Duration) {
        self.0.store(Self::nanos(time), Relaxed);
    }

    fn add(&self, time: Duration) {
        self.0.fetch_add(Self::nanos(time), Relaxed);
    }

    /// Gives what it was before.
    fn raise_to(&self, time: Duration) -> Duration {
        Duration::from_nanos(self.0.fetch_max(Self::nanos(time), Relaxed))
    }
}

/// A time in which something is not tried. Each is twice as long as the last.
pub(super) struct Pause {
    first: Duration,
    since: Instant,
    /// Counted from `since`.
    until: SharedTime,
    taken: AtomicU32,
}

impl Pause {
    pub fn new(timeout: Duration) -> Self {
        Self {
            first: timeout * TIMEOUTS_IN_FIRST_PAUSE,
            since: Instant::now(),
            until: SharedTime::default(),
            taken: AtomicU32::new(0),
        }
    }

    pub fn is_on(&self) -> bool {
        self.since.elapsed() < self.until.get()
    }

    /// Starts the next pause, unless another thread just has.
    pub fn start(&self) {
        if self.is_on() {
            return;
        }
        let mut lengths = retry::pauses(self.first, LONGEST_PAUSE);
        let length = lengths.nth(self.taken.fetch_add(1, Relaxed) as usize);
        self.until.set(self.since.elapsed() + length.unwrap_or(LONGEST_PAUSE));
    }

    /// Makes the next pause as short as the first.
    pub fn reset(&self) {
        self.taken.store(0, Relaxed);
    }
}

/// One remote's account.
pub(super) struct TimeBudget {
    timeout: Duration,
    since: Instant,
    spent: SharedTime,
    /// Threads that wait side by side spend the time once. Counted from `since`.
    counted_until: SharedTime,
    failures: AtomicU32,
    pause: Pause,
    /// What started the pause. Never waited for.
    cause: Mutex<String>,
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
        Self {
            timeout,
            since: Instant::now(),
            spent: SharedTime::default(),
            counted_until: SharedTime::default(),
            failures: AtomicU32::new(0),
            pause: Pause::new(timeout),
            cause: Mutex::default(),
        }
    }

    fn left(&self) -> Duration {
        self.timeout.saturating_sub(self.spent.get())
    }

    /// Why the remote is not asked just now, if it isn't.
    pub fn paused_for(&self) -> Option<String> {
        self.pause.is_on().then(|| match self.cause.try_lock() {
            Ok(cause) => cause.clone(),
            Err(_) => "the remote failed a moment ago".to_owned(),
        })
    }

    /// The time limit for an exchange that starts now.
    pub fn pace(&self) -> Pace {
        let at_most = self.timeout * TIMEOUTS_FOR_ONE_OBJECT;
        Pace { wait: self.left(), bytes_per_second: BYTES_PER_SECOND, at_most }
    }

    /// Books an exchange that went well.
    pub fn served(&self) {
        self.spent.set(Duration::ZERO);
        self.failures.store(0, Relaxed);
        self.pause.reset();
    }

    /// Books an exchange that was in vain, though the remote may serve the next.
    pub fn wasted(&self, started: Instant, why: String) {
        let now = self.since.elapsed();
        let from = started.duration_since(self.since).max(self.counted_until.raise_to(now));
        self.spent.add(now.saturating_sub(from));
        // What is left of a timeout that was nearly spent would do for no exchange.
        if self.left() <= self.timeout / 20 || self.failures.load(Relaxed) >= FAILURES {
            if let Ok(mut cause) = self.cause.try_lock() {
                *cause = why;
            }
            self.pause.start();
            // The first exchange after the pause has a whole timeout.
            self.spent.set(Duration::ZERO);
        }
    }

    /// Books an exchange that failed.
    pub fn failed(&self, started: Instant, why: String) {
        self.failures.fetch_add(1, Relaxed);
        self.wasted(started, why);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn threads_that_wait_side_by_side_spend_the_time_once() {
        let started = Instant::now() - SECOND * 50;
        let budget = TimeBudget { since: started, ..TimeBudget::new(SECOND * 100) };
        (0..16).for_each(|_| budget.wasted(started, String::new()));
        assert!((SECOND * 20..=SECOND * 50).contains(&budget.left()));
        assert_eq!(budget.paused_for(), None);
        budget.served();
        assert_eq!(budget.left(), SECOND * 100);
    }

    #[test]
    fn quick_failures_start_a_pause_only_in_a_row() {
        let budget = TimeBudget::new(SECOND * 100);
        for _ in 0..10 {
            budget.failed(Instant::now(), String::new());
            budget.served();
        }
        for number in 1..=FAILURES {
            assert_eq!(budget.paused_for(), None);
            budget.failed(Instant::now(), number.to_string());
        }
        assert_eq!(budget.paused_for().unwrap(), "3");
    }

    #[test]
    fn pauses_double_up_to_a_limit_until_the_remote_serves() {
        let pause = Pause::new(SECOND * 2);
        let assert_next_is = |seconds: u32| {
            pause.until.set(Duration::ZERO);
            pause.start();
            pause.start();
            let most = pause.since.elapsed() + SECOND * seconds * 2;
            assert!((SECOND * seconds..=most).contains(&pause.until.get()), "{seconds}");
        };
        [30, 60, 120, 240, 480, 600, 600].into_iter().for_each(assert_next_is);
        pause.reset();
        assert_next_is(30);
    }
}
