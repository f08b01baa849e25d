//! The table that ends a bundle, and says where each object lies.
//!
//! ```text
//! index   = 0x184D2A50:u32 length:u32 row* trailer     a frame that zstd skips
//! row     = kind:u8 key[32] frame:u64 skip:u64 size:u64 checksum:u128
//! trailer = start:u64 rows:u64 total:u64 checksum:u128 "clstash index 1\n"
//! ```
//!
//! Integers are little-endian. Rows are in order of kind and key, and each has a checksum of its
//! own, so a search reads and verifies only those that it passes. `start` is the index's offset,
//! and `total` the sum of the sizes.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::io::{self, Write};

use super::{BLOCK, FRAME, Source};
use crate::base::error::Result;
use crate::base::units::Size;
use crate::object::envelope::{with_checksum, without_checksum};
use crate::object::{MAX_OBJECT_SIZE, ObjectId};

const SKIPPABLE_FRAME: u32 = 0x184D_2A50;
const MAGIC: &[u8; 16] = b"clstash index 1\n";

const NAME_SIZE: usize = 33;
const HEADER_SIZE: u64 = 8;
const ROW_SIZE: u64 = 73;
const TRAILER_SIZE: u64 = 56;

/// An object's kind, which may be a later release's, and its key.
type Name = [u8; NAME_SIZE];

/// Where an object lies.
#[derive(Clone, Copy)]
pub struct Place {
    /// The offset in the bundle from which to unpack.
    pub(super) frame: u64,
    /// How many unpacked bytes precede the object from there.
    pub(super) skip: u64,
    pub(super) size: u64,
}

/// A bundle's index, left where it is.
pub(super) struct Index {
    source: Source,
    /// Where it starts, and the archive ends.
    pub start: u64,
    rows: u64,
    total: u64,
}

fn checksummed(prefix: &[u8], numbers: [u64; 3]) -> Vec<u8> {
    with_checksum([prefix, numbers.map(u64::to_le_bytes).as_flattened()].concat())
}

fn numbers(bytes: &[u8]) -> Option<[u64; 3]> {
    let numbers = <[[u8; 8]; 3]>::try_from(bytes.as_chunks().0).ok()?;
    Some(numbers.map(u64::from_le_bytes))
}

/// Writes the index of `places` after an archive of `start` bytes.
pub(super) fn write(
    output: &mut impl Write,
    start: u64,
    places: &BTreeMap<ObjectId, Place>,
) -> io::Result<()> {
    let rows = places.len() as u64;
    let length = u32::try_from(rows * ROW_SIZE + TRAILER_SIZE).map_err(io::Error::other)?;
    output.write_all([SKIPPABLE_FRAME, length].map(u32::to_le_bytes).as_flattened())?;
    for (id, place) in places {
        output.write_all(&checksummed(&id.to_bytes(), [place.frame, place.skip, place.size]))?;
    }
    let total = places.values().map(|place| place.size).sum();
    output.write_all(&checksummed(&[], [start, rows, total]))?;
    output.write_all(MAGIC)
}

impl Index {
    /// The index of `source`, if it has one. Fails if the objects come to more than `limit`.
    pub fn of(source: &Source, limit: Size) -> Result<Option<Self>> {
        let end = source.length();
        let trailer = source.read(end.saturating_sub(TRAILER_SIZE)..end)?;
        let Some(trailer) = trailer.strip_suffix(MAGIC) else { return Ok(None) };
        let Some([start, rows, total]) = without_checksum(trailer).and_then(numbers) else {
            return Err(source.damaged("its index is wrong"));
        };
        source.check_limits(rows, total, limit)?;
        if end.checked_sub(HEADER_SIZE + rows * ROW_SIZE + TRAILER_SIZE) != Some(start) {
            return Err(source.damaged("it is not as long as its index says"));
        }
        Ok(Some(Self { source: source.clone(), start, rows, total }))
    }

    fn row(&self, number: u64) -> Result<(Name, Place)> {
        let offset = self.start + HEADER_SIZE + number * ROW_SIZE;
        let bytes = self.source.read(offset..offset + ROW_SIZE)?;
        self.parse(&bytes).ok_or_else(|| self.source.damaged("its index is wrong"))
    }

    fn parse(&self, row: &[u8]) -> Option<(Name, Place)> {
        let (name, rest) = without_checksum(row)?.split_first_chunk()?;
        let [frame, skip, size] = numbers(rest)?;
        // Anyone can make a right checksum, and these bound what a read may cost.
        let is_possible =
            frame < self.start && skip <= FRAME + BLOCK && size <= self.total.min(MAX_OBJECT_SIZE);
        is_possible.then_some((*name, Place { frame, skip, size }))
    }

    /// Where `id` lies, if it is there.
    pub fn find(&self, id: ObjectId) -> Result<Option<Place>> {
        let wanted = id.to_bytes();
        let mut candidates = 0..self.rows;
        while !candidates.is_empty() {
            let middle = candidates.start.midpoint(candidates.end);
            let (name, place) = self.row(middle)?;
            match name.cmp(&wanted) {
                Ordering::Equal => return Ok(Some(place)),
                Ordering::Less => candidates.start = middle + 1,
                Ordering::Greater => candidates.end = middle,
            }
        }
        Ok(None)
    }

    /// Every object of a kind that this release knows, in order.
    pub fn all(&self) -> Result<Vec<(ObjectId, Place)>> {
        let mut all = Vec::new();
        for number in 0..self.rows {
            let (name, place) = self.row(number)?;
            all.extend(ObjectId::from_bytes(&name).map(|id| (id, place)));
        }
        Ok(all)
    }
}
