//! Times, for people and for JSON.

use std::time::{Duration, SystemTime};

/// Seconds since 1970.
pub fn unix(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

pub fn millis(length: Duration) -> f64 {
    length.as_micros() as f64 / 1e3
}

/// A length of time, in the largest unit that fits.
pub fn length(length: Duration) -> String {
    let seconds = length.as_secs_f64();
    let units = [(86_400.0, "d"), (3_600.0, "h"), (60.0, "min"), (1.0, "s")];
    match units.into_iter().find(|(unit, _)| seconds >= *unit) {
        Some((unit, name)) => format!("{:.1} {name}", seconds / unit),
        None => format!("{} ms", length.as_millis()),
    }
}

/// How long ago it was so many `seconds` since 1970.
pub fn ago(seconds: u64) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{} ago", length(now.saturating_sub(Duration::from_secs(seconds))))
}
