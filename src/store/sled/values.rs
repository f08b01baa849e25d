//! Objects as a generation holds them.
//!
//! ```text
//! objects:  slot:u64be 8  -> envelope
//!           slot:u64be n  -> a spacer, for n in 0..8
//! ```
//!
//! sled reads, splits and merges whole leaves of up to 16 values. With binaries side by side, a hit
//! would read 16 of them, and the disk would hold two or three copies of each. Keys added in order
//! leave 8 to a leaf, so 8 spacers ahead of each object give it a leaf of its own.

use sled::{Db, IVec, Tree};

const OBJECTS: &str = "objects";

const SPACERS: u8 = 8;

/// A slot's leaf has split for the last time once this many slots follow it.
const SLOTS_AHEAD: u64 = 2;

/// sled logs this many changes to a leaf, and at the next writes the whole leaf. A binary that is
/// logged as a change gets copied later, and the first copy may never be freed.
const CHANGES_PER_LEAF: u8 = 9;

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

pub(super) fn read(db: &Db, slot: u64) -> sled::Result<Option<IVec>> {
    db.open_tree(OBJECTS)?.get(key(slot, SPACERS))
}

/// Writes `bytes` to a new slot, and gives its number.
pub(super) fn append(db: &Db, bytes: &[u8]) -> sled::Result<u64> {
    let slot = end(&db.open_tree(OBJECTS)?)?.saturating_sub(SLOTS_AHEAD);
    write(db, slot, bytes).map(|()| slot)
}

/// Writes `bytes` to `slot`, which must come after all that are filled.
pub(super) fn write(db: &Db, slot: u64, bytes: &[u8]) -> sled::Result<()> {
    let objects = db.open_tree(OBJECTS)?;
    for spaced in end(&objects)?.max(slot)..=slot + SLOTS_AHEAD {
        for within in 0..SPACERS {
            objects.insert(key(spaced, within), &[])?;
        }
    }
    for change in 0..CHANGES_PER_LEAF {
        objects.insert(key(slot, SPACERS - 1), &[change])?;
    }
    objects.insert(key(slot, SPACERS), bytes).map(drop)
}
