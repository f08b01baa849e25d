//! Keeps the size limit by emptying and deleting the oldest generation. What the [`Survey`] spares
//! there is first added again, so it is the least recently used objects that go.
//!
//! Each write does a share of this that goes by its own size, and never by the store's. Where that
//! is not enough, the next write goes on from there.

use super::index::{self, IndexRow, Place};
use super::survey::Survey;
use super::values::footprint;
use super::writer::Appender;
use super::{ROWS_PER_SYNC, read};
use crate::base::error::Result;
use crate::object::ObjectId;
use crate::store::disk_use;

/// A write may copy this many bytes for each of its own. While eviction passes objects that are all
/// spared, the store grows by an eighth of their size.
const WORK_PER_BYTE: u64 = 8;

/// What even the smallest write may copy.
const LEAST_WORK: u64 = 1 << 20;

/// What it counts as to look at an object without copying it.
const WORK_PER_OBJECT: u64 = 1 << 10;

/// The disk is measured once this much has been written, or a 64th of a small limit.
const MEASURE_AFTER: u64 = 1 << 20;

impl Appender<'_> {
    /// Does the share of a write of `size` bytes.
    pub fn evict(&mut self, size: u64) -> Result<()> {
        if self.head.unmeasured < MEASURE_AFTER.min(self.limit.0 / 64) {
            return Ok(());
        }
        let mut work = LEAST_WORK.max(footprint(size) * WORK_PER_BYTE);
        let rows = (work / WORK_PER_OBJECT) as usize;
        let survey = self.session.with(|db| Survey::advance(db, self.root, self.limit, rows))?;
        // The object that was just written stays, however small the limit is.
        let newest = self.head.generation;
        for &oldest in self.session.numbers()?.range(..newest) {
            if self.disk_use()? <= self.limit.0 {
                break;
            }
            if !self.empty(oldest, &survey, &mut work)? {
                return Ok(());
            }
            self.session.delete(oldest)?;
            self.session.with(|db| index::forget_size(db, oldest))?;
        }
        self.head.unmeasured = 0;
        self.session.with(|db| index::set_head(db, self.head))
    }

    fn disk_use(&self) -> Result<u64> {
        let mut total = disk_use(self.session.main().path());
        for number in self.session.numbers()? {
            let measure = || disk_use(&self.session.path_of(number));
            total += if number == self.head.generation {
                measure()
            } else {
                self.session.with(|db| index::size_of(db, number, measure))?
            };
        }
        Ok(total)
    }

    /// Takes objects out of `generation` while there is `work` left. Says whether it is empty.
    fn empty(&mut self, generation: u64, survey: &Survey, work: &mut u64) -> Result<bool> {
        loop {
            let slots = self.session.with(|db| index::queued(db, generation, ROWS_PER_SYNC))?;
            if slots.is_empty() || *work == 0 {
                return Ok(slots.is_empty());
            }
            let mut passed = Vec::new();
            for (id, place) in slots {
                let copied = self.take_out(id, place, survey)?;
                passed.push(place);
                *work = work.saturating_sub(copied.max(WORK_PER_OBJECT));
                if *work == 0 {
                    break;
                }
            }
            self.commit()?;
            // Only now, or a kill would leave an object that is in no queue.
            self.session.with(|db| passed.iter().try_for_each(|it| index::dequeue(db, *it)))?;
        }
    }

    /// Spares or removes an object, if it is still at `place`. Gives how much it has copied.
    fn take_out(&mut self, id: ObjectId, place: Place, survey: &Survey) -> Result<u64> {
        let row = self.session.with(|db| index::get(db, id))?;
        let Some(row) = row.filter(|row| row.place == place) else { return Ok(0) };
        if survey.spares(self.root, id, row) && self.add_again(id, row)? {
            return Ok(footprint(row.size));
        }
        self.session.with(|db| index::remove(db, id))?;
        self.root.unpin(id.key).map(|()| 0)
    }

    /// Says whether it could: neither damage nor a full disk may keep the store from shrinking.
    fn add_again(&mut self, id: ObjectId, row: IndexRow) -> Result<bool> {
        if self.session.check_writable(row.size).is_err() {
            return Ok(false);
        }
        match read(self.session, row) {
            Ok(bytes) => self.add(id, row.used, &bytes).map(|()| true),
            Err(error) if error.is_damage() => Ok(false),
            Err(error) => Err(error),
        }
    }
}
