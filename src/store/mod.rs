//! Where entries and recipes live. A store holds bytes; whoever reads them verifies them.

#[cfg(feature = "bundle")]
pub mod bundle;
pub mod database;
mod dir;
pub mod hints;
pub mod index;
pub mod journal;
mod ledger;
pub mod lock;
pub mod memory;
pub mod records;
#[cfg(feature = "remote")]
pub mod remote;
mod root;
mod sled;

use std::any::Any;
use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub use root::Root;
use walkdir::WalkDir;

use self::dir::DirStore;
use self::sled::SledStore;
use crate::base::error::StoreFault::{Damaged, OtherWriter};
use crate::base::error::{Error, Result};
use crate::base::key::Key;
use crate::base::units::Size;
use crate::config::StoreKind;
use crate::object::{Kind, MAX_OBJECT_SIZE, ObjectId};

/// One line of a store's listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object {
    /// Its name.
    pub id: ObjectId,
    /// Its length in bytes.
    pub size: u64,
    /// When it was last stored or used.
    pub used: SystemTime,
}

impl Object {
    /// Objects are evicted in the order of this.
    pub fn recency(&self) -> u64 {
        recency(stamp(self.used))
    }
}

/// How much a store holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoreUsage {
    /// The number of objects of each kind that it has.
    pub objects: BTreeMap<Kind, u64>,
    /// Their lengths, added up.
    pub bytes: u64,
}

impl StoreUsage {
    fn add(&mut self, kind: Kind, size: u64) {
        *self.objects.entry(kind).or_default() += 1;
        self.bytes += size;
    }
}

/// Somewhere that entries and recipes live.
pub trait Store: Send + Sync {
    /// The object's bytes, unverified, if it is there.
    fn get(&self, id: ObjectId) -> Result<Option<Vec<u8>>>;

    /// Stores or replaces an object. Readers see the old bytes or the new, never a mixture.
    fn put(&self, id: ObjectId, bytes: &[u8]) -> Result<()>;

    /// Every object of one kind, in no order.
    fn list(&self, kind: Kind) -> Result<Vec<Object>>;
}

/// A store on this machine, which keeps to a size limit by least recent use.
pub trait LocalStore: Store {
    /// Notes that these objects were used just now.
    fn touch(&self, ids: &[ObjectId]) -> Result<()>;

    /// Removes these objects and any leftovers, and gives their disk space back.
    fn remove(&self, ids: &[ObjectId]) -> Result<()>;

    /// Removes every object, even if the store is too damaged to list them.
    fn clear(&self) -> Result<()>;

    /// Keeps the store open between calls. A sled store shuts other processes out meanwhile.
    fn hold(&self) -> Result<Hold>;

    /// The copy that a write would replace. One that is damaged or that others can change counts as
    /// absent. One that can't be read just now may be the better, so that is an error.
    fn get_before_put(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        match self.get(id) {
            Err(Error::StoreFault { fault: Damaged(_) | OtherWriter(_), .. }) => Ok(None),
            other => other,
        }
    }

    /// Its entries, with the store held so that they are quick to read.
    fn held_entries(&self) -> (Vec<Object>, Option<Hold>) {
        let entries = self.list(Kind::Entry).unwrap_or_default();
        // Holding an empty store would make a database.
        let held = if entries.is_empty() { None } else { self.hold().ok() };
        (entries, held)
    }

    /// Every object, in no order.
    fn list_all(&self) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        for kind in Kind::ALL {
            objects.extend(self.list(kind)?);
        }
        Ok(objects)
    }
}

/// What the service needs of its store besides.
pub trait ServedStore: LocalStore {
    /// The object's length, without reading it.
    fn size(&self, id: ObjectId) -> Result<Option<u64>>;

    /// The first `length` objects of one kind whose keys come `after` this one, in order of key.
    fn page(&self, kind: Kind, after: Option<Key>, length: usize) -> Result<Vec<Object>>;

    /// Counts its objects.
    fn usage(&self) -> Result<StoreUsage>;

    /// Fails unless objects can be read and, if the cache is writable, stored. A directory that has
    /// been deleted is made again.
    fn check(&self) -> Result<()>;
}

/// What an object survives, once `put` has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// The end of the process. A power cut may damage the newest objects, which costs a compile each.
    Kill,
    /// The end of the machine's power.
    PowerCut,
}

/// Keeps a store open until dropped. See [`Cache::hold`](crate::Cache::hold).
#[must_use]
pub struct Hold(
    #[expect(dead_code, reason = "kept for its drop")] Option<Arc<dyn Any + Send + Sync>>,
);

impl Hold {
    pub(crate) const NOTHING: Self = Self(None);
}

/// The store of this kind in `root`. Nothing is read or made yet.
pub fn open_local(kind: StoreKind, root: Arc<Root>, limit: Size) -> Box<dyn LocalStore> {
    open(kind, root, limit, Durability::Kill)
}

/// As [`open_local`], with objects that survive `durability`.
pub fn open(
    kind: StoreKind,
    root: Arc<Root>,
    limit: Size,
    durability: Durability,
) -> Box<dyn ServedStore> {
    match kind {
        StoreKind::Dir => Box::new(DirStore::new(root, limit, durability)),
        StoreKind::Sled => Box::new(SledStore::new(root, limit, durability)),
    }
}

/// Refuses an object that would not fit even if it were alone.
fn check_fits(root: &Root, size: usize, limit: Size) -> Result<()> {
    let (size, limit) = (Size(size as u64), limit.min(Size(MAX_OBJECT_SIZE)));
    if size > limit {
        return Err(Error::store(
            root,
            format!("an object of {size} is past the limit of {limit}"),
        ));
    }
    Ok(())
}

/// What a file of `size` bytes takes on most file systems.
pub fn on_disk(size: u64) -> u64 {
    size.next_multiple_of(4096)
}

/// What the files below `dir` take.
pub fn disk_use(dir: &Path) -> u64 {
    let files = walk(dir).filter(|(_, metadata)| !metadata.is_dir());
    files.map(|(_, metadata)| on_disk(metadata.len())).sum()
}

/// Everything below `dir`, but for what can't be read or goes meanwhile. Links are not followed.
fn walk(dir: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> {
    let files = WalkDir::new(dir).min_depth(1).into_iter().flatten();
    files.filter_map(|file| file.metadata().ok().map(|metadata| (file.into_path(), metadata)))
}

/// Nanoseconds since 1970.
fn stamp(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos().min(i64::MAX as u128) as u64)
}

/// What the [`stamp`] of a use counts for in eviction. One in the future is from a wrong clock, and
/// would outrank every use until then.
fn recency(used: u64) -> u64 {
    // Machines that share a cache differ a little.
    const SKEW: Duration = Duration::from_secs(60);
    if used > stamp(SystemTime::now() + SKEW) { 0 } else { used }
}
