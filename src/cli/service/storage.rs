//! The service's store, with the entries in demand kept in memory. All but [`Storage::in_memory`]
//! may wait for the disk.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use bytes::Bytes;
use hyper::StatusCode;

use super::reply::HttpError;
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::base::outcome::MissReason;
use crate::base::sync::locked;
use crate::base::units::Size;
use crate::config::Config;
use crate::object::envelope::{Envelope, Rejection};
use crate::object::merge::{self, OnTie};
use crate::object::signing::Trust;
use crate::object::{Kind, ObjectId, entry, signing};
use crate::store::memory::Memory;
use crate::store::{self, Durability, Hold, Root, ServedStore};

/// The most reads that wait to be recorded, since an upload may have to wait for that. An object that
/// finds no room is noted at a later read, so those in demand still are.
const MAX_UNRECORDED: usize = 1000;

pub(super) struct Storage {
    pub root: Arc<Root>,
    pub store: Box<dyn ServedStore>,
    pub limit: Size,
    trust: Trust,
    memory: Memory<Bytes>,
    /// Keeps a read that began before an upload from putting the old entry back in memory.
    filling: RwLock<()>,
    /// What has been read, for eviction's sake. To record each read at once would cost more than the read.
    unrecorded: Mutex<HashSet<ObjectId>>,
    _held: Hold,
}

/// What became of an upload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Accepted {
    /// There was no other copy.
    Created,
    Replaced,
    /// The stored copy is better, and stays.
    Outdone,
}

impl Storage {
    pub fn open(config: &Config) -> Result<Self> {
        let problem = "there is no home directory to keep the cache in; set this, or give --dir";
        let dir = config.dir.as_ref().ok_or_else(|| Error::invalid("CLSTASH_DIR", problem))?;
        let trust = Trust::new(config)?;
        let limit = config.max_size;
        let root = Arc::new(Root::new(dir, config));
        // A directory that can't be used is better found now than by the first client.
        root.exists()?;
        if root.is_writable() {
            root.create_dir("")?;
        }
        let store = store::open(config.store, root.clone(), limit, Durability::PowerCut);
        let held = store.hold()?;
        // This also migrates an older store. One that can't be written still serves reads.
        if let Err(error) = store.check() {
            log::warn(format_args!("{error}"));
        }
        Ok(Self {
            root,
            store,
            limit,
            trust,
            memory: Memory::new(config.memory_size.min(limit)),
            filling: RwLock::default(),
            unrecorded: Mutex::default(),
            _held: held,
        })
    }

    /// The object, if it is in memory.
    pub fn in_memory(&self, id: ObjectId) -> Option<Bytes> {
        if id.kind != Kind::Entry {
            return None;
        }
        self.memory.get(id.key).inspect(|_| self.note_use(id))
    }

    /// The stored bytes. What the database has lost counts as absent, so that it gets replaced.
    fn stored(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        match self.store.get(id) {
            Err(error) if error.is_damage() => {
                log::warn(format_args!("{id} is not served: {error}"));
                Ok(None)
            }
            other => other,
        }
    }

    /// The object as it was uploaded. A damaged one counts as absent.
    pub fn get(&self, id: ObjectId) -> Result<Option<Bytes>> {
        // Of many clients that have waited for one entry, the first has read it for all.
        if let Some(bytes) = self.in_memory(id) {
            return Ok(Some(bytes));
        }
        let _filling = self.filling.read().unwrap_or_else(PoisonError::into_inner);
        let Some(stored) = self.stored(id)? else { return Ok(None) };
        self.note_use(id);
        // Its contents were verified when it was stored, and decoding them would cost as much as the read.
        match Envelope::open(id, &stored) {
            Ok(_) => Ok(self.share(id, stored)),
            // Only a later release can look inside.
            Err(Rejection::Newer(_)) => Ok(Some(stored.into())),
            Err(why) => {
                log::warn(format_args!("{id} is not served: {why}"));
                Ok(None)
            }
        }
    }

    /// Gives a sound object as it was uploaded, and keeps that in memory if it is an entry.
    fn share(&self, id: ObjectId, stored: Vec<u8>) -> Option<Bytes> {
        let bytes = Bytes::from(signing::unmarked(id, stored).ok()?);
        if id.kind == Kind::Entry {
            self.memory.put(id.key, bytes.clone(), bytes.len());
        }
        Some(bytes)
    }

    /// Verifies an upload and stores it durably, unless the stored copy is better. Uploads must take
    /// turns, so that each is compared with what the last one left.
    pub fn put(&self, id: ObjectId, bytes: Vec<u8>) -> Result<Accepted, HttpError> {
        let new = self.trust.admit(id, bytes).map_err(|why| match why {
            MissReason::Untrusted(_) => HttpError::new(StatusCode::FORBIDDEN, why),
            _ => HttpError::new(StatusCode::BAD_REQUEST, why),
        })?;
        // If the directory has been deleted, this forgets what it held.
        let _held = self.store.hold()?;
        let accepted = self.compare(id, &new)?;
        if accepted == Accepted::Outdone {
            self.note_use(id);
            return Ok(accepted);
        }
        self.record_uses();
        self.store.put(id, &new)?;
        let _filling = self.filling.write().unwrap_or_else(PoisonError::into_inner);
        if id.kind == Kind::Entry && self.memory.get(id.key).is_some() {
            self.share(id, new);
        }
        Ok(accepted)
    }

    fn compare(&self, id: ObjectId, new: &[u8]) -> Result<Accepted, HttpError> {
        let Some(old) = self.stored(id)? else { return Ok(Accepted::Created) };
        match entry::verify(id, &old) {
            Err(why @ Rejection::Newer(_)) => {
                Err(HttpError::new(StatusCode::CONFLICT, format!("the stored object stays: {why}")))
            }
            Ok(()) if !merge::winner(&self.trust, id, new, &old).replaces(OnTie::Replace) => {
                Ok(Accepted::Outdone)
            }
            _ => Ok(Accepted::Replaced),
        }
    }

    fn note_use(&self, id: ObjectId) {
        let mut unrecorded = locked(&self.unrecorded);
        if unrecorded.len() < MAX_UNRECORDED {
            unrecorded.insert(id);
        }
    }

    /// Tells the store what has been read.
    pub fn record_uses(&self) {
        let used = Vec::from_iter(locked(&self.unrecorded).drain());
        // A store that can't be written is as good as any other to read.
        let _ = self.store.touch(&used);
    }
}
