//! The remote as builds use it: verified, and given up on once it has cost one timeout.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::budget::TimeBudget;
use crate::base::error::Result;
use crate::base::outcome::MissReason;
use crate::config::Config;
use crate::object::ObjectId;
use crate::object::merge::OnTie;
use crate::object::signing::Trust;
use crate::store::Store;
use crate::store::remote::{Pace, Remote};

pub(super) struct RemoteTier {
    remote: Remote,
    budget: Arc<TimeBudget>,
    /// Cleared by a failed write, which need not mean that reads fail.
    writes: AtomicBool,
}

impl RemoteTier {
    pub fn new(config: &Config) -> Result<Option<Self>> {
        Ok(Remote::new(config)?.map(|remote| Self {
            budget: TimeBudget::of(remote.to_string(), config.remote_timeout),
            writes: (config.remote_write && config.mode.writes()).into(),
            remote,
        }))
    }

    /// Why it is no longer asked, if it isn't.
    pub fn verdict(&self) -> Option<&str> {
        self.budget.verdict()
    }

    fn too_slow(&self) -> String {
        format!(
            "{}: it is too slow, and is no longer asked; see CLSTASH_REMOTE_TIMEOUT",
            self.remote
        )
    }

    /// The object, verified and ready for a local store.
    pub fn fetch(&self, trust: &Trust, id: ObjectId) -> Result<Vec<u8>, MissReason> {
        if let Some(why) = self.verdict() {
            return Err(MissReason::Unavailable(why.to_owned()));
        }
        let started = Instant::now();
        let bytes = self.remote.at(self.budget.pace()).get(id).map_err(|error| {
            self.budget.failed(started, || error.to_string());
            MissReason::Unavailable(error.to_string())
        })?;
        self.budget.served(started, bytes.as_ref().map_or(0, Vec::len), || self.too_slow());
        trust.admit(id, bytes.ok_or(MissReason::Absent)?).inspect_err(|why| {
            let verdict = || format!("{}: {why}", self.remote);
            match why {
                MissReason::Damaged(_) => self.budget.failed(started, verdict),
                _ => self.budget.wasted(started, verdict),
            }
        })
    }

    /// Writes an object through, if that is wanted and the remote has no better copy.
    pub fn write(&self, trust: &Trust, id: ObjectId, stored: &[u8]) -> Result<(), String> {
        if !self.writes.load(Ordering::Relaxed) || self.verdict().is_some() {
            return Ok(());
        }
        let new = trust.release(id, stored.to_vec(), false).map_err(|why| why.to_string())?;
        // An offer is two exchanges, which share what time is left.
        let (started, pace) = (Instant::now(), self.budget.pace());
        let remote = self.remote.at(Pace { wait: pace.wait / 2, ..pace });
        match remote.offer(trust, id, &new, OnTie::Replace) {
            Ok(_) => self.budget.served(started, 2 * new.len(), || self.too_slow()),
            Err(error) => {
                self.writes.store(false, Ordering::Relaxed);
                self.budget.wasted(started, || error.to_string());
                return Err(error.to_string());
            }
        }
        Ok(())
    }
}
