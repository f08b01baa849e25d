//! The dir store's account of its size, and of what to evict next, kept without scanning it.
//!
//! ```text
//! ledger = state[8] total:u64 count:u64 latest:u64 mark:u64 record*
//! state  = "ledger 2" | "changing"
//! record = rank:u64 kind:u8 key[32]                  a heap, lowest rank first
//! ```
//!
//! A rank is a time of last use. Hits only touch the object's file, so a record may rank too low;
//! that is put right when it reaches the top. The ledger is counted anew from the files if:
//!
//! - it is absent, or a killed process left it "changing";
//! - its `mark` is not the directories' present one, so that files were added or removed by others;
//! - its `latest` time is in the future.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::time::SystemTime;

use super::{ObjectId, recency, stamp};
use crate::sys;

pub(super) const FILE: &str = "ledger";

const BALANCED: &[u8] = b"ledger 2";
const HEADER: u64 = 40;
const RECORD: u64 = 41;
const PINNED: u64 = 1 << 63;

/// Each level of the heap costs a read and a write, and one read brings in all of a record's children.
const CHILDREN: u64 = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LedgerRecord {
    pub rank: u64,
    pub id: ObjectId,
}

impl LedgerRecord {
    /// A pinned object outranks all others.
    pub fn new(id: ObjectId, used: SystemTime, pinned: bool) -> Self {
        Self { rank: recency(stamp(used)) | if pinned { PINNED } else { 0 }, id }
    }

    fn time(self) -> u64 {
        self.rank & !PINNED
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
    latest: u64,
}

fn number(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |it| u64::from_le_bytes(*it))
}

impl<'a> Ledger<'a> {
    /// Starts a change. Gives `None` if the ledger must be counted anew.
    pub fn begin(file: &'a File, mark: u64) -> Option<Self> {
        let mut header = [0; HEADER as usize];
        sys::read_at(file, &mut header, 0).ok().filter(|()| header.starts_with(BALANCED))?;
        let [total, count, latest, last_mark] = [8, 16, 24, 32].map(|at| number(&header[at..]));
        let records = file.metadata().ok()?.len().saturating_sub(HEADER) / RECORD;
        sys::write_at(file, b"changing", 0).ok()?;
        let is_true = count <= records && last_mark == mark && recency(latest) == latest;
        is_true.then_some(Self { file, total, count, latest })
    }

    /// Starts a change with these contents.
    pub fn anew(file: &'a File, mut records: Vec<LedgerRecord>, total: u64) -> io::Result<Self> {
        // A sorted array is a heap.
        records.sort_unstable();
        let bytes: Vec<_> = records.iter().flat_map(|record| record.to_bytes()).collect();
        file.set_len(0)?;
        sys::write_at(file, &bytes, HEADER)?;
        let latest = records.iter().map(|record| record.time()).max().unwrap_or_default();
        Ok(Self { file, total, count: records.len() as u64, latest })
    }

    pub fn commit(self, mark: u64) -> io::Result<()> {
        let numbers = [self.total, self.count, self.latest, mark].map(u64::to_le_bytes);
        sys::write_at(self.file, &[BALANCED, numbers.as_flattened()].concat(), 0)
    }

    pub fn push(&mut self, record: LedgerRecord) -> io::Result<()> {
        let mut at = self.count;
        self.count += 1;
        self.latest = self.latest.max(record.time());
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
    pub fn pop(&mut self) -> io::Result<Option<LedgerRecord>> {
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

    fn read(&self, index: u64) -> io::Result<LedgerRecord> {
        Ok(self.read_all(index..index + 1)?[0])
    }

    fn read_all(&self, indices: Range<u64>) -> io::Result<Vec<LedgerRecord>> {
        let mut bytes = vec![0; ((indices.end - indices.start) * RECORD) as usize];
        sys::read_at(self.file, &mut bytes, HEADER + indices.start * RECORD)?;
        let record = |bytes: &[u8]| {
            let id = ObjectId::from_bytes(&bytes[8..]).ok_or(io::ErrorKind::InvalidData)?;
            Ok(LedgerRecord { rank: number(bytes), id })
        };
        bytes.chunks(RECORD as usize).map(record).collect()
    }

    fn write(&self, index: u64, record: LedgerRecord) -> io::Result<()> {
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
        Ledger::anew(&file, Vec::new(), 0).unwrap().commit(0).unwrap();
        let (mut random, mut model) = (fastrand::Rng::with_seed(1), BinaryHeap::new());
        for _ in 0..10_000 {
            let mut ledger = Ledger::begin(&file, 0).unwrap();
            if random.u8(..5) < 3 {
                let rank = random.u64(..500);
                ledger
                    .push(LedgerRecord { rank, id: ObjectId::entry(Key(Digest::default())) })
                    .unwrap();
                model.push(Reverse(rank));
            } else {
                assert_eq!(ledger.pop().unwrap().map(|it| Reverse(it.rank)), model.pop());
            }
            ledger.commit(0).unwrap();
        }
    }

    #[test]
    fn a_change_that_was_never_committed_forces_a_new_count() {
        let file = tempfile::tempfile().unwrap();
        Ledger::anew(&file, Vec::new(), 7).unwrap().commit(0).unwrap();
        assert_eq!(Ledger::begin(&file, 0).unwrap().total, 7);
        assert!(Ledger::begin(&file, 0).is_none());
    }
}
