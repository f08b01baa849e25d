//! Objects as a generation holds them.
//!
//! ```text
//! objects:  slot:u64be 8  -> the envelope
//!           slot:u64be n  -> a spacer, for n in 0..8
//!           slot:u64be    -> one more spacer
//! ```
//!
//! sled reads, splits and merges whole leaves of up to 16 values. With binaries side by side, a hit
//! would read 16 of them, and the disk would hold two or three copies of each. Keys added in order
//! leave 9 to a leaf, so 9 spacers ahead of each object put it at the end of a leaf of its own.
//!
//! Release 40cf6c8 padded small objects at their start, so an object is the end of its value.

use sled::{Db, Tree};

use crate::base::error::{Result, StoreFault};
use crate::store::database::DatabasePart;

const OBJECTS: &str = "objects";

const SPACERS: u8 = 8;

/// A slot's leaf has split for the last time once this many slots follow it.
const SLOTS_AHEAD: u64 = 2;

/// sled logs this many changes to a leaf, and at the next writes the whole leaf. A binary that is
/// logged as a change gets copied later, and the first copy may never be freed.
const CHANGES_PER_LEAF: u8 = 9;

/// About what an object takes beyond its value, on disk and in memory.
const OVERHEAD: u64 = 2048;

/// About what an object of `size` bytes takes, on disk or in sled's memory.
pub(super) fn footprint(size: u64) -> u64 {
    size.saturating_add(OVERHEAD)
}

fn key(slot: u64, within: u8) -> [u8; 9] {
    let mut key = [within; 9];
    key[..8].copy_from_slice(&slot.to_be_bytes());
    key
}

/// The first slot that has no spacers.
fn end(objects: &Tree) -> sled::Result<u64> {
    let last = objects.last()?.and_then(|(key, _)| key.first_chunk().copied());
    Ok(last.map_or(0, |slot| u64::from_be_bytes(slot) + 1))
}

/// Asks sled for the object of `size` bytes in `slot`. sled keeps it in memory.
pub(super) fn load(part: &DatabasePart, slot: u64, size: u64) -> Result<Vec<u8>> {
    let value = part.with(|db| db.open_tree(OBJECTS)?.get(key(slot, SPACERS)))?;
    let missing = || StoreFault::Damaged("an object is missing".to_owned()).at(part.path());
    let value = value.ok_or_else(missing)?;
    let padding = value.len().saturating_sub(size as usize);
    Ok(value[padding..].to_vec())
}

/// The slot for the next object.
pub(super) fn next_slot(part: &DatabasePart) -> Result<u64> {
    let end = part.with(|db| end(&db.open_tree(OBJECTS)?))?;
    Ok(end.saturating_sub(SLOTS_AHEAD))
}

/// Writes `bytes` to `slot`, which must come after all that are filled.
pub(super) fn write(part: &DatabasePart, slot: u64, bytes: &[u8]) -> Result<()> {
    part.write_large(|db| insert(db, slot, bytes))
}

fn insert(db: &Db, slot: u64, value: &[u8]) -> sled::Result<()> {
    let objects = db.open_tree(OBJECTS)?;
    for spaced in end(&objects)?.max(slot)..=slot + SLOTS_AHEAD {
        objects.insert(spaced.to_be_bytes(), &[])?;
        for within in 0..SPACERS {
            objects.insert(key(spaced, within), &[])?;
        }
    }
    for change in 0..CHANGES_PER_LEAF {
        objects.insert(key(slot, SPACERS - 1), &[change])?;
    }
    objects.insert(key(slot, SPACERS), value).map(drop)
}
