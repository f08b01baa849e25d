//! The service's store, with the entries in demand kept in memory. All but [`Shelf::at_hand`] block.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::base::error::{Error, Result};
use crate::base::log;
use crate::base::outcome::MissReason;
use crate::base::sync::locked;
use crate::base::units::Size;
use crate::config::{Config, StoreKind};
use crate::object::entry::Entry;
use crate::object::envelope::{Envelope, Rejection};
use crate::object::signing::Trust;
use crate::object::{Kind, ObjectId, signing};
use crate::store::memory::Memory;
use crate::store::{DirStore, Hold, LocalStore, Object, Root, SledStore};

/// How long a listing is reused, if nothing is uploaded meanwhile.
const LISTING_LIFE: Duration = Duration::from_secs(5);

pub(super) struct Shelf {
    root: Arc<Root>,
    store: Box<dyn LocalStore>,
    pub limit: Size,
    trust: Trust,
    memory: Memory,
    /// Uploads take turns, so that each sees the size that the last one left.
    writing: Mutex<()>,
    /// Keeps a read that began before an upload from putting the old entry back in memory.
    filling: RwLock<()>,
    /// What has been read since the store was last told. Only eviction needs to know.
    used: Mutex<BTreeSet<ObjectId>>,
    listing: Mutex<Option<(Instant, Arc<[Object]>)>>,
    _held: Hold,
}

/// Why an upload was not stored.
pub(super) enum Declined {
    Unfit(MissReason),
    /// The stored object has this later format.
    Superseded(u16),
    Fault(Error),
}

struct Shared(Arc<Entry>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl Shelf {
    pub fn open(config: &Config) -> Result<Self> {
        let problem = "there is no home directory to keep the cache in; set this, or give --dir";
        let dir = config.dir.as_ref().ok_or_else(|| Error::invalid("CLSTASH_DIR", problem))?;
        let (trust, limit) = (Trust::new(config)?, config.max_size);
        let root = Arc::new(Root::new(dir, config));
        // A directory that can't be used is better found now than by the first client.
        root.exists()?;
        if root.is_writable() {
            root.create_dir("")?;
        }
        let store: Box<dyn LocalStore> = match config.store {
            StoreKind::Dir => Box::new(DirStore::new(root.clone(), limit).durable()),
            StoreKind::Sled => Box::new(SledStore::new(root.clone(), limit).durable()),
        };
        let (writing, filling, used, listing) = Default::default();
        let (memory, _held) = (Memory::new(config.memory_size.min(limit)), store.hold()?);
        Ok(Self { root, store, limit, trust, memory, writing, filling, used, listing, _held })
    }

    pub fn dir(&self) -> &Path {
        self.root.dir()
    }

    pub fn is_writable(&self) -> bool {
        self.root.is_writable()
    }

    /// The object, if it is in memory.
    pub fn at_hand(&self, id: ObjectId) -> Option<Bytes> {
        let entry = (id.kind == Kind::Entry).then(|| self.memory.get(id.key))??;
        locked(&self.used).insert(id);
        Some(Bytes::from_owner(Shared(entry)))
    }

    /// The object as it was uploaded. A damaged one counts as absent, so that it gets replaced.
    pub fn get(&self, id: ObjectId) -> Result<Option<Bytes>> {
        let _filling = self.filling.read().unwrap_or_else(PoisonError::into_inner);
        let Some(stored) = self.store.get(id)? else { return Ok(None) };
        locked(&self.used).insert(id);
        let opened = match Envelope::open(id, &stored) {
            Err(Rejection::Newer(_)) => Ok(stored.into()),
            Err(why) => Err(why),
            Ok(_) => signing::unmarked(id, stored).and_then(|bytes| self.share(id, bytes)),
        };
        Ok(opened.inspect_err(|why| log::warn(format_args!("{id} is not served: {why}"))).ok())
    }

    fn share(&self, id: ObjectId, bytes: Vec<u8>) -> Result<Bytes, Rejection> {
        if id.kind == Kind::Recipe {
            return Ok(bytes.into());
        }
        let entry = Arc::new(Entry::open(id.key, bytes)?);
        self.memory.put(&entry);
        Ok(Bytes::from_owner(Shared(entry)))
    }

    /// Verifies an upload and stores it durably. Says whether it replaced another.
    pub fn put(&self, id: ObjectId, bytes: Vec<u8>) -> Result<bool, Declined> {
        let stored = self.trust.admit(id, bytes).map_err(Declined::Unfit)?;
        let _turn = locked(&self.writing);
        let old = self.store.get(id).map_err(Declined::Fault)?;
        if let Some(Err(Rejection::Newer(format))) = old.as_ref().map(|it| Envelope::open(id, it)) {
            return Err(Declined::Superseded(format));
        }
        self.record_uses();
        let written = self.store.put(id, &stored);
        *locked(&self.listing) = None;
        written.map_err(Declined::Fault)?;
        let _filling = self.filling.write().unwrap_or_else(PoisonError::into_inner);
        if id.kind == Kind::Entry && self.memory.get(id.key).is_some() {
            let _ = signing::unmarked(id, stored).and_then(|bytes| self.share(id, bytes));
        }
        Ok(old.is_some())
    }

    /// Tells the store what has been read.
    pub fn record_uses(&self) {
        let used = Vec::from_iter(std::mem::take(&mut *locked(&self.used)));
        // A store that can't be written is as good as any other to read.
        let _ = self.store.touch(&used);
    }

    /// Every object, in order of name.
    pub fn list(&self) -> Result<Arc<[Object]>> {
        let mut listing = locked(&self.listing);
        if let Some((_, objects)) = listing.as_ref().filter(|it| it.0.elapsed() < LISTING_LIFE) {
            return Ok(objects.clone());
        }
        let mut objects = self.store.list_all()?;
        objects.sort_unstable_by_key(|object| object.id);
        Ok(listing.insert((Instant::now(), objects.into())).1.clone())
    }
}
