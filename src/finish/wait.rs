//! Waits for jobs in the queue.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::launcher::{self, Started};
use crate::base::key::{Digest, Key};
use crate::cache::Cache;
use crate::store::queue::{Queue, Queued, Stage};

/// A supervisor that ends this often with work left is being killed, and is not started again.
const MAX_STARTS: u32 = 3;

/// What to do about a job that no supervisor is at work on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absent {
    /// Start one.
    Start,
    /// Don't wait for that job.
    Leave,
}

/// Follows some of a cache's jobs until they have been done.
pub struct Waiter<'a> {
    cache: &'a Cache,
    keys: BTreeSet<Key>,
    absent: Absent,
    /// How many supervisors have been started for each identity since a job last ended.
    starts: BTreeMap<Digest, u32>,
}

impl<'a> Waiter<'a> {
    /// How long to sleep between two calls of [`Waiter::left`].
    pub const PAUSE: Duration = Duration::from_millis(5);

    /// A command says why it waits longer than this.
    pub const SILENT: Duration = Duration::from_secs(3);

    /// Follows the jobs for the entries `keys`.
    pub fn new(cache: &'a Cache, keys: impl IntoIterator<Item = Key>, absent: Absent) -> Self {
        Self { cache, keys: keys.into_iter().collect(), absent, starts: BTreeMap::new() }
    }

    /// Follows all the jobs that are under way now.
    pub fn under_way(cache: &'a Cache) -> Self {
        let jobs = cache.root().map(|root| Queue(root).list()).unwrap_or_default();
        Self::new(cache, jobs.iter().map(|job| job.description.key()), Absent::Leave)
    }

    /// At most how many jobs there are still to wait for. Only the first of them is looked at.
    pub fn left(&mut self) -> usize {
        let Some(root) = self.cache.root() else { return 0 };
        while let Some(&key) = self.keys.first() {
            match Queue(root).get(key).filter(|job| job.stage() == Stage::Pending) {
                Some(job) if self.will_be_done(Queue(root), &job) => break,
                Some(_) => {}
                None => self.starts.clear(),
            }
            self.keys.remove(&key);
        }
        self.keys.len()
    }

    /// How many of the jobs are pending.
    pub fn count(&self) -> usize {
        let jobs = self.keys.iter().filter_map(|key| Queue(self.cache.root()?).get(*key));
        jobs.filter(|job| job.stage() == Stage::Pending).count()
    }

    /// Waits until none is left.
    pub fn wait(mut self) {
        while self.left() > 0 {
            std::thread::sleep(Self::PAUSE);
        }
    }

    fn will_be_done(&mut self, queue: Queue, job: &Queued) -> bool {
        let identity = &job.description.identity;
        if queue.has_worker(identity) {
            return true;
        }
        let starts = self.starts.entry(identity.digest()).or_default();
        if self.absent == Absent::Leave || *starts >= MAX_STARTS {
            return false;
        }
        match launcher::start(self.cache, identity) {
            Started::AtWork => *starts += 1,
            Started::NoSlot => std::thread::sleep(Duration::from_millis(200)),
            Started::Unavailable => return false,
        }
        true
    }
}
