//! Opens sled safely: beside other processes, after a kill, after `fork`, where it can't write, and
//! in bounded memory.
//!
//! A [`Database`] is a name in a cache directory, and the lock that processes take turns at. Whoever
//! has the lock has a [session](DatabaseSession). Its [parts](DatabasePart) are sled's own databases,
//! each in a directory.

mod files;
mod part;
mod session;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant, SystemTime};

pub(super) use self::files::check_room;
use self::files::remove_tree;
pub use self::part::{DatabasePart, Replaced};
pub use self::session::DatabaseSession;
use super::lock::FileLock;
use super::{Durability, Root};
use crate::base::error::{Error, IoContext, Result, StoreFault};
use crate::base::sync::locked;
use crate::sys;

/// The longest wait for any one holder of a database, and for a whole queue of them.
const HOLDER_PATIENCE: Duration = Duration::from_secs(3);
const QUEUE_PATIENCE: Duration = Duration::from_secs(30);

/// The process whose threads sled uses. In a forked child they don't exist, and sled waits forever.
static OWNER: AtomicU32 = AtomicU32::new(0);

fn is_forked() -> bool {
    let me = std::process::id();
    OWNER.compare_exchange(0, me, Ordering::Relaxed, Ordering::Relaxed).is_err_and(|it| it != me)
}

/// A sled database in a cache directory. It is open only while someone has a [`DatabaseSession`].
pub struct Database {
    root: Arc<Root>,
    name: &'static str,
    /// How long to wait for a queue of other processes.
    patience: Duration,
    durability: Durability,
    state: Mutex<Sessions>,
}

#[derive(Default)]
struct Sessions {
    session: Weak<DatabaseSession>,
    /// When a wait for another process last ran out.
    gave_up: Option<Instant>,
}

impl Sessions {
    fn session(&self) -> Option<Arc<DatabaseSession>> {
        self.session.upgrade().filter(|session| !session.is_lost())
    }
}

impl Database {
    /// The database in the directory `name`.
    pub fn new(root: Arc<Root>, name: &'static str) -> Self {
        let state = Mutex::default();
        Self { root, name, patience: QUEUE_PATIENCE, durability: Durability::Kill, state }
    }

    /// Has it fail at once where another process holds it.
    #[must_use]
    pub fn impatient(self) -> Self {
        Self { patience: Duration::ZERO, ..self }
    }

    /// Has what is flushed survive this.
    #[must_use]
    pub fn surviving(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// Whether it has ever been written.
    pub fn exists(&self) -> Result<bool> {
        Ok(self.root.exists()? && part::exists(&self.root.path(self.name)))
    }

    /// This process's session, if it has one.
    pub fn current(&self) -> Option<Arc<DatabaseSession>> {
        if is_forked() { None } else { locked(&self.state).session() }
    }

    /// Opens it, or joins this process's session. Where it can't be written, opens a stand-in.
    pub fn open(&self) -> Result<Arc<DatabaseSession>> {
        if is_forked() {
            return Err(Error::store(&self.root, "sled can't be used in a forked process"));
        }
        let mut state = locked(&self.state);
        if let Some(session) = state.session() {
            return Ok(session);
        }
        self.check_locks()?;
        // A holder that outlasted one wait would cost another at each step of each build.
        let has_just_waited = state.gave_up.is_some_and(|when| when.elapsed() < QUEUE_PATIENCE);
        let patience = if has_just_waited { Duration::ZERO } else { self.patience };
        let Some(lock) = self.lock(patience).transpose() else {
            if !has_just_waited {
                state.gave_up = Some(Instant::now());
            }
            return Err(self.busy());
        };
        let session =
            Arc::new(DatabaseSession::start(&self.root, self.name, self.durability, lock)?);
        *state = Sessions { session: Arc::downgrade(&session), gave_up: None };
        Ok(session)
    }

    /// Has `session` start again with no contents, if its directory was deleted under it.
    pub fn renew(&self, session: &DatabaseSession) -> Result<()> {
        session.renew(|| self.lock(self.patience)?.ok_or_else(|| self.busy()))
    }

    /// Two nodes that both held the lock would write one log.
    fn check_locks(&self) -> Result<()> {
        if !self.root.is_writable() {
            return Ok(());
        }
        match sys::mount_with_local_locks(self.root.dir()) {
            Some(mount) => Err(StoreFault::NodeLocalLocks(mount).at(self.root.path(self.name))),
            None => Ok(()),
        }
    }

    /// Each holder stamps the lock file, so a queue that moves can be told from a holder that stays.
    fn lock(&self, patience: Duration) -> Result<Option<FileLock>> {
        let start = Instant::now();
        let mut last_stamp = None;
        let mut last_move = start;
        let lock = FileLock::acquire(&self.root, &format!("{}.lock", self.name), |file| {
            let stamp = file.metadata().and_then(|it| it.modified()).ok();
            if stamp != last_stamp {
                last_stamp = stamp;
                last_move = Instant::now();
            }
            last_move.elapsed() < HOLDER_PATIENCE && start.elapsed() < patience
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
        let path = self.root.path(self.name);
        let further_parts = self.root.path(session::further_parts(self.name));
        if !self.exists()? && !further_parts.exists() {
            return Ok(());
        }
        let _lock = self.lock(self.patience)?.ok_or_else(|| self.busy())?;
        part::remove(&path)?;
        remove_tree(&further_parts).at("remove", &further_parts)
    }
}
