//! The index: where each object lies, and when it was last used. Values are in bincode.
//!
//! ```text
//! places:   kind key  -> (last use in nanoseconds, size, slot, generation)
//! default:  "head"    -> (generation being filled, bytes in it, bytes since the disk was measured)
//! index:    kind key  -> (last use in nanoseconds, size, slot)
//! ```
//!
//! Release 0.1.0 wrote `index`, with the [values](super::values) in the same database.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sled::{Db, IVec};

use crate::base::key::Key;
use crate::object::envelope::{decode, encode};
use crate::object::{Kind, ObjectId};
use crate::store::stamp;

const PLACES: &str = "places";
const HEAD: &str = "head";
const UNMIGRATED: &str = "index";

/// What the index says of one object.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Row {
    pub used: u64,
    pub size: u64,
    pub place: Place,
}

/// Where an object's bytes lie.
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

fn placed_row(bytes: &[u8]) -> Option<Row> {
    decode(bytes).ok()
}

fn unmigrated_row(bytes: &[u8]) -> Option<Row> {
    let (used, size, slot) = decode(bytes).ok()?;
    Some(Row { used, size, place: Place { slot, generation: None } })
}

/// Whether release 0.1.0 has stored objects that are in no generation yet.
pub(super) fn needs_migration(db: &Db) -> sled::Result<bool> {
    Ok(db.open_tree(UNMIGRATED)?.first()?.is_some())
}

pub(super) fn get(db: &Db, id: ObjectId) -> sled::Result<Option<Row>> {
    if let Some(bytes) = db.open_tree(PLACES)?.get(id.to_bytes())? {
        return Ok(placed_row(&bytes));
    }
    Ok(db.open_tree(UNMIGRATED)?.get(id.to_bytes())?.and_then(|bytes| unmigrated_row(&bytes)))
}

/// Those of a tree's `pairs` that can be read.
fn rows(
    pairs: sled::Iter,
    read_row: fn(&[u8]) -> Option<Row>,
) -> impl Iterator<Item = sled::Result<(ObjectId, Row)>> {
    let read = move |(name, bytes): (IVec, IVec)| ObjectId::from_bytes(&name).zip(read_row(&bytes));
    pairs.filter_map(move |pair| pair.map(read).transpose())
}

/// Gives `each` every row whose name starts with `prefix`.
pub(super) fn scan(
    db: &Db,
    prefix: &[u8],
    mut each: impl FnMut(ObjectId, Row),
) -> sled::Result<()> {
    let places = db.open_tree(PLACES)?;
    for found in rows(places.scan_prefix(prefix), placed_row) {
        let (id, row) = found?;
        each(id, row);
    }
    for found in rows(db.open_tree(UNMIGRATED)?.scan_prefix(prefix), unmigrated_row) {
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
) -> sled::Result<Vec<(ObjectId, Row)>> {
    let start = match after {
        Some(key) => Excluded(ObjectId { kind, key }.to_bytes().to_vec()),
        None => Included(vec![kind as u8]),
    };
    let names = (start, Excluded(vec![kind as u8 + 1]));
    let unmigrated = rows(db.open_tree(UNMIGRATED)?.range(names.clone()), unmigrated_row);
    let placed = rows(db.open_tree(PLACES)?.range(names), placed_row);
    let both = unmigrated.take(length).chain(placed.take(length));
    let in_order: BTreeMap<_, _> = both.collect::<sled::Result<_>>()?;
    Ok(in_order.into_iter().take(length).collect())
}

/// The rows that are `wanted`.
pub(super) fn select(
    db: &Db,
    wanted: impl Fn(ObjectId, Row) -> bool,
) -> sled::Result<Vec<(ObjectId, Row)>> {
    let mut rows = Vec::new();
    scan(db, &[], |id, row| {
        if wanted(id, row) {
            rows.push((id, row));
        }
    })?;
    Ok(rows)
}

pub(super) fn insert(db: &Db, id: ObjectId, row: Row) -> sled::Result<()> {
    let (tree, bytes) = match row.place.generation {
        Some(_) => (PLACES, encode(&row)),
        None => (UNMIGRATED, encode(&(row.used, row.size, row.place.slot))),
    };
    db.open_tree(tree)?.insert(id.to_bytes(), bytes).map(drop)
}

/// Notes that an object, if it is there, was used just now.
pub(super) fn touch(db: &Db, id: ObjectId) -> sled::Result<()> {
    let Some(row) = get(db, id)? else { return Ok(()) };
    insert(db, id, Row { used: stamp(SystemTime::now()), ..row })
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
