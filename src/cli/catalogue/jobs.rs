//! What is left to finish, for people.

use serde::Serialize;

use crate::cache::Cache;
use crate::finish::left::Backlog;
use crate::recipe::explain::Description;

/// The work that applications have left in a cache.
#[derive(Debug, Default, Serialize)]
pub struct Jobs {
    /// How many entries are still to be made or finished.
    pub pending: usize,
    /// The same number, since no worker runs but for a command.
    pub unattended: usize,
    /// Those that could not be.
    pub failed: Vec<FailedJob>,
}

/// An entry that could not be made or finished.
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
    /// Counts them from the store of `cache`.
    pub fn read(cache: &Cache) -> Self {
        let Backlog { pending, failed } = Backlog::of(cache, |entry| entry);
        let describe = |(description, reason): (Description, String)| FailedJob {
            device: description.identity.device().to_owned(),
            key: description.key().to_string(),
            name: description.name,
            reason,
        };
        let failed = failed.into_iter().map(describe).collect();
        Self { pending: pending.len(), unattended: pending.len(), failed }
    }
}

impl std::fmt::Display for FailedJob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} on {}: {}", self.name, self.device, self.reason)
    }
}
