//! The dir store's account of its size, and of what to evict next, kept without scanning it.
//!
//! ```text
//! ledger = state[8] total:u64 count:u64 record*      state = "balanced" | "changing"
//! record = rank:u64 kind:u8 key[32]                  a heap, lowest rank first
//! ```
//!
//! A rank is a time of last use. Hits only touch the object's file, so a record may rank too low;
//! that is put right when it reaches the top. A ledger that is absent, or was left "changing" by a
//! killed process, is counted anew from the files.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::time::SystemTime;

use super::{ObjectId, stamp};
use crate::sys;

pub(super) const FILE: &str = "ledger";

const BALANCED: &[u8] = b"balanced";
const HEADER: u64 = 24;
const RECORD: u64 = 41;

/// Each level of the heap costs a read and a write, and one read brings in all of a record's children.
const CHILDREN: u64 = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Record {
    pub rank: u64,
    pub id: ObjectId,
}

impl Record {
    /// A pinned object outranks all others.
    pub fn new(id: ObjectId, used: SystemTime, pinned: bool) -> Self {
        Self { rank: stamp(used) | u64::from(pinned) << 63, id }
    }

    fn to_bytes(self) -> Vec<u8> {
        [&self.rank.to_le_bytes()[..], &self.id.to_bytes()].concat()
    }
}

/// A ledger that is being changed, under its file's lock.
pub(super) struct Ledger<'a> {
    file: &'a File,
    /// Bytes on disk of all objects.
    pub total: u64,
    count: u64,
}

fn number(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |it| u64::from_le_bytes(*it))
}

impl<'a> Ledger<'a> {
    /// Starts a change. Gives `None` if the ledger must be counted anew.
    pub fn begin(file: &'a File) -> Option<Self> {
        let mut header = [0; HEADER as usize];
        sys::read_at(file, &mut header, 0).ok().filter(|()| header.starts_with(BALANCED))?;
        let (total, count) = (number(&header[8..]), number(&header[16..]));
        let records = file.metadata().ok()?.len().saturating_sub(HEADER) / RECORD;
        sys::write_at(file, b"changing", 0).ok()?;
        (count <= records).then_some(Self { file, total, count })
    }

    /// Starts a change with these contents.
    pub fn anew(file: &'a File, mut records: Vec<Record>, total: u64) -> io::Result<Self> {
        // A sorted array is a heap.
        records.sort_unstable();
        let bytes: Vec<_> = records.iter().flat_map(|record| record.to_bytes()).collect();
        file.set_len(0)?;
        sys::write_at(file, &bytes, HEADER)?;
        Ok(Self { file, total, count: records.len() as u64 })
    }

    pub fn commit(self) -> io::Result<()> {
        let header = [BALANCED, &self.total.to_le_bytes(), &self.count.to_le_bytes()].concat();
        sys::write_at(self.file, &header, 0)
    }

    pub fn push(&mut self, record: Record) -> io::Result<()> {
        let mut at = self.count;
        self.count += 1;
        while at > 0 {
            let parent = self.read((at - 1) / CHILDREN)?;
            if parent <= record {
                break;
            }
            self.write(at, parent)?;
            at = (at - 1) / CHILDREN;
        }
        self.write(at, record)
    }

    /// Takes out the record of lowest rank.
    pub fn pop(&mut self) -> io::Result<Option<Record>> {
        let Some(count) = self.count.checked_sub(1) else { return Ok(None) };
        let (top, last) = (self.read(0)?, self.read(count)?);
        self.count = count;
        let mut at = 0;
        loop {
            let first = (CHILDREN * at + 1).min(count);
            let children = self.read_all(first..(first + CHILDREN).min(count))?;
            let least = children.into_iter().zip(first..).fold((last, at), Ord::min);
            self.write(at, least.0)?;
            if least.1 == at {
                return Ok(Some(top));
            }
            at = least.1;
        }
    }

    fn read(&self, index: u64) -> io::Result<Record> {
        Ok(self.read_all(index..index + 1)?[0])
    }

    fn read_all(&self, indices: Range<u64>) -> io::Result<Vec<Record>> {
        let mut bytes = vec![0; ((indices.end - indices.start) * RECORD) as usize];
        sys::read_at(self.file, &mut bytes, HEADER + indices.start * RECORD)?;
        let record = |bytes: &[u8]| {
            let id = ObjectId::from_bytes(&bytes[8..]).ok_or(io::ErrorKind::InvalidData)?;
            Ok(Record { rank: number(bytes), id })
        };
        bytes.chunks(RECORD as usize).map(record).collect()
    }

    fn write(&self, index: u64, record: Record) -> io::Result<()> {
        sys::write_at(self.file, &record.to_bytes(), HEADER + index * RECORD)
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BinaryHeap;

    use super::*;
    use crate::base::key::{Digest, Key};

    #[test]
    fn records_leave_in_order_of_rank_across_commits() {
        let file = tempfile::tempfile().unwrap();
        Ledger::anew(&file, Vec::new(), 0).unwrap().commit().unwrap();
        let (mut random, mut model) = (fastrand::Rng::with_seed(1), BinaryHeap::new());
        for _ in 0..10_000 {
            let mut ledger = Ledger::begin(&file).unwrap();
            if random.u8(..5) < 3 {
                let rank = random.u64(..500);
                ledger.push(Record { rank, id: ObjectId::entry(Key(Digest::default())) }).unwrap();
                model.push(Reverse(rank));
            } else {
                assert_eq!(ledger.pop().unwrap().map(|it| Reverse(it.rank)), model.pop());
            }
            ledger.commit().unwrap();
        }
    }

    #[test]
    fn a_change_that_was_never_committed_forces_a_new_count() {
        let file = tempfile::tempfile().unwrap();
        Ledger::anew(&file, Vec::new(), 7).unwrap().commit().unwrap();
        assert_eq!(Ledger::begin(&file).unwrap().total, 7);
        assert!(Ledger::begin(&file).is_none());
    }
}
