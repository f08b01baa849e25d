//! What the queue holds, for people.

use serde::Serialize;

use crate::store::Root;
use crate::store::queue::{Queue, Stage};

/// The jobs in a cache's queue.
#[derive(Debug, Default, Serialize)]
pub struct Jobs {
    /// How many are still to be done.
    pub pending: usize,
    /// How many of those no worker is at work on.
    pub unattended: usize,
    /// Those that could not be done.
    pub failed: Vec<FailedJob>,
}

/// A job that could not be done.
#[derive(Debug, Serialize)]
pub struct FailedJob {
    /// The program's name.
    pub name: String,
    /// The device's name.
    pub device: String,
    /// The entry's key.
    pub key: String,
    /// What happened.
    pub reason: String,
}

impl Jobs {
    /// Reads the queue in `root`.
    pub fn read(root: &Root) -> Self {
        let mut jobs = Self::default();
        for job in Queue(root).list() {
            let description = &job.description;
            match job.stage() {
                Stage::Failed(failure) => jobs.failed.push(FailedJob {
                    name: description.name.clone(),
                    device: description.identity.device().to_owned(),
                    key: description.key().to_string(),
                    reason: failure.reason.clone(),
                }),
                Stage::Pending | Stage::Held if !job.is_done() => {
                    jobs.pending += 1;
                    if !Queue(root).has_worker(&description.identity) {
                        jobs.unattended += 1;
                    }
                }
                _ => {}
            }
        }
        jobs
    }
}

impl std::fmt::Display for FailedJob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} on {}: {}", self.name, self.device, self.reason)
    }
}
