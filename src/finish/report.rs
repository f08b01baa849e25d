//! What `cache warm --json` and `run --report` give: a row for each program and device.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::outcome::Outcome;
use crate::cache::Served;
use crate::recipe::explain::Description;

/// How one row went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It was loaded.
    Hit,
    /// It was not in the cache.
    Miss,
    /// It can't be cached.
    Bypass,
    /// It did not build, or could not be stored.
    Failed,
}

/// One program on one device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The program.
    pub name: String,
    /// The device.
    pub device: String,
    /// The entry's key, if there is one.
    pub key: Option<String>,
    /// How it went.
    pub outcome: Verdict,
    /// Why it is not a hit.
    pub reason: Option<String>,
    /// How long it took.
    pub millis: f64,
}

impl Row {
    /// The row for a device that was served.
    pub fn new(name: &str, served: &Served, took: Duration) -> Self {
        Self {
            key: served.key().map(|key| key.to_string()),
            outcome: match served.outcome {
                Outcome::Hit(_) => Verdict::Hit,
                Outcome::Miss(_) => Verdict::Miss,
                Outcome::Bypass(_) => Verdict::Bypass,
            },
            reason: served.outcome.reason(),
            ..Self::failed(name, served.identity.device(), "", took)
        }
    }

    /// Takes as its reason how the `absent` entry differs from the nearest that is `cached`.
    pub fn explain(&mut self, absent: &Description, cached: &[Description]) {
        let explanation = absent.explain(cached);
        if explanation.nearest.is_some() {
            self.reason = Some(explanation.to_string());
        }
    }

    /// The row for a program that did not build.
    pub fn failed(name: &str, device: &str, reason: impl ToString, took: Duration) -> Self {
        Self {
            name: name.to_owned(),
            device: device.to_owned(),
            key: None,
            outcome: Verdict::Failed,
            reason: Some(reason.to_string()),
            millis: took.as_micros() as f64 / 1e3,
        }
    }
}

/// The rows, and how many there are of each verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Rows that were loaded.
    pub hits: usize,
    /// Rows that were not in the cache.
    pub misses: usize,
    /// Rows that can't be cached.
    pub bypassed: usize,
    /// Rows that failed.
    pub failed: usize,
    /// The rows.
    pub programs: Vec<Row>,
}

impl Report {
    /// Counts `programs`.
    pub fn new(programs: Vec<Row>) -> Self {
        let [hits, misses, bypassed, failed] =
            [Verdict::Hit, Verdict::Miss, Verdict::Bypass, Verdict::Failed]
                .map(|verdict| programs.iter().filter(|row| row.outcome == verdict).count());
        Self { hits, misses, bypassed, failed, programs }
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { hits, misses, bypassed, failed, .. } = self;
        write!(f, "{hits} hit, {misses} missed, {bypassed} bypassed, {failed} failed")
    }
}
