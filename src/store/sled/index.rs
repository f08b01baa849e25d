//! The index: where each object is, and when it was last used. Values are in bincode.
//!
//! ```text
//! places:   kind key  -> (last use in nanoseconds, size, slot, generation)
//! queue:    generation:u64be slot:u64be -> the object that was put there, which may have moved since
//! sizes:    generation:u64be -> bytes on disk
//! default:  "head"    -> (generation being filled, bytes in it, bytes since the disk was measured)
//!           "survey"  -> how far the survey has come
//! index:    kind key  -> (last use in nanoseconds, size, slot)
//! ```
//!
//! Release 0.1.0 wrote `index`, with the [values](super::values) in the same database. Release 40cf6c8
//! wrote only `places` and `head`.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sled::{Db, IVec};

use super::survey::Survey;
use crate::base::key::Key;
use crate::object::envelope::{decode, encode};
use crate::object::{Kind, ObjectId};
use crate::store::stamp;

const PLACES: &str = "places";
const QUEUE: &str = "queue";
const SIZES: &str = "sizes";
const HEAD: &str = "head";
const SURVEY: &str = "survey";
const UNMIGRATED: &str = "index";

/// What the index says of one object.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct IndexRow {
    pub used: u64,
    pub size: u64,
    pub place: Place,
}

/// Where an object's bytes are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Place {
    pub slot: u64,
    /// None, in a store that has not been migrated: the index's own database.
    pub generation: Option<u64>,
}

/// Where new objects go.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Head {
    pub generation: u64,
    /// About what that generation takes on disk.
    pub filled: u64,
    /// About what has been written since the disk was last measured.
    pub unmeasured: u64,
}

/// A row of release 0.1.0 ends before its generation.
fn decode_row(bytes: &[u8]) -> Option<IndexRow> {
    decode(bytes).ok().or_else(|| {
        let (used, size, slot) = decode(bytes).ok()?;
        Some(IndexRow { used, size, place: Place { slot, generation: None } })
    })
}

/// Whether release 0.1.0 has stored objects that are in no generation yet.
pub(super) fn needs_migration(db: &Db) -> sled::Result<bool> {
    Ok(db.open_tree(UNMIGRATED)?.first()?.is_some())
}

/// Whether release 40cf6c8 has stored objects that are in no queue yet.
pub(super) fn needs_queue(db: &Db) -> sled::Result<bool> {
    Ok(db.open_tree(QUEUE)?.first()?.is_none() && db.open_tree(PLACES)?.first()?.is_some())
}

pub(super) fn get(db: &Db, id: ObjectId) -> sled::Result<Option<IndexRow>> {
    for tree in [PLACES, UNMIGRATED] {
        if let Some(bytes) = db.open_tree(tree)?.get(id.to_bytes())? {
            return Ok(decode_row(&bytes));
        }
    }
    Ok(None)
}

/// Those of a tree's `pairs` that can be read.
fn rows(pairs: sled::Iter) -> impl Iterator<Item = sled::Result<(ObjectId, IndexRow)>> {
    let read = |(name, bytes): (IVec, IVec)| ObjectId::from_bytes(&name).zip(decode_row(&bytes));
    pairs.filter_map(move |pair| pair.map(read).transpose())
}

/// Gives `each` every row of one kind.
pub(super) fn scan(
    db: &Db,
    kind: Kind,
    mut each: impl FnMut(ObjectId, IndexRow),
) -> sled::Result<()> {
    let places = db.open_tree(PLACES)?;
    for found in rows(places.scan_prefix([kind as u8])) {
        let (id, row) = found?;
        each(id, row);
    }
    for found in rows(db.open_tree(UNMIGRATED)?.scan_prefix([kind as u8])) {
        let (id, row) = found?;
        if !places.contains_key(id.to_bytes())? {
            each(id, row);
        }
    }
    Ok(())
}

/// The first `length` rows of one kind whose keys come `after` this one.
pub(super) fn page(
    db: &Db,
    kind: Kind,
    after: Option<Key>,
    length: usize,
) -> sled::Result<Vec<(ObjectId, IndexRow)>> {
    let start = match after {
        Some(key) => Excluded(ObjectId { kind, key }.to_bytes().to_vec()),
        None => Included(vec![kind as u8]),
    };
    let names = (start, Excluded(vec![kind as u8 + 1]));
    let unmigrated = rows(db.open_tree(UNMIGRATED)?.range(names.clone()));
    let placed = rows(db.open_tree(PLACES)?.range(names));
    let both = unmigrated.take(length).chain(placed.take(length));
    let in_order: BTreeMap<_, _> = both.collect::<sled::Result<_>>()?;
    Ok(in_order.into_iter().take(length).collect())
}

/// The next `length` rows that are in a generation.
pub(super) fn following(
    db: &Db,
    after: Option<ObjectId>,
    length: usize,
) -> sled::Result<Vec<(ObjectId, IndexRow)>> {
    let start = after.map_or(Unbounded, |id| Excluded(id.to_bytes()));
    rows(db.open_tree(PLACES)?.range((start, Unbounded))).take(length).collect()
}

pub(super) fn all(db: &Db) -> sled::Result<Vec<(ObjectId, IndexRow)>> {
    let mut rows = Vec::new();
    for kind in Kind::ALL {
        scan(db, kind, |id, row| rows.push((id, row)))?;
    }
    Ok(rows)
}

/// Adds or replaces a row, and queues its slot for eviction.
pub(super) fn insert(db: &Db, id: ObjectId, row: IndexRow) -> sled::Result<()> {
    // First, so that no kill leaves a row which eviction would never come to.
    if let Some(generation) = row.place.generation {
        let key = queue_key(generation, row.place.slot);
        db.open_tree(QUEUE)?.insert(key, &id.to_bytes()[..])?;
    }
    update(db, id, row)
}

fn update(db: &Db, id: ObjectId, row: IndexRow) -> sled::Result<()> {
    let (tree, bytes) = match row.place.generation {
        Some(_) => (PLACES, encode(&row)),
        None => (UNMIGRATED, encode(&(row.used, row.size, row.place.slot))),
    };
    db.open_tree(tree)?.insert(id.to_bytes(), bytes).map(drop)
}

/// Notes that an object, if it is there, was used just now.
pub(super) fn touch(db: &Db, id: ObjectId) -> sled::Result<()> {
    let Some(row) = get(db, id)? else { return Ok(()) };
    update(db, id, IndexRow { used: stamp(SystemTime::now()), ..row })
}

pub(super) fn remove(db: &Db, id: ObjectId) -> sled::Result<()> {
    db.open_tree(PLACES)?.remove(id.to_bytes()).map(drop)
}

pub(super) fn head(db: &Db) -> sled::Result<Option<Head>> {
    Ok(db.get(HEAD)?.and_then(|bytes| decode(&bytes).ok()))
}

pub(super) fn set_head(db: &Db, head: Head) -> sled::Result<()> {
    db.insert(HEAD, encode(&head)).map(drop)
}

pub(super) fn survey(db: &Db) -> sled::Result<Option<Survey>> {
    Ok(db.get(SURVEY)?.and_then(|bytes| decode(&bytes).ok()))
}

pub(super) fn set_survey(db: &Db, survey: &Survey) -> sled::Result<()> {
    db.insert(SURVEY, encode(survey)).map(drop)
}

fn queue_key(generation: u64, slot: u64) -> Vec<u8> {
    [generation, slot].map(u64::to_be_bytes).concat()
}

/// The first `length` slots that are queued in `generation`, or in an older one.
pub(super) fn queued(
    db: &Db,
    generation: u64,
    length: usize,
) -> sled::Result<Vec<(ObjectId, Place)>> {
    let read = |(key, id): (IVec, IVec)| {
        let generation = Some(u64::from_be_bytes(*key.first_chunk()?));
        let slot = u64::from_be_bytes(*key.last_chunk()?);
        Some((ObjectId::from_bytes(&id)?, Place { slot, generation }))
    };
    let pairs = db.open_tree(QUEUE)?.range(..queue_key(generation + 1, 0));
    pairs.filter_map(|pair| pair.map(read).transpose()).take(length).collect()
}

pub(super) fn dequeue(db: &Db, place: Place) -> sled::Result<()> {
    let Some(generation) = place.generation else { return Ok(()) };
    db.open_tree(QUEUE)?.remove(queue_key(generation, place.slot)).map(drop)
}

/// What a finished generation takes on disk. It is measured only the first time.
pub(super) fn size_of(
    db: &Db,
    generation: u64,
    measure: impl FnOnce() -> u64,
) -> sled::Result<u64> {
    let sizes = db.open_tree(SIZES)?;
    if let Some(size) = sizes.get(generation.to_be_bytes())?.and_then(|it| decode(&it).ok()) {
        return Ok(size);
    }
    let size = measure();
    sizes.insert(generation.to_be_bytes(), encode(&size)).map(|_| size)
}

pub(super) fn forget_size(db: &Db, generation: u64) -> sled::Result<()> {
    db.open_tree(SIZES)?.remove(generation.to_be_bytes()).map(drop)
}
