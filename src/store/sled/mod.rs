//! The `sled` store: binaries in the embedded database.
//!
//! sled gives no disk back on removal, and no memory until a database is closed. So objects are
//! added to a row of small databases, the *generations*, and [eviction] empties and deletes the
//! oldest. One more database is their [index].
//!
//! ```text
//! v1/sled/           the index
//! v1/sled.data/N/    generation N
//! ```
//!
//! An object's bytes are flushed before the index names them, and deleted only after it has ceased
//! to. So a kill at any moment leaves every row whole, and readers never wait for the writer.

mod eviction;
mod index;
mod rewrite;
mod survey;
mod values;
mod writer;

use std::sync::{Arc, Mutex, TryLockError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use self::index::IndexRow;
use self::writer::Appender;
use super::database::{Database, DatabaseSession};
use super::{
    Durability, Hold, Kind, LocalStore, Object, ObjectId, Root, ServedStore, Store, StoreUsage,
    stamp,
};
use crate::base::error::{Result, StoreFault};
use crate::base::key::Key;
use crate::base::sync::locked;
use crate::base::units::Size;

const NAME: &str = "sled";

/// sled reuses a piece of its log once what it held is written elsewhere, synced or not. This many
/// objects' rows fill less than one piece.
const ROWS_PER_SYNC: usize = 64;

/// Open for the length of each call, unless [held](LocalStore::hold). Processes take turns.
pub struct SledStore {
    root: Arc<Root>,
    database: Database,
    limit: Size,
    /// Threads take turns at writing.
    writing: Mutex<()>,
}

impl SledStore {
    /// The store in `root`, which evicts to keep its files within `limit`.
    pub fn new(root: Arc<Root>, limit: Size, durability: Durability) -> Self {
        let database = Database::new(root.clone(), NAME).surviving(durability);
        Self { root, database, limit, writing: Mutex::new(()) }
    }

    /// Runs `action` if there is a database, without making one.
    fn if_any<T: Default>(&self, action: impl FnOnce(&DatabaseSession) -> Result<T>) -> Result<T> {
        match self.database.current() {
            Some(session) => action(&session),
            None if self.database.exists()? => action(&*self.database.open()?),
            None => Ok(T::default()),
        }
    }

    /// Readies the store for `size` more bytes. The caller has the turn at writing.
    fn writer<'a>(&'a self, session: &'a DatabaseSession, size: u64) -> Result<Appender<'a>> {
        self.database.renew(session)?;
        session.check_writable(size)?;
        rewrite::migrate(session)?;
        Appender::new(&self.root, session, self.limit)
    }
}

fn object(id: ObjectId, row: IndexRow) -> Object {
    Object { id, size: row.size, used: UNIX_EPOCH + Duration::from_nanos(row.used) }
}

/// The bytes that the index has a `row` for.
fn read(session: &DatabaseSession, row: IndexRow) -> Result<Vec<u8>> {
    let part = match row.place.generation {
        Some(number) => session.part(number)?,
        None => Some(session.main().clone()),
    };
    let missing = || StoreFault::Damaged("a generation is missing".to_owned());
    let part = part.ok_or_else(|| missing().at(session.main().path()))?;
    let bytes = values::load(&part, row.place.slot, row.size)?;
    session.account(&part, values::footprint(row.size));
    Ok(bytes)
}

impl Store for SledStore {
    fn get(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        self.if_any(|session| {
            let find = || session.with(|db| index::get(db, id));
            let mut found = find();
            while let Some(row) = found? {
                let error = match read(session, row) {
                    Ok(bytes) => return Ok(Some(bytes)),
                    Err(error) => error,
                };
                // Eviction may have moved it meanwhile.
                found = find();
                if matches!(found, Ok(Some(now)) if now.place == row.place) {
                    return Err(error);
                }
            }
            Ok(None)
        })
    }

    fn put(&self, id: ObjectId, bytes: &[u8]) -> Result<()> {
        super::check_fits(&self.root, bytes.len(), self.limit)?;
        let session = self.database.open()?;
        let _turn = locked(&self.writing);
        let mut writer = self.writer(&session, bytes.len() as u64)?;
        self.root.sweep();
        writer.add(id, stamp(SystemTime::now()), bytes)?;
        writer.commit()?;
        writer.evict(bytes.len() as u64)
    }

    fn list(&self, kind: Kind) -> Result<Vec<Object>> {
        self.if_any(|session| {
            let mut objects = Vec::new();
            session.with(|db| index::scan(db, kind, |id, row| objects.push(object(id, row))))?;
            Ok(objects)
        })
    }
}

impl LocalStore for SledStore {
    fn touch(&self, ids: &[ObjectId]) -> Result<()> {
        if !self.root.is_writable() || ids.is_empty() {
            return Ok(());
        }
        self.if_any(|session| {
            let _turn = locked(&self.writing);
            session.check_writable(0)?;
            for step in ids.chunks(ROWS_PER_SYNC) {
                session.with(|db| step.iter().try_for_each(|id| index::touch(db, *id)))?;
                session.main().flush()?;
            }
            Ok(())
        })
    }

    fn remove(&self, ids: &[ObjectId]) -> Result<()> {
        self.if_any(|session| {
            let _turn = locked(&self.writing);
            rewrite::remove(session, ids)?;
            self.root.sweep();
            ids.iter().try_for_each(|id| self.root.unpin(id.key))
        })
    }

    fn clear(&self) -> Result<()> {
        self.database.destroy()?;
        self.root.pins()?.into_iter().try_for_each(|key| self.root.unpin(key))
    }

    fn hold(&self) -> Result<Hold> {
        if !self.database.exists()? && !self.root.is_writable() {
            return Ok(Hold::NOTHING);
        }
        let session = self.database.open()?;
        self.database.renew(&session)?;
        Ok(Hold(Some(session)))
    }
}

impl ServedStore for SledStore {
    fn size(&self, id: ObjectId) -> Result<Option<u64>> {
        self.if_any(|session| Ok(session.with(|db| index::get(db, id))?.map(|row| row.size)))
    }

    fn page(&self, kind: Kind, after: Option<Key>, length: usize) -> Result<Vec<Object>> {
        let rows =
            self.if_any(|session| session.with(|db| index::page(db, kind, after, length)))?;
        Ok(rows.into_iter().map(|(id, row)| object(id, row)).collect())
    }

    fn usage(&self) -> Result<StoreUsage> {
        self.if_any(|session| {
            let mut usage = StoreUsage::default();
            for kind in Kind::ALL {
                session.with(|db| index::scan(db, kind, |_, row| usage.add(kind, row.size)))?;
            }
            Ok(usage)
        })
    }

    fn check(&self) -> Result<()> {
        self.root.exists()?;
        if !self.root.is_writable() {
            return self.if_any(|session| session.with(index::head).map(drop));
        }
        let session = self.database.open()?;
        match self.writing.try_lock() {
            // The upload that is under way will show how writing goes.
            Err(TryLockError::WouldBlock) => session.with(index::head).map(drop),
            _turn => self.writer(&session, 0)?.commit(),
        }
    }
}
