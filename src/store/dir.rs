//! The `dir` store: one immutable file for each object, published by rename.

use std::cmp::Reverse;
use std::fs::{self, DirEntry, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::ledger::{self, Ledger, LedgerRecord};
use super::lock::FileLock;
use super::{
    Durability, Hold, Kind, LocalStore, MAX_OBJECT_SIZE, Object, ObjectId, Root, ServedStore,
    Store, StoreUsage, on_disk,
};
use crate::base::error::{Error, IoContext, Result, if_present};
use crate::base::key::{Digest, Key};
use crate::base::units::Size;
use crate::sys;

/// A writer holds the ledger for microseconds. One that holds it this long has been stopped.
const LEDGER_PATIENCE: Duration = Duration::from_secs(2);

/// Many processes may read and write one of these at once. Readers take no lock.
pub struct DirStore {
    root: Arc<Root>,
    limit: Size,
    durability: Durability,
}

impl DirStore {
    /// The store in `root`, which evicts to stay within `limit`.
    pub fn new(root: Arc<Root>, limit: Size, durability: Durability) -> Self {
        Self { root, limit, durability }
    }

    fn path(&self, id: ObjectId) -> PathBuf {
        self.root.path(id.to_string())
    }

    fn files(&self, kind: Kind) -> Result<Vec<(Key, DirEntry)>> {
        if self.root.exists()? { self.root.keyed_files(kind.directory()) } else { Ok(Vec::new()) }
    }

    /// Writes `bytes` to a file that stays locked, so that a sweep knows it from a leftover.
    fn write_aside(&self, id: ObjectId, bytes: &[u8]) -> Result<FileLock> {
        let unique =
            Digest::of(format!("{}{:?}", sys::thread_name(), SystemTime::now()).as_bytes());
        let name = format!("tmp/{}.{unique:.16}.part", id.key);
        let part = FileLock::within(&self.root, &name, LEDGER_PATIENCE)?
            .ok_or_else(|| Error::store(&self.root, format!("{name} is locked")))?;
        let mut file = part.file();
        let written = file.write_all(bytes).and_then(|()| file.set_modified(SystemTime::now()));
        written.at("write", self.path(id))?;
        Ok(part)
    }

    fn publish(&self, part: &Path, id: ObjectId) -> Result<()> {
        let path = self.path(id);
        if if_present(sys::rename(part, &path)).at("write", &path)?.is_none() {
            self.root.create_dir(id.kind.directory())?;
            sys::rename(part, &path).at("write", &path)?;
        }
        Ok(())
    }

    /// Changes whenever an object's file is added or removed, even by a copy that keeps dates.
    fn mark(&self) -> u64 {
        let times = Kind::ALL.map(|kind| sys::change_time(&self.root.path(kind.directory())));
        times.into_iter().flatten().fold(0, u64::wrapping_add)
    }

    /// Books a new object, which replaced one of size `replaced`, and evicts to make room.
    fn book(&self, mut ledger: Ledger, new: Object, replaced: Option<u64>) -> io::Result<()> {
        let others = ledger.total.saturating_sub(replaced.map_or(0, on_disk));
        ledger.total = others.saturating_add(on_disk(new.size));
        if replaced.is_none() {
            ledger.push(LedgerRecord::new(new.id, new.used, false))?;
        }
        self.evict(ledger)
    }

    /// Fails if the ledger turns out not to match the files.
    fn evict(&self, mut ledger: Ledger) -> io::Result<()> {
        while ledger.total > self.limit.0 {
            let LedgerRecord { rank, id } = ledger.pop()?.ok_or(io::ErrorKind::InvalidData)?;
            let metadata = fs::symlink_metadata(self.path(id))?;
            let pinned = self.root.is_pinned(id.key);
            let now = LedgerRecord::new(id, metadata.modified()?, pinned);
            if now.rank > rank {
                ledger.push(now)?;
                continue;
            }
            self.discard(id, pinned)?;
            ledger.total = ledger.total.saturating_sub(on_disk(metadata.len()));
        }
        ledger.commit(self.mark())
    }

    fn discard(&self, id: ObjectId, pinned: bool) -> io::Result<()> {
        if pinned {
            let _ = self.root.remove_file(format!("pins/{}", id.key));
        }
        // Where there are no locks, another process may be evicting too.
        if_present(sys::remove_file(&self.path(id))).map(drop)
    }

    /// The one scan of the store, after a kill or a change made behind the ledger's back.
    fn count_anew(&self, file: &File) -> Result<()> {
        let (mut objects, pins) = (self.list_all()?, self.root.pins()?);
        let record = |it: &Object| LedgerRecord::new(it.id, it.used, pins.contains(&it.id.key));
        objects.sort_by_cached_key(|object| Reverse(record(object)));
        let mut total: u64 = objects.iter().map(|it| on_disk(it.size)).sum();
        while total > self.limit.0
            && let Some(Object { id, size, .. }) = objects.pop()
        {
            self.discard(id, pins.contains(&id.key)).at("remove", self.path(id))?;
            total -= on_disk(size);
        }
        Ledger::anew(file, objects.iter().map(record).collect(), total)
            .and_then(|ledger| ledger.commit(self.mark()))
            .at("keep the size limit in", self.root.dir())
    }
}

impl Store for DirStore {
    fn get(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        if !self.root.exists()? {
            return Ok(None);
        }
        let path = self.path(id);
        let file = if_present(sys::read_regular(&path, MAX_OBJECT_SIZE)).at("read", &path)?;
        file.map(|(bytes, metadata)| self.root.check_trusted(&path, &metadata).map(|()| bytes))
            .transpose()
    }

    fn put(&self, id: ObjectId, bytes: &[u8]) -> Result<()> {
        super::check_fits(&self.root, bytes.len(), self.limit)?;
        if self.root.is_writable() && self.root.exists()? {
            self.root.sweep();
        }
        let part = self.write_aside(id, bytes)?;
        if self.durability == Durability::PowerCut {
            part.file().sync_all().at("sync", self.path(id))?;
        }
        if let Some(lock) = FileLock::within(&self.root, ledger::FILE, LEDGER_PATIENCE)? {
            let ledger = Ledger::begin(lock.file(), self.mark());
            let replaced = fs::symlink_metadata(self.path(id)).ok().map(|it| it.len());
            let used =
                part.file().metadata().and_then(|it| it.modified()).at("read", part.path())?;
            self.publish(part.path(), id)?;
            let new = Object { id, size: bytes.len() as u64, used };
            if ledger.is_none_or(|ledger| self.book(ledger, new, replaced).is_err()) {
                self.count_anew(lock.file())?;
            }
        } else {
            // Leave the stopped holder its file. The next writer makes another.
            self.publish(part.path(), id)?;
            self.root.remove_file(ledger::FILE)?;
        }
        if self.durability == Durability::PowerCut {
            self.root.sync_dirs(&self.root.path(id.kind.directory()))?;
        }
        Ok(())
    }

    fn list(&self, kind: Kind) -> Result<Vec<Object>> {
        let files = self.files(kind)?.into_iter();
        Ok(files.filter_map(|(key, file)| object(ObjectId { kind, key }, &file)).collect())
    }
}

/// The object in `file`, unless another process has evicted it since it was listed.
fn object(id: ObjectId, file: &DirEntry) -> Option<Object> {
    let metadata = file.metadata().ok().filter(|it| !it.is_dir())?;
    Some(Object { id, size: metadata.len(), used: metadata.modified().ok()? })
}

impl LocalStore for DirStore {
    fn touch(&self, ids: &[ObjectId]) -> Result<()> {
        if !self.root.is_writable() {
            return Ok(());
        }
        let mut paths = ids.iter().map(|id| self.path(*id));
        paths.try_for_each(|path| if_present(sys::touch(&path)).map(drop).at("touch", &path))
    }

    // Needs to write nothing, so it works on a full disk.
    fn remove(&self, ids: &[ObjectId]) -> Result<()> {
        if !self.root.is_in_use()? {
            return Ok(());
        }
        // A writer that is counting the files would book those that are about to go.
        let _lock = FileLock::within(&self.root, ledger::FILE, LEDGER_PATIENCE);
        let removed = ids.iter().try_for_each(|id| {
            self.root.remove_file(id.to_string()).and_then(|()| self.root.unpin(id.key))
        });
        self.root.remove_file(ledger::FILE)?;
        self.root.sweep();
        removed
    }

    fn clear(&self) -> Result<()> {
        self.remove(&self.list_all()?.iter().map(|object| object.id).collect::<Vec<_>>())
    }

    fn hold(&self) -> Result<Hold> {
        Ok(Hold::NOTHING)
    }
}

impl ServedStore for DirStore {
    fn size(&self, id: ObjectId) -> Result<Option<u64>> {
        let path = self.path(id);
        Ok(if_present(path.metadata()).at("read", &path)?.map(|metadata| metadata.len()))
    }

    fn page(&self, kind: Kind, after: Option<Key>, length: usize) -> Result<Vec<Object>> {
        let mut files = self.files(kind)?;
        files.retain(|(key, _)| Some(*key) > after);
        files.sort_unstable_by_key(|(key, _)| *key);
        let objects =
            files.iter().filter_map(|(key, file)| object(ObjectId { kind, key: *key }, file));
        Ok(objects.take(length).collect())
    }

    fn usage(&self) -> Result<StoreUsage> {
        let mut usage = StoreUsage::default();
        for object in self.list_all()? {
            usage.add(object.id.kind, object.size);
        }
        Ok(usage)
    }

    fn check(&self) -> Result<()> {
        self.root.exists()?;
        for kind in Kind::ALL {
            let dir = self.root.path(kind.directory());
            if_present(dir.read_dir()).at("list", &dir)?;
            if self.root.is_writable()
                && !sys::is_writable(&self.root.create_dir(kind.directory())?)
            {
                return Err(io::Error::from(io::ErrorKind::PermissionDenied)).at("write", dir);
            }
        }
        if self.root.is_writable() {
            // The same margin as for sled, since a disk with less takes hardly any entry.
            super::database::check_room(&self.root.path(""), 0)?;
            self.write_aside(ObjectId::entry(Key(Digest::default())), b"trial")?;
        }
        Ok(())
    }
}
