//! Finds which objects are worth sparing, by going through the index a few rows at a time.
//!
//! The most recently used are, as far as half the limit goes, and pinned ones as far as three
//! quarters. To find those bounds, it notes the rank of the object at each 256th of the limit that
//! it passes.

use serde::{Deserialize, Serialize};

use super::index::{self, IndexRow};
use super::values::footprint;
use crate::base::units::Size;
use crate::object::ObjectId;
use crate::store::{Root, recency};

const SAMPLES: usize = 256;

/// Objects of higher rank stay longer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Rank {
    is_pinned: bool,
    used: u64,
}

impl Rank {
    fn of(root: &Root, id: ObjectId, row: IndexRow) -> Self {
        Self { is_pinned: root.is_pinned(id.key), used: recency(row.used) }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Survey {
    /// The highest rank that the last whole pass had no room for.
    highest_to_go: Option<Rank>,
    /// The last object that this pass has seen.
    cursor: Option<ObjectId>,
    bytes_since_sample: u64,
    /// Highest first.
    samples: Vec<Rank>,
}

impl Survey {
    /// Goes on through `length` more rows, or to the end of this pass.
    pub fn advance(db: &sled::Db, root: &Root, limit: Size, length: usize) -> sled::Result<Self> {
        let mut survey: Self = index::survey(db)?.unwrap_or_default();
        let rows = index::following(db, survey.cursor, length)?;
        let interval = (limit.0 / SAMPLES as u64).max(1);
        for &(id, row) in &rows {
            survey.cursor = Some(id);
            survey.bytes_since_sample += footprint(row.size);
            let count = (survey.bytes_since_sample / interval).min(SAMPLES as u64);
            survey.bytes_since_sample %= interval;
            if count > 0 {
                survey.samples.extend(vec![Rank::of(root, id, row); count as usize]);
            }
        }
        survey.samples.sort_unstable_by(|one, other| other.cmp(one));
        survey.samples.truncate(SAMPLES);
        if rows.len() < length {
            survey = Self { highest_to_go: survey.first_without_room(), ..Self::default() };
        }
        index::set_survey(db, &survey).map(|()| survey)
    }

    fn first_without_room(&self) -> Option<Rank> {
        let room = |rank: &Rank| if rank.is_pinned { SAMPLES / 4 * 3 } else { SAMPLES / 2 };
        let mut samples = self.samples.iter().enumerate();
        samples.find(|(above, rank)| *above >= room(rank)).map(|(_, rank)| *rank)
    }

    pub fn spares(&self, root: &Root, id: ObjectId, row: IndexRow) -> bool {
        Some(Rank::of(root, id, row)) > self.highest_to_go
    }
}
