//! Opens sled safely: beside other processes, after a kill, after `fork`, and where it can't write.

mod files;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use tempfile::TempDir;

use self::files::{
    Blobs, check_room, close, copy_tree, guarded, open_copy, open_sled, remove_tree, scratch,
    sync_blobs,
};
use super::Root;
use super::lock::FileLock;
use crate::base::error::{Error, IoContext, Result, StoreFault, if_present};
use crate::base::sync::locked;
use crate::sys::Access;

/// The longest wait for any one holder of a database, and for a whole queue of them.
const HOLDER_PATIENCE: Duration = Duration::from_secs(3);
const QUEUE_PATIENCE: Duration = Duration::from_secs(30);

/// The process whose threads sled uses. In a forked child they don't exist, and sled waits forever.
static OWNER: AtomicU32 = AtomicU32::new(0);

fn is_forked() -> bool {
    let me = std::process::id();
    OWNER.compare_exchange(0, me, Ordering::Relaxed, Ordering::Relaxed).is_err_and(|it| it != me)
}

/// A sled database in a cache directory. It is open only while someone has a [`Session`].
pub struct Database {
    root: Arc<Root>,
    name: &'static str,
    waits: bool,
    durable: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    session: Weak<Session>,
    /// When a wait for another process last ran out.
    gave_up: Option<Instant>,
}

impl Database {
    /// The database in the directory `name`.
    pub fn new(root: Arc<Root>, name: &'static str) -> Self {
        Self { root, name, waits: true, durable: false, state: Mutex::default() }
    }

    /// Has it fail at once where another process holds it.
    #[must_use]
    pub fn impatient(self) -> Self {
        Self { waits: false, ..self }
    }

    /// Has [`Session::flush`] and [`Session::rewrite`] guard against a power cut, not only a kill.
    #[must_use]
    pub fn durable(self) -> Self {
        Self { durable: true, ..self }
    }

    /// Whether it has ever been written.
    pub fn exists(&self) -> Result<bool> {
        let names = [self.name.to_owned(), format!("{}.new", self.name)];
        Ok(self.root.exists()? && names.iter().any(|name| self.root.path(name).exists()))
    }

    /// Opens it, or joins this process's session. Where it can't be written, opens a copy.
    pub fn open(&self) -> Result<Arc<Session>> {
        if is_forked() {
            return Err(Error::store(&self.root, "sled can't be used in a forked process"));
        }
        let mut state = locked(&self.state);
        if let Some(session) = state.session.upgrade() {
            return Ok(session);
        }
        // A holder that outlasted one wait would cost another at each step of each build.
        let patient = state.gave_up.is_none_or(|when| when.elapsed() > QUEUE_PATIENCE);
        let Some(lock) = self.lock(patient).transpose() else {
            state.gave_up = if patient { Some(Instant::now()) } else { state.gave_up };
            return Err(self.busy());
        };
        let session = Arc::new(self.start(lock)?);
        *state = State { session: Arc::downgrade(&session), gave_up: None };
        Ok(session)
    }

    fn start(&self, lock: Result<FileLock>) -> Result<Session> {
        let path = self.root.path(self.name);
        if let Some(metadata) = if_present(path.metadata()).at("open", &path)? {
            self.root.check_trusted(&path, &metadata)?;
            if !Access::inside(&metadata, true).is_private() {
                self.root.check_trusted_below(&path)?;
            }
        }
        let access = self.root.access().ok().filter(|access| !access.is_private());
        let unsynced = self.durable.then(AtomicU64::default);
        let mut session =
            Session { db: RwLock::default(), path, copy: None, lock: None, access, unsynced };
        let obstacle = match lock {
            Ok(lock) => {
                session.lock = Some(lock);
                session.recover().at("recover", &session.path)?;
                check_room(&self.root.path(""), 0)
                    .and_then(|()| self.root.create_dir(self.name))
                    .err()
            }
            Err(error) => Some(error),
        };
        let db = match obstacle {
            None => open_sled(&session.path)?,
            Some(error) => {
                let (copy, db) = open_copy(&session.path)?;
                session.copy = Some((copy, error.to_string()));
                db
            }
        };
        session.db = RwLock::new(Some(db));
        Ok(session)
    }

    /// Each holder stamps the lock file, so a queue that moves can be told from a holder that stays.
    fn lock(&self, patient: bool) -> Result<Option<FileLock>> {
        let start = Instant::now();
        let mut holder = (None, start);
        let patient = patient && self.waits;
        let lock = FileLock::acquire(&self.root, &format!("{}.lock", self.name), |file| {
            let since = file.metadata().and_then(|it| it.modified()).ok();
            if since != holder.0 {
                holder = (since, Instant::now());
            }
            patient && holder.1.elapsed() < HOLDER_PATIENCE && start.elapsed() < QUEUE_PATIENCE
        })?;
        if let Some(lock) = &lock {
            let _ = lock.file().set_modified(SystemTime::now());
        }
        Ok(lock)
    }

    fn busy(&self) -> Error {
        StoreFault::Busy.at(self.root.path(self.name))
    }

    /// Deletes it without opening it. This process must have no session.
    pub fn destroy(&self) -> Result<()> {
        if !self.exists()? {
            return Ok(());
        }
        let _lock = self.lock(true)?.ok_or_else(|| self.busy())?;
        let path = self.root.path(self.name);
        [path.with_extension("new"), path.with_extension("old"), path]
            .iter()
            .try_for_each(|path| remove_tree(path).at("remove", path))
    }
}

/// An open database, which other processes wait for.
pub struct Session {
    db: RwLock<Option<sled::Db>>,
    path: PathBuf,
    /// The copy that is open in the database's stead, and why.
    copy: Option<(TempDir, String)>,
    lock: Option<FileLock>,
    /// Where other users can enter the cache, what they may do. sled itself goes by the umask.
    access: Option<Access>,
    /// If durable, the number of the first large value that may not be on the disk yet.
    unsynced: Option<AtomicU64>,
}

impl Session {
    /// Runs `action`. What it writes is lost if the database is a copy.
    pub fn with<T>(&self, action: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Result<T> {
        let db = self.db.read().unwrap_or_else(PoisonError::into_inner);
        let db = db.as_ref().ok_or_else(|| Error::store(self.path.display(), "it is closed"))?;
        guarded(&self.path, || action(db))
    }

    /// Makes what was written last. If durable, no other thread may be writing large values.
    pub fn flush(&self) -> Result<()> {
        self.with(|db| {
            if let Some(from) = &self.unsynced {
                from.store(
                    sync_blobs(&self.path, from.load(Ordering::Relaxed))?,
                    Ordering::Relaxed,
                );
            }
            db.flush().map(drop)
        })
    }

    /// Fails unless `size` more bytes can be written for good.
    pub fn check_writable(&self, size: u64) -> Result<()> {
        match &self.copy {
            Some((_, why)) => Err(Error::store(self.path.display(), why)),
            // A replacement can have sled write the old value and the new once more.
            None => check_room(&self.path, size.saturating_mul(2)),
        }
    }

    /// Replaces the database with what `fill` copies from it into an empty one, about `size` bytes.
    /// Nothing else gives disk space back. Until the last step, a kill leaves the old one whole.
    pub fn rewrite(
        &self,
        size: u64,
        fill: impl FnOnce(&sled::Db, &sled::Db) -> sled::Result<()>,
    ) -> Result<()> {
        if self.lock.is_none() {
            return self.check_writable(0);
        }
        let mut db = self.db.write().unwrap_or_else(PoisonError::into_inner);
        let Some(old) = db.as_ref() else { return Ok(()) };
        let (next, previous) = (self.path.with_extension("new"), self.path.with_extension("old"));
        // On a full disk the new database is made elsewhere, and takes the old one's room.
        let elsewhere = check_room(&self.path, size).err().map(|_| scratch(size)).transpose()?;
        let target = elsewhere.as_ref().map_or(next.as_path(), TempDir::path);
        let permissions = self.path.metadata().at("open", &self.path)?.permissions();
        remove_tree(&next).at("remove", &next)?;
        let new = open_sled(target)?;
        guarded(target, || fill(old, &new).and_then(|()| new.flush()))?;
        close(Some(new), target);
        if let Some(from) = &self.unsynced {
            from.store(0, Ordering::Relaxed);
            sync_blobs(target, 0).at("sync", target)?;
        }
        close(db.take(), &self.path);
        match &elsewhere {
            Some(made) => {
                remove_tree(&self.path).and_then(|()| copy_tree(made.path(), &next, Blobs::Copied))
            }
            None => fs::rename(&self.path, previous),
        }
        .and_then(|()| fs::set_permissions(&next, permissions))
        .and_then(|()| self.recover())
        .at("replace", &self.path)?;
        *db = Some(match &self.copy {
            None => open_sled(&self.path)?,
            // The disk may still be too full to open it on.
            Some((copy, _)) => {
                remove_tree(copy.path())
                    .and_then(|()| copy_tree(&self.path, copy.path(), Blobs::Linked))
                    .at("copy", &self.path)?;
                open_sled(copy.path())?
            }
        });
        Ok(())
    }

    /// Completes or undoes a rewrite.
    fn recover(&self) -> io::Result<()> {
        let next = self.path.with_extension("new");
        if !self.path.exists() {
            if_present(fs::rename(&next, &self.path))?;
        }
        remove_tree(&next).and_then(|()| remove_tree(&self.path.with_extension("old")))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let db = self.db.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        if is_forked() {
            // They are the parent's to close, delete and unlock.
            std::mem::forget((db, self.copy.take(), self.lock.take()));
        } else {
            close(db, self.copy.as_ref().map_or(&self.path, |(copy, _)| copy.path()));
            if let (Some(access), Some(_)) = (self.access, &self.lock) {
                access.impose_below(&self.path);
            }
        }
    }
}
