//! Keeps the size limit by deleting the oldest generation. What is pinned or much used in it is
//! first added again, so it is the least recently used objects that go.

use std::collections::{BTreeMap, BTreeSet};

use super::index::{self, Row};
use super::values::footprint;
use super::writer::Writer;
use super::{ROWS_PER_SYNC, read};
use crate::base::error::Result;
use crate::base::key::Key;
use crate::object::ObjectId;
use crate::store::disk_use;

/// What is added again is committed in steps of this, so that no sync keeps the disk for long.
const STEP: u64 = 8 << 20;

/// Objects of higher rank stay longer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_pinned: bool,
    used: u64,
}

impl Rank {
    fn of(id: ObjectId, row: Row, pins: &BTreeSet<Key>) -> Self {
        Self { is_pinned: pins.contains(&id.key), used: row.used }
    }
}

impl Writer<'_> {
    /// Deletes generations until the files are within the limit.
    pub fn evict(&mut self) -> Result<()> {
        // Only those that are there now, so that this ends however small the limit is.
        for oldest in self.session.numbers()? {
            if self.disk_use() <= self.limit.0 {
                break;
            }
            self.retire(oldest)?;
        }
        Ok(())
    }

    fn disk_use(&self) -> u64 {
        self.session.dirs().iter().map(|dir| disk_use(dir)).sum()
    }

    fn retire(&mut self, generation: u64) -> Result<()> {
        if generation >= self.generation() {
            self.start_generation()?;
        }
        let pins = self.root.pins()?;
        // Rows of an older generation are left over from one that someone has deleted.
        let is_retired = |_, row: Row| row.place.generation <= Some(generation);
        let rows = self.session.with(|db| index::select(db, is_retired))?;
        let lowest_kept = self.lowest_rank_kept(&rows, &pins)?;

        let mut uncommitted = 0;
        for (number, (id, row)) in rows.into_iter().enumerate() {
            let is_wanted = lowest_kept.is_some_and(|lowest| Rank::of(id, row, &pins) >= lowest);
            let is_kept = is_wanted && self.add_again(id, row)?;
            if is_kept {
                uncommitted += footprint(row.size);
            } else {
                self.session.with(|db| index::remove(db, id))?;
                if pins.contains(&id.key) {
                    self.root.unpin(id.key)?;
                }
            }
            if uncommitted >= STEP || (number + 1) % ROWS_PER_SYNC == 0 {
                self.commit()?;
                uncommitted = 0;
            }
        }
        self.commit()?;
        self.session.delete(generation)
    }

    /// Adds an object again. Says whether it could: neither damage nor a full disk may keep the store
    /// from shrinking.
    fn add_again(&mut self, id: ObjectId, row: Row) -> Result<bool> {
        if self.session.check_writable(row.size).is_err() {
            return Ok(false);
        }
        match read(self.session, row) {
            Ok(bytes) => self.add(id, row.used, &bytes).map(|()| true),
            Err(error) if error.is_damage() => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The most recently used objects are worth adding again as far as half the limit goes, and
    /// pinned ones as far as three quarters. One always is, so that what was just stored can be loaded.
    fn lowest_rank_kept(
        &self,
        retired: &[(ObjectId, Row)],
        pins: &BTreeSet<Key>,
    ) -> Result<Option<Rank>> {
        // Each retired rank has the bytes of all objects from there up to the next, so that the rest
        // of the store takes no memory.
        let ranks = retired.iter().map(|(id, row)| Rank::of(*id, *row, pins));
        let mut bands = BTreeMap::from_iter(ranks.map(|rank| (rank, 0_u64)));
        let mut highest = None;
        let count = |id, row: Row| {
            let rank = Rank::of(id, row, pins);
            highest = highest.max(Some(rank));
            if let Some((_, bytes)) = bands.range_mut(..=rank).next_back() {
                *bytes = bytes.saturating_add(footprint(row.size));
            }
        };
        self.session.with(|db| index::scan(db, &[], count))?;

        let mut lowest = None;
        let mut total = 0_u64;
        for (rank, bytes) in bands.into_iter().rev() {
            total = total.saturating_add(bytes);
            let room = if rank.is_pinned { self.limit.0 / 4 * 3 } else { self.limit.0 / 2 };
            if total > room && Some(rank) != highest {
                break;
            }
            lowest = Some(rank);
        }
        Ok(lowest)
    }
}
