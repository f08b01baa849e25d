//! The one way to pause and try again.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};

/// Pauses without end, each twice as long as the last, up to `longest`. Each is then stretched at
/// random by up to as much again, so that those who failed together don't come back together.
pub fn pauses(first: Duration, longest: Duration) -> impl Iterator<Item = Duration> {
    let doubling = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest);
    doubling.with_jitter().without_max_times().build()
}

/// Repeats `attempt` until it gives something, or `patience` has run out. For what another thread or
/// process of this machine is about to do.
pub fn poll<T>(patience: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    let mut pauses = pauses(Duration::from_micros(100), Duration::from_millis(10));
    loop {
        match attempt() {
            None if started.elapsed() < patience => std::thread::sleep(pauses.next()?),
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_and_differ_between_callers() {
        let four =
            || Vec::from_iter(pauses(Duration::from_secs(1), Duration::from_secs(4)).take(4));
        for (pause, least) in four().into_iter().zip([1, 2, 4, 4]) {
            assert!((least..=2 * least).contains(&pause.as_secs()), "{pause:?}");
        }
        assert_ne!(four(), four());
    }

    #[test]
    fn polling_makes_one_attempt_at_least_and_ends_at_the_first_success() {
        let mut attempts = [None, None, Some(3), Some(4)].into_iter();
        assert_eq!(poll(Duration::ZERO, || attempts.next().unwrap()), None);
        assert_eq!(poll(Duration::MAX, || attempts.next().unwrap()), Some(3));
    }
}
