//! How long a process lets a faulty remote hold it up.
//!
//! Exchanges that fail share one timeout. Once that is spent, no thread and no
//! [`Cache`](crate::Cache) asks the remote until a pause has passed. An exchange that goes well,
//! however slowly, restores the timeout and the first pause.

use std::collections::BTreeMap;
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

/// A time in which something is not tried. Each is twice as long as the last.
#[derive(Default)]
pub(super) struct Pause {
    until: Option<Instant>,
    taken: usize,
}

impl Pause {
    pub fn is_on(&self) -> bool {
        self.until.is_some_and(|until| Instant::now() < until)
    }

    /// Starts the next pause for a remote with this `timeout`, unless another thread just has.
    pub fn start(&mut self, timeout: Duration) {
        if !self.is_on() {
            let mut lengths = retry::pauses(timeout * TIMEOUTS_IN_FIRST_PAUSE, LONGEST_PAUSE);
            self.until = lengths.nth(self.taken).map(|length| Instant::now() + length);
            self.taken += 1;
        }
    }

    /// Makes the next pause as short as the first.
    pub fn reset(&mut self) {
        self.taken = 0;
    }
}

/// One remote's account.
#[derive(Default)]
pub(super) struct TimeBudget {
    timeout: Duration,
    spent: Duration,
    /// Threads that wait side by side spend the time once.
    counted_until: Option<Instant>,
    failures: u32,
    pause: Pause,
    /// What started the pause.
    cause: String,
}

impl TimeBudget {
    /// This process's account for the remote of this name.
    pub fn of(remote: String, timeout: Duration) -> Arc<Mutex<Self>> {
        type Accounts = BTreeMap<(String, Duration), Arc<Mutex<TimeBudget>>>;
        static ALL: Mutex<Accounts> = Mutex::new(BTreeMap::new());
        let new = || Arc::new(Mutex::new(Self::new(timeout)));
        locked(&ALL).entry((remote, timeout)).or_insert_with(new).clone()
    }

    pub fn new(timeout: Duration) -> Self {
        Self { timeout, ..Self::default() }
    }

    fn left(&self) -> Duration {
        self.timeout.saturating_sub(self.spent)
    }

    /// The time limit for an exchange that starts now, or why there is to be none.
    pub fn pace(&self) -> Result<Pace, String> {
        if self.pause.is_on() {
            return Err(self.cause.clone());
        }
        let at_most = self.timeout * TIMEOUTS_FOR_ONE_OBJECT;
        Ok(Pace { wait: self.left(), bytes_per_second: BYTES_PER_SECOND, at_most })
    }

    /// Books an exchange that went well.
    pub fn served(&mut self) {
        self.spent = Duration::ZERO;
        self.failures = 0;
        self.pause.reset();
    }

    /// Books an exchange that was in vain, though the remote may serve the next.
    pub fn wasted(&mut self, started: Instant, why: String) {
        self.spent += started.max(self.counted_until.unwrap_or(started)).elapsed();
        self.counted_until = Some(Instant::now());
        // What is left of a timeout that was nearly spent would do for no exchange.
        if self.left() <= self.timeout / 20 || self.failures >= FAILURES {
            self.cause = why;
            self.pause.start(self.timeout);
            // The first exchange after the pause has a whole timeout.
            self.spent = Duration::ZERO;
        }
    }

    /// Books an exchange that failed.
    pub fn failed(&mut self, started: Instant, why: String) {
        self.failures += 1;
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
        let mut budget = TimeBudget::new(SECOND * 100);
        (0..16).for_each(|_| budget.wasted(started, String::new()));
        assert!((SECOND * 20..=SECOND * 50).contains(&budget.pace().unwrap().wait));
        budget.served();
        assert_eq!(budget.left(), SECOND * 100);
    }

    #[test]
    fn quick_failures_start_a_pause_only_in_a_row() {
        let mut budget = TimeBudget::new(SECOND * 100);
        for _ in 0..10 {
            budget.failed(Instant::now(), String::new());
            budget.served();
        }
        for number in 1..=FAILURES {
            assert!(budget.pace().is_ok());
            budget.failed(Instant::now(), number.to_string());
        }
        assert_eq!(budget.pace().unwrap_err(), "3");
    }

    #[test]
    fn pauses_double_up_to_a_limit_until_the_remote_serves() {
        let assert_next_is = |pause: &mut Pause, seconds: u32| {
            let least = Instant::now() + SECOND * seconds;
            pause.start(SECOND * 2);
            pause.start(SECOND * 2);
            let most = Instant::now() + SECOND * seconds * 2;
            assert!((least..=most).contains(&pause.until.take().unwrap()), "{seconds}");
        };
        let mut pause = Pause::default();
        for seconds in [30, 60, 120, 240, 480, 600, 600] {
            assert_next_is(&mut pause, seconds);
        }
        pause.reset();
        assert_next_is(&mut pause, 30);
    }
}
