//! The remote as builds use it: verified, and left alone for a while once it has cost one timeout.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::budget::{Pause, TimeBudget};
use crate::base::error::Result;
use crate::base::log;
use crate::base::outcome::MissReason;
use crate::config::Config;
use crate::object::ObjectId;
use crate::object::merge::OnTie;
use crate::object::signing::Trust;
use crate::store::Store;
use crate::store::remote::Remote;

pub(super) struct RemoteTier {
    remote: Remote,
    budget: Arc<TimeBudget>,
    writes_through: bool,
    /// Started by a failed write, which need not mean that reads fail.
    write_pause: Pause,
    /// Whether an object that was asked for early has failed to come.
    fails_early: AtomicBool,
}

impl RemoteTier {
    pub fn new(config: &Config) -> Result<Option<Self>> {
        Ok(Remote::new(config)?.map(|remote| Self {
            budget: TimeBudget::of(remote.to_string(), config.remote_timeout),
            writes_through: config.remote_write && config.mode.writes(),
            write_pause: Pause::new(config.remote_timeout),
            fails_early: AtomicBool::new(false),
            remote,
        }))
    }

    /// Why it is not asked just now, if it isn't.
    pub fn verdict(&self) -> Option<String> {
        self.budget.paused_for()
    }

    /// Whether one request must end before several are made at once.
    pub fn has_to_fetch_keys(&self) -> bool {
        self.remote.has_to_fetch_keys()
    }

    /// The object, verified and ready for a local store.
    pub fn fetch(&self, trust: &Trust, id: ObjectId) -> Result<Vec<u8>, MissReason> {
        if let Some(why) = self.verdict() {
            return Err(MissReason::Unavailable(why));
        }
        let started = Instant::now();
        let found = match self.remote.at(self.budget.pace()).get(id) {
            Ok(Some(bytes)) => trust.admit(id, bytes),
            Ok(None) => Err(MissReason::Absent),
            Err(error) => Err(MissReason::Unavailable(error.to_string())),
        };
        match &found {
            Ok(_) | Err(MissReason::Absent) => self.budget.served(),
            Err(MissReason::Unavailable(why)) => self.budget.failed(started, why.clone()),
            Err(why @ MissReason::Damaged(_)) => {
                self.budget.failed(started, format!("{}: {why}", self.remote));
            }
            Err(why) => self.budget.wasted(started, format!("{}: {why}", self.remote)),
        }
        found
    }

    /// As [`RemoteTier::fetch`], for one of `sharing` objects that are fetched at once, before any is
    /// wanted. A failure is not booked, so that a wrong profile can't cost a hit.
    pub fn fetch_early(&self, trust: &Trust, id: ObjectId, sharing: usize) -> Option<Vec<u8>> {
        if self.verdict().is_some() || self.fails_early.load(Ordering::Relaxed) {
            return None;
        }
        let mut pace = self.budget.pace();
        pace.bytes_per_second /= sharing as u32;
        match self.remote.at(pace).get(id) {
            Ok(found) => trust.admit(id, found?).ok(),
            Err(error) => {
                log::debug(format_args!("{id} is not fetched ahead: {error}"));
                self.fails_early.store(true, Ordering::Relaxed);
                None
            }
        }
    }

    /// As [`RemoteTier::write`], for what only saves time and so is worth no warning.
    pub fn write_extra(&self, trust: &Trust, id: ObjectId, stored: &[u8]) {
        if let Err(why) = self.write(trust, id, stored) {
            log::debug(format_args!("{id} is not written: {why}"));
        }
    }

    /// Writes an object through, if that is wanted and the remote has no better copy.
    pub fn write(&self, trust: &Trust, id: ObjectId, stored: &[u8]) -> Result<(), String> {
        if !self.writes_through || self.write_pause.is_on() || self.verdict().is_some() {
            return Ok(());
        }
        let new = trust.release(id, stored.to_vec(), false).map_err(|why| why.to_string())?;
        let started = Instant::now();
        let remote = self.remote.at(self.budget.pace());
        let on_tie = if id.kind.is_extra() { OnTie::Keep } else { OnTie::Replace };
        if let Err(error) = remote.offer(trust, id, &new, on_tie) {
            self.write_pause.start();
            self.budget.wasted(started, error.to_string());
            return Err(error.to_string());
        }
        self.write_pause.reset();
        self.budget.served();
        Ok(())
    }
}
