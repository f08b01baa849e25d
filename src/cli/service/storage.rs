//! The service's store, with the entries in demand kept in memory. All but [`Storage::in_memory`]
//! may wait for the disk.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::uses::Uses;
use crate::base::error::{Error, Result};
use crate::base::key::Key;
use crate::base::log;
use crate::base::outcome::MissReason;
use crate::base::sync::locked;
use crate::base::units::Size;
use crate::config::Config;
use crate::object::envelope::{self, Envelope, Rejection};
use crate::object::merge::{self, OnTie};
use crate::object::signing::Trust;
use crate::object::{Kind, ObjectId, entry, signing};
use crate::store::memory::Memory;
use crate::store::{self, Durability, Hold, Object, Root, ServedStore, Totals};

/// How long the store's totals are reused, if nothing is uploaded meanwhile.
const TOTALS_LIFE: Duration = Duration::from_secs(5);

pub(super) struct Storage {
    root: Arc<Root>,
    store: Box<dyn ServedStore>,
    pub limit: Size,
    trust: Trust,
    memory: Memory<Bytes>,
    /// Uploads take turns, so that each is compared with what the last one left.
    writing: Mutex<()>,
    /// Keeps a read that began before an upload from putting the old entry back in memory.
    filling: RwLock<()>,
    uses: Mutex<Uses>,
    /// With when they were counted.
    totals: Mutex<Option<(Instant, Totals)>>,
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

/// Why an upload was not stored.
pub(super) enum Declined {
    Unfit(MissReason),
    /// The stored object has this later format.
    Superseded(u16),
    Fault(Error),
}

impl From<Error> for Declined {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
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
            writing: Mutex::default(),
            filling: RwLock::default(),
            uses: Mutex::new(Uses::new(limit)),
            totals: Mutex::default(),
            _held: held,
        })
    }

    pub fn dir(&self) -> &Path {
        self.root.dir()
    }

    pub fn is_writable(&self) -> bool {
        self.root.is_writable()
    }

    /// Fails if the store does.
    pub fn check(&self) -> Result<()> {
        self.store.check()
    }

    /// The object, if it is in memory.
    pub fn in_memory(&self, id: ObjectId) -> Option<Bytes> {
        if id.kind != Kind::Entry {
            return None;
        }
        let bytes = self.memory.get(id.key)?;
        locked(&self.uses).note_read(id);
        Some(bytes)
    }

    /// The object's length, if it is there.
    pub fn size(&self, id: ObjectId) -> Result<Option<u64>> {
        self.store.size(id)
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
        let _filling = self.filling.read().unwrap_or_else(PoisonError::into_inner);
        let Some(stored) = self.stored(id)? else { return Ok(None) };
        locked(&self.uses).note_read(id);
        match self.share(id, stored) {
            Ok(bytes) => Ok(Some(bytes)),
            // Only a later release can look inside.
            Err(Rejection::Newer(_)) => Ok(self.stored(id)?.map(Bytes::from)),
            Err(why) => {
                log::warn(format_args!("{id} is not served: {why}"));
                Ok(None)
            }
        }
    }

    /// Checks that a stored object is whole, and keeps it in memory if it is an entry. Its contents
    /// were verified when it was stored, and decoding them again would cost as much as the read.
    fn share(&self, id: ObjectId, stored: Vec<u8>) -> Result<Bytes, Rejection> {
        let bytes = if signing::is_marked(&stored) {
            Bytes::from(envelope::without_signature(id, stored)?)
        } else {
            Envelope::open(id, &stored)?;
            Bytes::from(stored)
        };
        if id.kind == Kind::Entry {
            self.memory.put(id.key, bytes.clone(), bytes.len());
        }
        Ok(bytes)
    }

    /// Verifies an upload and stores it durably, unless the stored copy is better.
    pub fn put(&self, id: ObjectId, bytes: Vec<u8>) -> Result<Accepted, Declined> {
        let new = self.trust.admit(id, bytes).map_err(Declined::Unfit)?;
        let _turn = locked(&self.writing);
        // If the directory has been deleted, this forgets what it held.
        let _held = self.store.hold()?;
        let accepted = self.compare(id, &new)?;
        if accepted == Accepted::Outdone {
            locked(&self.uses).note_read(id);
            return Ok(accepted);
        }
        locked(&self.uses).note_upload(new.len() as u64);
        self.record_uses();
        let written = self.store.put(id, &new);
        *locked(&self.totals) = None;
        written?;
        let _filling = self.filling.write().unwrap_or_else(PoisonError::into_inner);
        if id.kind == Kind::Entry && self.memory.get(id.key).is_some() {
            let _ = self.share(id, new);
        }
        Ok(accepted)
    }

    fn compare(&self, id: ObjectId, new: &[u8]) -> Result<Accepted, Declined> {
        let Some(old) = self.stored(id)? else { return Ok(Accepted::Created) };
        match entry::verify(id, &old) {
            Err(Rejection::Newer(format)) => Err(Declined::Superseded(format)),
            Ok(()) if !merge::winner(&self.trust, id, new, &old).replaces(OnTie::Replace) => {
                Ok(Accepted::Outdone)
            }
            _ => Ok(Accepted::Replaced),
        }
    }

    /// Tells the store what has been read.
    pub fn record_uses(&self) {
        let used = Vec::from_iter(locked(&self.uses).take());
        // A store that can't be written is as good as any other to read.
        let _ = self.store.touch(&used);
    }

    /// See [`ServedStore::page`].
    pub fn page(&self, kind: Kind, after: Option<Key>, length: usize) -> Result<Vec<Object>> {
        self.store.page(kind, after, length)
    }

    /// How much the store holds, or held a moment ago.
    pub fn totals(&self) -> Result<Totals> {
        if let Some((counted, totals)) = &*locked(&self.totals)
            && counted.elapsed() < TOTALS_LIFE
        {
            return Ok(totals.clone());
        }
        // Without the lock, which uploads take: this goes through every object.
        let totals = self.store.totals()?;
        *locked(&self.totals) = Some((Instant::now(), totals.clone()));
        Ok(totals)
    }
}
