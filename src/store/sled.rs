//! The `sled` store: binaries in the embedded database.
//!
//! ```text
//! index:    kind key      -> (last use in nanoseconds, size, slot), in bincode
//! objects:  slot:u64be 8  -> envelope
//!           slot:u64be n  -> a spacer, for n in 0..8
//! default:  "written"     -> bytes put since the disk was last measured, in bincode
//! ```
//!
//! sled reads, splits and merges whole leaves of up to 16 values. With binaries side by side, a hit
//! would read 16 of them, and the disk would hold two or three copies of each. Keys added in order
//! leave 8 to a leaf, so 8 spacers ahead of each object give it a leaf of its own.
//!
//! sled gives no disk back on removal, so eviction copies what is to stay into a new database.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use sled::{Db, IVec, Tree};

use super::database::{Database, Session};
use super::{Hold, Kind, LocalStore, Object, ObjectId, Root, Store, disk_use, stamp};
use crate::base::error::Result;
use crate::base::sync::locked;
use crate::base::units::Size;
use crate::object::envelope::{decode, encode};

const NAME: &str = "sled";
const OBJECTS: &str = "objects";
const INDEX: &str = "index";
const WRITTEN: &str = "written";

const SPACERS: u8 = 8;
/// A slot's leaf has split for the last time once this many slots follow it.
const SLOTS_AHEAD: u64 = 2;

/// sled logs this many changes to a leaf, and at the next writes the whole leaf. A binary that is
/// logged as a change gets copied later, and the first copy may never be freed.
const CHANGES_PER_LEAF: u8 = 9;

/// About what an object takes on disk beyond its own bytes.
const OVERHEAD: u64 = 4096;

/// Open for the length of each call, unless [held](LocalStore::hold). Processes take turns.
pub struct SledStore {
    root: Arc<Root>,
    database: Database,
    limit: Size,
    /// Keeps two threads from taking the same slot, or counting on the same free space.
    writer: Mutex<()>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Row {
    used: u64,
    size: u64,
    slot: u64,
}

impl SledStore {
    /// The store in `root`, which evicts to keep its files within `limit`.
    pub fn new(root: Arc<Root>, limit: Size) -> Self {
        Self { database: Database::new(root.clone(), NAME), root, limit, writer: Mutex::new(()) }
    }

    /// Has `put` return only once the object would survive a power cut.
    #[must_use]
    pub fn durable(self) -> Self {
        Self { database: self.database.durable(), ..self }
    }

    /// Runs `action` if there is a database, without making one.
    fn if_any<T: Default>(&self, action: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        if self.database.exists()? { action(&*self.database.open()?) } else { Ok(T::default()) }
    }

    /// Measuring lists the database's files, so it waits until a share of the limit was written.
    fn is_over_limit(&self, db: &Db, size: u64) -> sled::Result<bool> {
        let before: u64 = db.get(WRITTEN)?.and_then(|bytes| decode(&bytes).ok()).unwrap_or(0);
        let written = before.saturating_add(size + OVERHEAD);
        let due = written >= self.limit.0 / 64;
        db.insert(WRITTEN, encode(&if due { 0 } else { written }))?;
        Ok(due && disk_use(&self.root.path(NAME)) > self.limit.0)
    }

    /// Keeps the objects not in `doomed`, pinned and recent ones first, while they fit in `room`.
    fn rewrite(&self, session: &Session, doomed: &[ObjectId], room: u64) -> Result<()> {
        let (pins, doomed) = (self.root.pins()?, doomed.iter().collect::<BTreeSet<_>>());
        let keep = |db: &Db| {
            let mut rows = rows(db, &[])?;
            rows.retain(|(id, _)| !doomed.contains(id));
            rows.sort_by_key(|(id, row)| Reverse((pins.contains(&id.key), row.used)));
            let mut total = 0_u64;
            // One object always stays, so that what was just stored can be loaded.
            rows.retain(|(_, row)| {
                let first = total == 0;
                total = total.saturating_add(row.size).saturating_add(OVERHEAD);
                first || total <= room
            });
            Ok(rows)
        };
        let size = session.with(keep)?.iter().map(|(_, row)| row.size + OVERHEAD).sum();
        session.rewrite(size, |old, new| {
            for (id, row) in keep(old)? {
                // One damaged value must not keep the database from shrinking.
                if let Ok(Some(bytes)) = read(old, id) {
                    write(new, id, row.used, &bytes)?;
                }
            }
            Ok(())
        })?;
        let kept = session.with(|db| rows(db, &[]))?;
        let kept: BTreeSet<_> = kept.iter().map(|(id, _)| id.key).collect();
        pins.difference(&kept).try_for_each(|key| self.root.unpin(*key))
    }
}

fn place(slot: u64, within: u8) -> Vec<u8> {
    [&slot.to_be_bytes()[..], &[within]].concat()
}

fn new_slot(objects: &Tree) -> sled::Result<u64> {
    let last = objects.last()?.and_then(|(key, _)| key.first_chunk().copied());
    let next = last.map_or(0, |slot| u64::from_be_bytes(slot) + 1);
    let furthest = next.max(SLOTS_AHEAD);
    for slot in next..=furthest {
        (0..SPACERS).try_for_each(|at| objects.insert(place(slot, at), &[]).map(drop))?;
    }
    Ok(furthest - SLOTS_AHEAD)
}

fn row(db: &Db, id: ObjectId) -> sled::Result<Option<Row>> {
    Ok(db.open_tree(INDEX)?.get(id.to_bytes())?.and_then(|bytes| decode(&bytes).ok()))
}

fn rows(db: &Db, prefix: &[u8]) -> sled::Result<Vec<(ObjectId, Row)>> {
    let mut rows = Vec::new();
    for pair in db.open_tree(INDEX)?.scan_prefix(prefix) {
        let (id, row) = pair?;
        rows.extend(ObjectId::from_bytes(&id).zip(decode(&row).ok()));
    }
    Ok(rows)
}

fn read(db: &Db, id: ObjectId) -> sled::Result<Option<IVec>> {
    let Some(row) = row(db, id)? else { return Ok(None) };
    db.open_tree(OBJECTS)?.get(place(row.slot, SPACERS))
}

/// sled recovers writes in their order, so the index never names an empty slot.
fn write(db: &Db, id: ObjectId, used: u64, bytes: &[u8]) -> sled::Result<()> {
    let objects = db.open_tree(OBJECTS)?;
    let is_sound = |slot: &u64| objects.contains_key(place(*slot, SPACERS)).is_ok();
    let slot = row(db, id)?.map(|row| row.slot).filter(is_sound);
    let slot = slot.map_or_else(|| new_slot(&objects), Ok)?;
    (0..CHANGES_PER_LEAF)
        .try_for_each(|n| objects.insert(place(slot, SPACERS - 1), &[n]).map(drop))?;
    objects.insert(place(slot, SPACERS), bytes)?;
    let row = Row { used, size: bytes.len() as u64, slot };
    db.open_tree(INDEX)?.insert(id.to_bytes(), encode(&row)).map(drop)
}

impl Store for SledStore {
    fn get(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        Ok(self.if_any(|session| session.with(|db| read(db, id)))?.map(|bytes| bytes.to_vec()))
    }

    fn put(&self, id: ObjectId, bytes: &[u8]) -> Result<()> {
        super::check_fits(&self.root, bytes.len(), self.limit)?;
        let (session, size) = (self.database.open()?, bytes.len() as u64);
        let _writer = locked(&self.writer);
        session.check_writable(size)?;
        self.root.sweep();
        let over_limit = session.with(|db| {
            write(db, id, stamp(SystemTime::now()), bytes)?;
            self.is_over_limit(db, size)
        })?;
        if over_limit { self.rewrite(&session, &[], self.limit.0 / 4 * 3) } else { session.flush() }
    }

    fn list(&self, kind: Kind) -> Result<Vec<Object>> {
        let rows = self.if_any(|session| session.with(|db| rows(db, &[kind as u8])))?;
        let object = |(id, row): (_, Row)| Object {
            id,
            size: row.size,
            used: UNIX_EPOCH + Duration::from_nanos(row.used),
        };
        Ok(rows.into_iter().map(object).collect())
    }
}

impl LocalStore for SledStore {
    fn touch(&self, ids: &[ObjectId]) -> Result<()> {
        if !self.root.is_writable() {
            return Ok(());
        }
        let renew = |row: Option<&[u8]>| {
            Some(encode(&Row { used: stamp(SystemTime::now()), ..decode(row?).ok()? }))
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

    fn list_all(&self) -> Result<Vec<Object>> {
        self.if_any(|_| Ok([self.list(Kind::Entry)?, self.list(Kind::Recipe)?].concat()))
    }
}
