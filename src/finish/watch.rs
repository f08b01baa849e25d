//! Learns a library application's launches, which clstash doesn't see, from the driver's cache.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use crate::base::error::Result;
use crate::base::key::Key;
use crate::cache::Cache;
use crate::drivers;
use crate::drivers::vendor::LaunchWatch;
use crate::store::queue::{Note, Queue, Queued};

/// What a supervisor watches, by entry and directory. Kept so that a look need not read the entry.
#[derive(Default)]
pub(super) struct Watches(BTreeMap<(Key, OsString), Option<LaunchWatch>>);

impl Watches {
    /// Adds to `job` the launches that its applications have made and its entry has no code for.
    pub fn look(&mut self, cache: &Cache, queue: Queue, job: &Queued) -> Result<()> {
        let key = job.description.key();
        let vendor = drivers::of(&job.description.identity);
        let mut seen = BTreeSet::new();
        for dir in job.applications.values().filter_map(|interest| interest.watch.as_ref()) {
            let new_watch = || vendor.watch_launches(&*cache.stored(key)?, dir.as_ref());
            if let Some(watch) = self.0.entry((key, dir.clone())).or_insert_with(new_watch) {
                seen.extend(watch());
            }
        }
        // One that the job has already is one that the entry can't be given code for.
        let new: Vec<_> = seen.difference(&job.launches).cloned().collect();
        if new.is_empty() { Ok(()) } else { queue.amend(key, &[Note::Launches(new)]) }
    }

    /// To be called when the entry `key` is about to change, or is watched no more.
    pub fn forget(&mut self, key: Key) {
        self.0.retain(|(watched, _), _| *watched != key);
    }
}
