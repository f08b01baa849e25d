//! Adds objects to the newest generation.

use std::sync::Arc;

use super::index::{self, Head, IndexRow, Place};
use super::values::{self, footprint};
use crate::base::error::Result;
use crate::base::units::Size;
use crate::object::ObjectId;
use crate::store::Root;
use crate::store::database::{DatabasePart, DatabaseSession};

/// A reader may have to open a generation, and its disk comes back all at once. So it is no larger
/// than this, nor than an eighth of the limit.
const LARGEST_GENERATION: u64 = 32 << 20;
const FEWEST_GENERATIONS: u64 = 8;

/// An empty generation takes some disk.
const SMALLEST_GENERATION: u64 = 128 << 10;

/// The one thread that writes. What it adds counts once it has committed.
pub(super) struct Appender<'a> {
    pub root: &'a Root,
    pub session: &'a DatabaseSession,
    pub limit: Size,
    pub head: Head,
    /// The generation with values that are not flushed yet.
    unflushed: Option<Arc<DatabasePart>>,
    /// Their rows.
    added: Vec<(ObjectId, IndexRow)>,
}

/// A number above every generation's.
pub(super) fn next_generation(session: &DatabaseSession) -> Result<u64> {
    let on_disk = session.numbers()?.last().copied();
    let in_index = session.with(index::head)?.map(|head| head.generation);
    Ok(on_disk.max(in_index).map_or(0, |last| last + 1))
}

/// The size at which a generation is full, in a store of `limit`.
fn generation_size(limit: Size) -> u64 {
    (limit.0 / FEWEST_GENERATIONS).clamp(SMALLEST_GENERATION, LARGEST_GENERATION)
}

impl<'a> Appender<'a> {
    pub fn new(root: &'a Root, session: &'a DatabaseSession, limit: Size) -> Result<Self> {
        let head = match session.with(index::head)? {
            Some(head) => head,
            None => Head { generation: next_generation(session)?, filled: 0, unmeasured: limit.0 },
        };
        Ok(Self { root, session, limit, head, unflushed: None, added: Vec::new() })
    }

    /// Leaves the generation that was being filled as it is, and gives its memory back.
    fn start_generation(&mut self) -> Result<()> {
        self.flush_values()?;
        if let Ok(Some(finished)) = self.session.part(self.head.generation) {
            finished.close();
            // At an opening, sled reads every value that is new since the last. Better now, while
            // they are in the page cache, than in a reader's time.
            let _ = finished.with(|_| Ok(()));
            finished.close();
        }
        self.head.generation = next_generation(self.session)?.max(self.head.generation + 1);
        self.head.filled = 0;
        Ok(())
    }

    /// Adds an object that was last used at `used`.
    pub fn add(&mut self, id: ObjectId, used: u64, bytes: &[u8]) -> Result<()> {
        let size = bytes.len() as u64;
        if self.head.filled >= generation_size(self.limit) {
            self.start_generation()?;
        }
        let slot = match self.append(bytes) {
            // One damaged generation must not stop every later write.
            Err(error) if error.is_damage() => {
                self.start_generation()?;
                self.append(bytes)?
            }
            appended => appended?,
        };
        let place = Place { slot, generation: Some(self.head.generation) };
        self.added.push((id, IndexRow { used, size, place }));
        self.head.filled += footprint(size);
        self.head.unmeasured = self.head.unmeasured.saturating_add(footprint(size));
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> Result<u64> {
        let size = bytes.len() as u64;
        let part = match self.session.part(self.head.generation)? {
            Some(part) if !part.is_broken() => part,
            found => {
                // Rows may still name slots of one that someone has deleted.
                if found.is_some() || self.head.filled > 0 {
                    self.start_generation()?;
                }
                self.session.new_part(self.head.generation)?
            }
        };
        part.check_writable(size)?;
        let slot = values::next_slot(&part)?;
        values::write(&part, slot, bytes)?;
        self.session.account(&part, footprint(size));
        self.unflushed = Some(part);
        Ok(slot)
    }

    fn flush_values(&mut self) -> Result<()> {
        self.unflushed.take().map_or(Ok(()), |part| part.flush())
    }

    /// Has the index name what was added, and makes that last.
    pub fn commit(&mut self) -> Result<()> {
        self.flush_values()?;
        let added = std::mem::take(&mut self.added);
        self.session.with(|db| {
            // First, so that no row names a generation whose number could be given out again.
            index::set_head(db, self.head)?;
            added.into_iter().try_for_each(|(id, row)| index::insert(db, id, row))
        })?;
        self.session.main().flush()
    }
}
