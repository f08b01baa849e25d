//! What replaces whole databases: removal, and the migration of earlier releases' stores.

use std::collections::{BTreeMap, BTreeSet};

use super::index::{self, Head, IndexRow};
use super::values::{self, footprint};
use super::writer::next_generation;
use crate::base::error::Result;
use crate::object::ObjectId;
use crate::store::database::{DatabasePart, DatabaseSession, Replaced};

/// About what a row takes in the index's files.
const ROW_SIZE: u64 = 512;

/// What each of the two databases of a copy may hold in memory.
const COPY_MEMORY: u64 = 44 << 20;

/// Gives an earlier release's store this one's index.
pub(super) fn migrate(session: &DatabaseSession) -> Result<()> {
    if session.with(index::needs_migration)? {
        make_generation(session)?;
    } else if session.with(index::needs_queue)? {
        remove(session, &[])?;
    }
    Ok(())
}

/// Makes the one database of release 0.1.0 a generation, under a new index. No object is copied.
///
/// The new index is whole before the old database is moved, and takes its name after that. So a kill
/// leaves either the store as it was, or one that the next session completes with a rename.
fn make_generation(session: &DatabaseSession) -> Result<()> {
    let generation = next_generation(session)?;
    let mut rows = session.with(index::all)?;
    for (_, row) in &mut rows {
        row.place.generation.get_or_insert(generation);
    }
    let head = Head { generation: generation + 1, filled: 0, unmeasured: u64::MAX };
    let moved = Replaced::MovedTo(session.path_for(generation)?);
    session
        .main()
        .rewrite(rows.len() as u64 * ROW_SIZE, moved, |new| write_index(new, Some(head), &rows))
}

fn write_index(
    new: &DatabasePart,
    head: Option<Head>,
    rows: &[(ObjectId, IndexRow)],
) -> Result<()> {
    new.with(|db| {
        if let Some(head) = head {
            index::set_head(db, head)?;
        }
        rows.iter().try_for_each(|(id, row)| index::insert(db, *id, *row))
    })
}

/// Removes objects, and gives their disk back. It writes no database in place, so it works on a full
/// disk.
pub(super) fn remove(session: &DatabaseSession, ids: &[ObjectId]) -> Result<()> {
    session.main().check_not_read_only()?;
    let ids: BTreeSet<_> = ids.iter().collect();
    let rows = session.with(index::all)?;
    let (removed, kept): (Vec<_>, Vec<_>) = rows.into_iter().partition(|(id, _)| ids.contains(id));
    let kept_in = |generation| {
        let rows = kept.iter().map(|(_, row)| *row);
        Vec::from_iter(rows.filter(|row| row.place.generation == generation))
    };

    // An unmigrated store has its values beside the index.
    let unmigrated = kept_in(None);
    let head = session.with(index::head)?;
    let size = kept.len() as u64 * ROW_SIZE + size_of_values(&unmigrated);
    session.main().rewrite(size, Replaced::Deleted, |new| {
        copy_values(session.main(), new, &unmigrated)?;
        write_index(new, head, &kept)
    })?;

    for generation in session.numbers()? {
        let rows = kept_in(Some(generation));
        if rows.is_empty() {
            session.delete(generation)?;
        } else if removed.iter().any(|(_, row)| row.place.generation == Some(generation))
            && let Some(part) = session.part(generation)?
        {
            part.rewrite(size_of_values(&rows), Replaced::Deleted, |new| {
                copy_values(&part, new, &rows)
            })?;
        }
    }
    Ok(())
}

fn size_of_values(rows: &[IndexRow]) -> u64 {
    rows.iter().map(|row| footprint(row.size)).sum()
}

/// Copies values to the same slots, so that their rows stay true.
fn copy_values(old: &DatabasePart, new: &DatabasePart, rows: &[IndexRow]) -> Result<()> {
    let sizes = BTreeMap::from_iter(rows.iter().map(|row| (row.place.slot, row.size)));
    let mut in_memory = 0;
    for (slot, size) in sizes {
        let bytes = match values::load(old, slot, size) {
            Ok(bytes) => bytes,
            // One damaged value must not keep the database from shrinking. An empty one is found to
            // be damaged too, and keeps the slot from being given out again.
            Err(error) if error.is_damage() => Vec::new(),
            Err(error) => return Err(error),
        };
        values::write(new, slot, &bytes)?;
        in_memory += footprint(size);
        if in_memory > COPY_MEMORY {
            old.close();
            new.close();
            in_memory = 0;
        }
    }
    Ok(())
}
