//! The durable queue of entries to make or finish.
//!
//! ```text
//! v1/jobs/KEY              the notes on the entry KEY, as records
//! v1/jobs/IDENTITY.plans   what is to be compiled ahead, until a supervisor takes it
//! v1/tmp/IDENTITY.lock     held by the worker that drains the jobs for one identity
//! ```
//!
//! Notes are only ever appended, under the file's lock, so a kill at any moment loses no job. Doing
//! a job twice is harmless.

mod job;
mod plan;

use std::time::Duration;

pub use job::{Failure, FailureKind, Note, Queued, Stage};
pub use plan::Plan;

use super::lock::{self, FileLock};
use super::{Root, records};
use crate::base::error::{Error, IoContext, Result};
use crate::base::key::Key;
use crate::recipe::explain::Description;
use crate::recipe::identity::Identity;
use crate::sys;

const DIR: &str = "jobs";
const MAX_FILE_SIZE: u64 = 64 << 20;
/// A job's lock is held for one write, so a longer wait means that its holder has been stopped.
const LOCK_WAIT: Duration = Duration::from_secs(2);
/// A job that nothing has touched for this long is for a driver or a program that has gone.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// One cache's queue.
#[derive(Clone, Copy)]
pub struct Queue<'a>(pub &'a Root);

impl Queue<'_> {
    /// Appends notes to the job for the entry that `description` describes, making it if need be.
    pub fn add(self, description: &Description, notes: &[Note]) -> Result<()> {
        let (lock, length) = self.lock(description.key())?;
        let first = (length == 0).then(|| Note::Entry(description.clone()));
        append(&lock, length, first.iter().chain(notes))
    }

    /// Appends notes to a job, unless it has gone.
    pub fn amend(self, key: Key, notes: &[Note]) -> Result<()> {
        match self.lock(key)? {
            (_lock, 0) => self.0.remove_file(name(key)),
            (lock, length) => append(&lock, length, notes),
        }
    }

    /// Undoes [`Note::Taking`], and removes the job if no application has asked anything else of it.
    pub fn end_taking(self, key: Key) -> Result<()> {
        self.amend(key, &[Note::Taken])?;
        match self.get(key) {
            Some(job) if job.applications.is_empty() => self.remove(&job),
            _ => Ok(()),
        }
    }

    /// Says that `job` has been done, unless it has got more notes since it was read.
    pub fn complete(self, job: &Queued) -> Result<()> {
        self.if_unchanged(job, |lock| append(lock, job.length, &[Note::Done]))
    }

    /// Removes `job`, unless it has got more notes since it was read.
    pub fn remove(self, job: &Queued) -> Result<()> {
        self.if_unchanged(job, |lock| sys::remove_file(lock.path()).at("remove", lock.path()))
    }

    fn if_unchanged(
        self,
        job: &Queued,
        change: impl FnOnce(&FileLock) -> Result<()>,
    ) -> Result<()> {
        let key = job.description.key();
        match self.lock(key)? {
            (_lock, 0) => self.0.remove_file(name(key)),
            (lock, length) if length == job.length => change(&lock),
            _ => Ok(()),
        }
    }

    /// Locks a job's file, and gives its length. One that was absent is made, empty.
    fn lock(self, key: Key) -> Result<(FileLock, u64)> {
        let lock = FileLock::within(self.0, &name(key), LOCK_WAIT)?;
        let lock = lock.ok_or_else(|| Error::store(self.0, "a job's file stays locked"))?;
        let length = lock.file().metadata().at("read", lock.path())?.len();
        Ok((lock, length))
    }

    /// Whether there is a job for the entry `key`.
    pub fn has(self, key: Key) -> bool {
        self.0.path(name(key)).exists()
    }

    /// The job for the entry `key`, if there is one.
    pub fn get(self, key: Key) -> Option<Queued> {
        let path = self.0.path(name(key));
        let (bytes, metadata) = sys::read_regular(&path, MAX_FILE_SIZE).ok()?;
        self.0.check_trusted(&path, &metadata).ok()?;
        Queued::parse(&bytes).filter(|job| job.description.key() == key)
    }

    /// Every job, the one that has been left alone longest first.
    pub fn list(self) -> Vec<Queued> {
        let mut files = self.0.keyed_files(DIR).unwrap_or_default();
        files.sort_by_cached_key(|(_, file)| file.metadata().and_then(|it| it.modified()).ok());
        files.into_iter().filter_map(|(key, _)| self.get(key)).collect()
    }

    /// Removes the files that hold no job, as a full disk or a kill leaves them, or a very old one.
    pub fn sweep(self) {
        for (key, file) in self.0.keyed_files(DIR).unwrap_or_default() {
            let modified = file.metadata().and_then(|it| it.modified());
            let is_old = modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR));
            let is_useless = || is_old || self.get(key).is_none();
            if is_useless()
                && let Ok(_lock) = self.lock(key)
                && is_useless()
            {
                let _ = self.0.remove_file(name(key));
            }
        }
    }

    /// Removes every job.
    pub fn clear(self) -> Result<()> {
        self.0.keyed_files(DIR)?.into_iter().try_for_each(|(key, _)| self.0.remove_file(name(key)))
    }

    /// Whether anything has ever been queued here, and the cache has not been deleted since.
    pub fn exists(self) -> bool {
        self.0.path(DIR).exists()
    }

    /// Takes the right to drain the jobs for the identity whose digest is `identity`.
    pub fn claim(self, identity: Key) -> Result<Option<FileLock>> {
        // Whoever only asks `has_worker` holds the lock for a moment.
        FileLock::within(self.0, &worker_lock(identity), Duration::from_millis(20))
    }

    /// Whether a worker is draining the jobs for `identity`.
    pub fn has_worker(self, identity: &Identity) -> bool {
        lock::is_held(&self.0.path(worker_lock(Key(identity.digest()))))
    }
}

fn name(key: Key) -> String {
    format!("{DIR}/{key}")
}

fn worker_lock(identity: Key) -> String {
    format!("tmp/{identity}.lock")
}

fn append<'a>(lock: &FileLock, at: u64, notes: impl IntoIterator<Item = &'a Note>) -> Result<()> {
    let bytes: Vec<_> = notes.into_iter().flat_map(|it| records::frame(job::MARK, it)).collect();
    sys::write_at(lock.file(), &bytes, at).at("write", lock.path())
}
