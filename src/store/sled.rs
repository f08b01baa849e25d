//! The `sled` store: binaries in the embedded database.
//!
//! ```text
//! objects:  kind key -> envelope
//! index:    kind key -> (last use in nanoseconds, size), in bincode
//! default:  "written" -> bytes put since the disk was last measured, in bincode
//! ```
//!
//! sled gives no disk back on removal, so eviction copies what is to stay into a new database.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sled::Db;

use super::database::{Database, Session};
use super::{Hold, Kind, LocalStore, Object, ObjectId, Root, Store, stamp};
use crate::config::Size;
use crate::envelope::{decode, encode};
use crate::error::Result;

const OBJECTS: &str = "objects";
const INDEX: &str = "index";
const WRITTEN: &str = "written";

/// Open for the length of each call, unless [held](LocalStore::hold). Processes take turns.
pub struct SledStore {
    root: Arc<Root>,
    database: Database,
    limit: Size,
}

impl SledStore {
    /// The store in `root`, which evicts to keep its files within `limit`.
    pub fn new(root: Arc<Root>, limit: Size) -> Self {
        Self { database: Database::new(root.clone(), "sled"), root, limit }
    }

    /// Runs `action` if there is a database, without making one.
    fn if_any<T: Default>(&self, action: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        if self.database.exists()? { action(&*self.database.open()?) } else { Ok(T::default()) }
    }

    /// Measuring lists the database's files, so it waits until a share of the limit was written.
    fn is_over_limit(&self, db: &Db, size: u64) -> sled::Result<bool> {
        let before: u64 = db.get(WRITTEN)?.and_then(|bytes| decode(&bytes).ok()).unwrap_or(0);
        let written = before.saturating_add(size + 4096);
        let due = written >= self.limit.0 / 64;
        db.insert(WRITTEN, encode(&if due { 0 } else { written }))?;
        db.flush()?;
        Ok(due && db.size_on_disk()? > self.limit.0)
    }

    /// Keeps the objects not in `doomed`, pinned and recent ones first, while they fit in `room`.
    fn rewrite(&self, session: &Session, doomed: &[ObjectId], room: u64) -> Result<()> {
        let (pins, doomed) = (self.root.pins()?, doomed.iter().collect::<BTreeSet<_>>());
        let keep = |db: &Db| {
            let mut objects = index(db, &[])?;
            objects.retain(|object| !doomed.contains(&object.id));
            objects.sort_by_key(|object| Reverse((pins.contains(&object.id.key), object.used)));
            Ok(objects)
        };
        let size = session.with(keep)?.iter().map(|object| object.size).sum::<u64>().min(room);
        session.rewrite(size, |old, new| {
            let (mut used, mut unmeasured) = (0, 0);
            for object in keep(old)? {
                // One object always stays, so that what was just stored can be loaded.
                if used + unmeasured > 0 && used + unmeasured + object.size > room {
                    break;
                }
                if let Some(bytes) = old.open_tree(OBJECTS)?.get(object.id.to_bytes())? {
                    insert(new, object, &bytes)?;
                }
                unmeasured += object.size;
                if unmeasured >= room / 64 {
                    new.flush()?;
                    (used, unmeasured) = (new.size_on_disk()?, 0);
                }
            }
            Ok(())
        })?;
        let kept = session.with(|db| index(db, &[]))?;
        let kept: BTreeSet<_> = kept.iter().map(|object| object.id.key).collect();
        pins.difference(&kept).try_for_each(|key| self.root.unpin(*key))
    }
}

fn insert(db: &Db, object: Object, bytes: &[u8]) -> sled::Result<()> {
    db.open_tree(OBJECTS)?.insert(object.id.to_bytes(), bytes)?;
    let record = encode(&(stamp(object.used), object.size));
    db.open_tree(INDEX)?.insert(object.id.to_bytes(), record).map(drop)
}

fn index(db: &Db, prefix: &[u8]) -> sled::Result<Vec<Object>> {
    let mut objects = Vec::new();
    for row in db.open_tree(INDEX)?.scan_prefix(prefix) {
        let (name, record) = row?;
        if let (Some(id), Ok((used, size))) = (ObjectId::from_bytes(&name), decode(&record)) {
            objects.push(Object { id, size, used: UNIX_EPOCH + Duration::from_nanos(used) });
        }
    }
    Ok(objects)
}

impl Store for SledStore {
    fn get(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        let get = |db: &Db| db.open_tree(OBJECTS)?.get(id.to_bytes());
        Ok(self.if_any(|session| session.with(get))?.map(|bytes| bytes.to_vec()))
    }

    fn put(&self, id: ObjectId, bytes: &[u8]) -> Result<()> {
        super::check_fits(&self.root, bytes.len(), self.limit)?;
        let (session, size) = (self.database.open()?, bytes.len() as u64);
        session.check_writable(size)?;
        self.root.sweep();
        let over_limit = session.with(|db| {
            insert(db, Object { id, size, used: SystemTime::now() }, bytes)?;
            self.is_over_limit(db, size)
        })?;
        if over_limit { self.rewrite(&session, &[], self.limit.0 / 4 * 3) } else { Ok(()) }
    }

    fn list(&self, kind: Kind) -> Result<Vec<Object>> {
        self.if_any(|session| session.with(|db| index(db, &[kind as u8])))
    }
}

impl LocalStore for SledStore {
    fn touch(&self, ids: &[ObjectId]) -> Result<()> {
        if !self.root.is_writable() {
            return Ok(());
        }
        let renew = |record: Option<&[u8]>| {
            let (_, size): (u64, u64) = decode(record?).ok()?;
            Some(encode(&(stamp(SystemTime::now()), size)))
        };
        self.if_any(|session| {
            session.check_writable(0)?;
            session.with(|db| {
                let index = db.open_tree(INDEX)?;
                ids.iter().try_for_each(|id| index.update_and_fetch(id.to_bytes(), renew).map(drop))
            })
        })
    }

    fn remove(&self, ids: &[ObjectId]) -> Result<()> {
        self.if_any(|session| {
            self.rewrite(session, ids, u64::MAX)?;
            self.root.sweep();
            Ok(())
        })
    }

    fn clear(&self) -> Result<()> {
        self.database.destroy()?;
        self.root.pins()?.into_iter().try_for_each(|key| self.root.unpin(key))
    }

    fn hold(&self) -> Result<Hold> {
        let wanted = self.database.exists()? || self.root.is_writable();
        Ok(if wanted { Hold(Some(self.database.open()?)) } else { Hold::NOTHING })
    }
}
