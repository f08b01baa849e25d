//! The remote as builds use it: verified, and left alone for a while once it has cost one timeout.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::budget::{Pause, TimeBudget};
use crate::base::error::Result;
use crate::base::log;
use crate::base::outcome::MissReason;
use crate::base::sync::locked_soon;
use crate::config::Config;
use crate::object::ObjectId;
use crate::object::merge::OnTie;
use crate::object::signing::Trust;
use crate::store::Store;
use crate::store::remote::{Pace, Remote};

pub(super) struct RemoteTier {
    remote: Remote,
    timeout: Duration,
    budget: Arc<Mutex<TimeBudget>>,
    writes_through: bool,
    /// Started by a failed write, which need not mean that reads fail.
    write_pause: Mutex<Pause>,
    /// Whether an object that was asked for early has failed to come.
    fails_early: AtomicBool,
}

impl RemoteTier {
    pub fn new(config: &Config) -> Result<Option<Self>> {
        Ok(Remote::new(config)?.map(|remote| Self {
            timeout: config.remote_timeout,
            budget: TimeBudget::of(remote.to_string(), config.remote_timeout),
            writes_through: config.remote_write && config.mode.writes(),
            write_pause: Mutex::default(),
            fails_early: AtomicBool::new(false),
            remote,
        }))
    }

    /// See [`TimeBudget::pace`].
    fn pace(&self) -> Result<Pace, String> {
        match locked_soon(&self.budget) {
            Some(budget) => budget.pace(),
            None => TimeBudget::new(self.timeout).pace(),
        }
    }

    /// Whether it is not asked just now.
    pub fn is_paused(&self) -> bool {
        self.pace().is_err()
    }

    /// Whether one request must end before several are made at once.
    pub fn has_to_fetch_keys(&self) -> bool {
        self.remote.has_to_fetch_keys()
    }

    /// The object, verified and ready for a local store.
    pub fn fetch(&self, trust: &Trust, id: ObjectId) -> Result<Vec<u8>, MissReason> {
        let pace = self.pace().map_err(MissReason::Unavailable)?;
        let started = Instant::now();
        let found = match self.remote.at(pace).get(id) {
            Ok(Some(bytes)) => trust.admit(id, bytes),
            Ok(None) => Err(MissReason::Absent),
            Err(error) => Err(MissReason::Unavailable(error.to_string())),
        };
        let Some(mut budget) = locked_soon(&self.budget) else { return found };
        let describe = |why| format!("{}: {why}", self.remote);
        match &found {
            Ok(_) | Err(MissReason::Absent) => budget.served(),
            Err(MissReason::Unavailable(why)) => budget.failed(started, why.clone()),
            Err(why @ MissReason::Damaged(_)) => budget.failed(started, describe(why)),
            Err(why) => budget.wasted(started, describe(why)),
        }
        found
    }

    /// As [`RemoteTier::fetch`], for one of `sharing` objects that are fetched at once, before any is
    /// wanted. A failure is not booked, so that a wrong profile can't cost a hit.
    pub fn fetch_early(&self, trust: &Trust, id: ObjectId, sharing: usize) -> Option<Vec<u8>> {
        if self.fails_early.load(Ordering::Relaxed) {
            return None;
        }
        let mut pace = self.pace().ok()?;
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

    /// Writes an object through, if that is wanted and the remote has no better copy.
    pub fn write(&self, trust: &Trust, id: ObjectId, stored: &[u8]) -> Result<(), String> {
        if !self.writes_through || locked_soon(&self.write_pause).is_some_and(|it| it.is_on()) {
            return Ok(());
        }
        let Ok(pace) = self.pace() else { return Ok(()) };
        let new = trust.release(id, stored.to_vec(), false).map_err(|why| why.to_string())?;
        let on_tie = if id.kind.is_extra() { OnTie::Keep } else { OnTie::Replace };
        let started = Instant::now();
        let sent = self.remote.at(pace).offer(trust, id, &new, on_tie);
        if let Some(mut budget) = locked_soon(&self.budget)
            && let Some(mut write_pause) = locked_soon(&self.write_pause)
        {
            if let Err(error) = &sent {
                write_pause.start(self.timeout);
                budget.wasted(started, error.to_string());
            } else {
                write_pause.reset();
                budget.served();
            }
        }
        sent.map(drop).map_err(|error| error.to_string())
    }
}
