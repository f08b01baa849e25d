//! The table that ends a bundle, and says where each object is.
//!
//! ```text
//! index   = 0x184D2A50:u32 length:u32 row* trailer     a frame that zstd skips
//! row     = kind:u8 key[32] frame:u64 skip:u64 size:u64 checksum:u128
//! trailer = start:u64 rows:u64 total:u64 checksum:u128 "clstash index 1\n"
//! ```
//!
//! Integers are little-endian, and rows are in order of kind and key. `start` is the index's offset,
//! and `total` the sum of the sizes.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::{BLOCK, BundleBytes, FRAME};
use crate::base::error::Result;
use crate::base::units::Size;
use crate::object::envelope::{with_checksum, without_checksum};
use crate::object::{MAX_OBJECT_SIZE, ObjectId};

const SKIPPABLE_FRAME: u32 = 0x184D_2A50;
const MAGIC: &[u8; 16] = b"clstash index 1\n";

const ID_SIZE: usize = 33;
const HEADER_SIZE: u64 = 8;
const ROW_SIZE: u64 = 73;
const TRAILER_SIZE: u64 = 56;

/// Where an object is.
#[derive(Clone, Copy)]
pub struct Extent {
    /// The offset in the bundle from which to unpack.
    pub(super) frame: u64,
    /// How many unpacked bytes precede the object from there.
    pub(super) skip: u64,
    pub(super) size: u64,
}

/// A bundle's index.
pub(super) struct Index {
    /// Where it starts, and the archive ends.
    pub start: u64,
    /// Of every object of a kind that this release knows.
    pub extents: BTreeMap<ObjectId, Extent>,
}

fn checksummed(prefix: &[u8], numbers: [u64; 3]) -> Vec<u8> {
    with_checksum([prefix, numbers.map(u64::to_le_bytes).as_flattened()].concat())
}

fn numbers(bytes: &[u8]) -> Option<[u64; 3]> {
    let numbers = <[[u8; 8]; 3]>::try_from(bytes.as_chunks().0).ok()?;
    Some(numbers.map(u64::from_le_bytes))
}

/// Writes the index of `extents` after an archive of `start` bytes.
pub(super) fn write(
    output: &mut impl Write,
    start: u64,
    extents: &BTreeMap<ObjectId, Extent>,
) -> io::Result<()> {
    let rows = extents.len() as u64;
    let length = u32::try_from(rows * ROW_SIZE + TRAILER_SIZE).map_err(io::Error::other)?;
    output.write_all([SKIPPABLE_FRAME, length].map(u32::to_le_bytes).as_flattened())?;
    for (id, extent) in extents {
        output.write_all(&checksummed(&id.to_bytes(), [extent.frame, extent.skip, extent.size]))?;
    }
    let total = extents.values().map(|extent| extent.size).sum();
    output.write_all(&checksummed(&[], [start, rows, total]))?;
    output.write_all(MAGIC)
}

/// The index of `source`, if it has one. Fails if the objects come to more than `limit`.
pub(super) fn read(source: &BundleBytes, limit: Size) -> Result<Option<Index>> {
    let wrong = || source.damaged("its index is wrong");
    let end = source.length();
    let trailer = source.read(end.saturating_sub(TRAILER_SIZE)..end)?;
    let Some(trailer) = trailer.strip_suffix(MAGIC) else { return Ok(None) };
    let [start, rows, total] = without_checksum(trailer).and_then(numbers).ok_or_else(wrong)?;
    source.check_limits(rows, total, limit)?;
    if end.checked_sub(HEADER_SIZE + rows * ROW_SIZE + TRAILER_SIZE) != Some(start) {
        return Err(source.damaged("it is not as long as its index says"));
    }
    let mut extents = BTreeMap::new();
    for row in source.read(start + HEADER_SIZE..end - TRAILER_SIZE)?.chunks(ROW_SIZE as usize) {
        let (id, rest) = without_checksum(row).ok_or_else(wrong)?.split_at(ID_SIZE);
        let [frame, skip, size] = numbers(rest).ok_or_else(wrong)?;
        // Anyone can make a right checksum, and these bound what a read may cost.
        if frame >= start || skip > FRAME + BLOCK || size > total.min(MAX_OBJECT_SIZE) {
            return Err(wrong());
        }
        extents.extend(ObjectId::from_bytes(id).map(|id| (id, Extent { frame, skip, size })));
    }
    Ok(Some(Index { start, extents }))
}
