//! One of sled's own databases, opened when it is used.
//!
//! ```text
//! PATH       the database
//! PATH.new   its replacement, which counts only once PATH has gone
//! PATH.old   what is being deleted
//! ```

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::{fs, io};

use super::files::{self, Blobs, check_room, guarded, remove_tree};
use crate::base::error::{Error, IoContext, Result, StoreFault, if_present};
use crate::base::sync::locked;
use crate::store::{Durability, Root};
use crate::sys::{self, Access, Retained, Scratch};

/// About the memory that sled takes for a database before any value is read.
const WEIGHT_WHEN_OPENED: u64 = 4 << 20;

/// What all the parts of a session share.
#[derive(Clone)]
pub(super) struct PartSettings {
    pub root: Arc<Root>,
    pub durability: Durability,
    /// Why nothing may be written, if so.
    pub why_read_only: Option<String>,
    /// sled's descriptors can't be examined, so this shows when an application has closed them all.
    pub canary: Arc<Retained<io::PipeReader>>,
}

impl PartSettings {
    /// Whether the open files are no longer this process's to use or to close.
    pub fn is_lost(&self) -> bool {
        super::is_forked() || self.canary.get().is_err()
    }
}

/// What becomes of a database that is rewritten.
pub enum Replaced {
    /// It is deleted.
    Deleted,
    /// It is moved to this path.
    MovedTo(PathBuf),
}

/// A sled database. Where it can't be written, a stand-in in the temporary directory is opened.
pub struct DatabasePart {
    settings: PartSettings,
    path: PathBuf,
    state: RwLock<PartState>,
    /// About how much memory sled holds for it.
    pub(super) weight: AtomicU64,
    synced: Mutex<Synced>,
}

#[derive(Default)]
struct PartState {
    db: Option<sled::Db>,
    stand_in: Option<Scratch>,
    /// Whether this process has lost the use of its files. See [`DatabasePart::write_large`].
    is_abandoned: bool,
}

/// How much of a part is known to be on the disk.
#[derive(Clone, Copy, Default)]
struct Synced {
    /// The number of the first large value that may not be.
    next_blob: u64,
    /// Whether the files and directories that opening it made are.
    has_layout: bool,
}

/// Whether there is a database at `path`, or will be after [`recover`].
pub(super) fn exists(path: &Path) -> bool {
    // One that can't be looked for is not absent, and opening it will say why.
    !matches!(path.try_exists(), Ok(false)) || path.with_extension("new").exists()
}

/// Completes or undoes a rewrite that was killed.
pub(super) fn recover(path: &Path) -> Result<()> {
    let next = path.with_extension("new");
    if !path.exists() {
        if_present(sys::rename(&next, path)).at("recover", path)?;
    }
    remove_tree(&next).and_then(|()| remove_tree(&path.with_extension("old"))).at("recover", path)
}

/// Deletes the database at `path`, which must be closed.
pub(super) fn remove(path: &Path) -> Result<()> {
    let all = [path.with_extension("new"), path.with_extension("old"), path.to_owned()];
    all.iter().try_for_each(|path| remove_tree(path).at("remove", path))
}

impl DatabasePart {
    /// Fails if its files may not be loaded from.
    pub(super) fn new(settings: PartSettings, path: PathBuf) -> Result<Self> {
        if let Some(metadata) = if_present(path.metadata()).at("open", &path)? {
            settings.root.check_trusted(&path, &metadata)?;
            if !Access::inside(&metadata, true).is_private() {
                settings.root.check_trusted_below(&path)?;
            }
        }
        let state = RwLock::default();
        Ok(Self { settings, path, state, weight: AtomicU64::new(0), synced: Mutex::default() })
    }

    /// Its directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn shared(&self) -> RwLockReadGuard<'_, PartState> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn exclusive(&self) -> RwLockWriteGuard<'_, PartState> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `action`. What it writes is lost if the database is a stand-in.
    pub fn with<T>(&self, action: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Result<T> {
        loop {
            if let Some(db) = &self.shared().db {
                return guarded(&self.path, || action(db));
            }
            self.open(&mut self.exclusive())?;
        }
    }

    /// Runs an `action` that writes large values. Once sled has failed to write one, it waits for
    /// ever at the next flush, and at closing. So it is left open, and a stand-in serves the reads.
    pub fn write_large<T>(&self, action: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Result<T> {
        // Alone, so that no reader closes it between the failure and what follows.
        let mut state = self.exclusive();
        let db = self.open(&mut state)?;
        let written = guarded(&self.path, || action(db));
        if written.is_err() {
            std::mem::forget(state.db.take());
            state.is_abandoned = true;
        }
        written
    }

    fn open<'a>(&self, state: &'a mut PartState) -> Result<&'a sled::Db> {
        if let Some(db) = state.db.take() {
            return Ok(state.db.insert(db));
        }
        if state.stand_in.is_none() && (state.is_abandoned || self.check_room(0).is_err()) {
            state.stand_in = Some(files::stand_in(&self.path)?);
        }
        let path = self.open_path(state).to_owned();
        if !path.exists() {
            return Err(StoreFault::Damaged("it has been deleted".to_owned()).at(path));
        }
        let db = files::open_sled(&path)?;
        locked(&self.synced).has_layout = false;
        self.weight.store(WEIGHT_WHEN_OPENED, Ordering::Relaxed);
        Ok(state.db.insert(db))
    }

    fn open_path<'a>(&'a self, state: &'a PartState) -> &'a Path {
        state.stand_in.as_ref().map_or(&self.path, Scratch::path)
    }

    /// Gives its memory back.
    pub fn close(&self) {
        self.close_in(&mut self.exclusive());
    }

    fn close_in(&self, state: &mut PartState) {
        if let Some(db) = state.db.take() {
            files::close(db, self.open_path(state));
        }
        if self.settings.why_read_only.is_some() {
            // It has a descriptor, and a store may have hundreds of parts.
            state.stand_in = None;
        }
        self.weight.store(0, Ordering::Relaxed);
    }

    /// Closes it and forgets what was known of its files.
    pub(super) fn reset(&self) {
        self.reset_in(&mut self.exclusive());
    }

    fn reset_in(&self, state: &mut PartState) {
        self.close_in(state);
        state.stand_in = None;
        *locked(&self.synced) = Synced::default();
    }

    /// Whether it takes no more writes, because one has failed or its files have gone.
    pub fn is_broken(&self) -> bool {
        let state = self.shared();
        let is_open_in_place = state.db.is_some() && state.stand_in.is_none();
        let has_lost_log = is_open_in_place && !self.path.join(files::LOG).exists();
        state.is_abandoned || has_lost_log || !self.path.exists()
    }

    /// Closes it and renames it in one step, so that neither a reader nor a kill finds half of it.
    pub(super) fn set_aside(&self) -> Result<()> {
        let mut state = self.exclusive();
        self.reset_in(&mut state);
        let moved = sys::rename(&self.path, &self.path.with_extension("old"));
        if_present(moved).map(drop).at("remove", &self.path)
    }

    /// Fails if this session may not write, whatever room there is.
    pub fn check_not_read_only(&self) -> Result<()> {
        match &self.settings.why_read_only {
            Some(why) => Err(Error::store(self.path.display(), why)),
            None => Ok(()),
        }
    }

    fn check_room(&self, size: u64) -> Result<()> {
        self.check_not_read_only()?;
        let nearest = self.path.ancestors().find(|path| path.exists());
        check_room(nearest.unwrap_or(&self.path), size)
    }

    /// Fails unless `size` more bytes can be written for good.
    pub fn check_writable(&self, size: u64) -> Result<()> {
        self.check_room(size)?;
        if self.shared().stand_in.is_some() {
            // The disk was full when it was opened.
            self.reset();
        }
        Ok(())
    }

    /// Makes what was written last. No other thread may be writing.
    pub fn flush(&self) -> Result<()> {
        self.flush_log()?;
        let before = *locked(&self.synced);
        *locked(&self.synced) = self.sync(&self.path, before)?;
        Ok(())
    }

    fn flush_log(&self) -> Result<()> {
        self.with(|db| db.flush())?;
        if self.shared().stand_in.is_some() {
            // The disk filled up after the writer had looked, so its writes went nowhere.
            return Err(io::Error::from(io::ErrorKind::StorageFull)).at("write", &self.path);
        }
        Ok(())
    }

    /// sled's flush only starts the log on its way, and leaves large values in the page cache.
    /// This syncs what is new in `path` since `before`, if it must survive a power cut. Readers go
    /// on meanwhile.
    fn sync(&self, path: &Path, before: Synced) -> Result<Synced> {
        if self.settings.durability == Durability::Kill {
            return Ok(before);
        }
        let next_blob = guarded(path, || Ok(files::sync_values(path, before.next_blob)?))?;
        if !before.has_layout {
            files::sync_layout(path).at("sync", path)?;
            self.settings.root.sync_dirs(path)?;
        }
        Ok(Synced { next_blob, has_layout: true })
    }

    /// Replaces the database with what `fill` copies from it into an empty one, about `size` bytes.
    /// Nothing else gives disk space back. Until the last step, a kill leaves the old one whole.
    pub fn rewrite(
        &self,
        size: u64,
        replaced: Replaced,
        fill: impl FnOnce(&DatabasePart) -> Result<()>,
    ) -> Result<()> {
        self.check_not_read_only()?;
        let next = self.path.with_extension("new");
        remove_tree(&next).at("remove", &next)?;
        // On a full disk the new database is made elsewhere, and takes the old one's room.
        let elsewhere = match (self.check_room(size), &replaced) {
            (Ok(()), _) => None,
            (Err(_), Replaced::Deleted) => Some(files::scratch(size)?),
            (Err(full), Replaced::MovedTo(_)) => return Err(full),
        };
        let target = elsewhere.as_ref().map_or(next.as_path(), Scratch::path);
        fs::create_dir_all(target).at("create", target)?;
        let new = DatabasePart::new(self.settings.clone(), target.to_owned())?;
        new.exclusive().db = Some(files::open_sled(target)?);
        fill(&new)?;
        new.flush_log()?;
        drop(new);

        let mut state = self.exclusive();
        self.reset_in(&mut state);
        let permissions = self.path.metadata().at("open", &self.path)?.permissions();
        if let Some(made) = &elsewhere {
            remove_tree(&self.path).at("remove", &self.path)?;
            files::copy(made.path(), &next, Blobs::Copied).at("write", &next)?;
        }
        fs::set_permissions(&next, permissions).at("write", &next)?;
        self.sync(&next, Synced::default())?;
        let previous = match replaced {
            Replaced::Deleted => self.path.with_extension("old"),
            Replaced::MovedTo(path) => path,
        };
        let moved = if_present(sys::rename(&self.path, &previous)).at("replace", &self.path)?;
        if self.settings.durability == Durability::PowerCut && moved.is_some() {
            self.settings.root.sync_dirs(&previous)?;
        }
        recover(&self.path)
    }
}

impl Drop for DatabasePart {
    fn drop(&mut self) {
        if self.settings.is_lost() {
            let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
            return std::mem::forget(std::mem::take(state));
        }
        self.close();
        // sled goes by the umask.
        if self.check_not_read_only().is_ok()
            && let Ok(access) = self.settings.root.access()
            && !access.is_private()
        {
            access.impose_below(&self.path);
        }
    }
}
