//! The remote as `warm` speaks to it: as patiently as `push` and `pull`, but not past a signal to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::cache::Cache;
use crate::cli::transfer::sync::patiently;
use crate::object::merge::OnTie;
use crate::object::signing::Trust;
use crate::object::{Kind, ObjectId};
use crate::store::remote::{Paced, Remote};
use crate::store::{Object, Store};

/// How soon a signal to stop is noticed.
pub const GLANCE: Duration = Duration::from_millis(20);

/// A cache and its remote.
pub struct StoppableRemote {
    /// The cache.
    pub cache: Cache,
    remote: Arc<Remote>,
    stop: Arc<AtomicBool>,
}

impl std::fmt::Display for StoppableRemote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.remote.fmt(f)
    }
}

impl StoppableRemote {
    /// Once `stop` is set, no exchange is waited for.
    pub fn new(cache: &Cache, stop: &Arc<AtomicBool>) -> Result<Self> {
        let problem = "there is no remote; set this, or give --remote";
        let remote = Remote::new(cache.config())?;
        let remote = remote.ok_or_else(|| Error::invalid("CLSTASH_REMOTE", problem))?;
        Ok(Self { cache: cache.clone(), remote: Arc::new(remote), stop: Arc::clone(stop) })
    }

    /// The remote's objects of one kind.
    pub fn list(&self, kind: Kind) -> Result<Vec<Object>> {
        self.exchange(move |remote, _| remote.list(kind))
    }

    /// An object that a listing has shown, unless it has gone since. Nothing is verified.
    pub fn get(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        self.exchange(move |remote, _| remote.for_listed().get(id))
    }

    /// Sends an object, unless the remote's copy is as good. Says whether it was sent.
    pub fn offer(&self, id: ObjectId, bytes: Vec<u8>) -> Result<bool> {
        self.exchange(move |remote, trust| remote.offer(trust, id, &bytes, OnTie::Keep))
    }

    /// A stalled remote can hold an exchange for longer than a scheduler waits for a process to
    /// end. So it runs on a thread, which can be left behind.
    fn exchange<T: Send + 'static>(
        &self,
        work: impl FnOnce(Paced, &Trust) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let cache = self.cache.clone();
        let remote = Arc::clone(&self.remote);
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let remote = patiently(&remote, cache.config().remote_timeout);
            let _ = sender.send(work(remote, cache.tiers().trust()));
        });
        loop {
            match receiver.recv_timeout(GLANCE) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) if !self.stop.load(Ordering::Relaxed) => {}
                Err(_) => return Err(Error::store(&self.remote, "the exchange was interrupted")),
            }
        }
    }
}
