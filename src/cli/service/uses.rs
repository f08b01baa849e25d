//! What has been read, for eviction's sake. Telling the store of every read would cost more than
//! the read, so it is told of each object only now and then.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::base::units::Size;
use crate::object::ObjectId;

/// A use is worth telling again after this long, or once this share of the limit has been uploaded,
/// which is well before eviction could reach the object.
const LIFE: Duration = Duration::from_secs(60);
const UPLOADED_SHARE: u64 = 8;

/// The most objects that wait to be told, since an upload may have to wait for that. An object that
/// finds no room is noted at a later read, so those in demand still are.
const MAX_UNTOLD: usize = 1000;

const MAX_TOLD: usize = 25_000;

pub(super) struct Uses {
    untold: HashSet<ObjectId>,
    told: HashSet<ObjectId>,
    since: Instant,
    uploaded: u64,
    limit: Size,
}

impl Uses {
    pub fn new(limit: Size) -> Self {
        let since = Instant::now();
        Self { untold: HashSet::new(), told: HashSet::new(), since, uploaded: 0, limit }
    }

    pub fn note_read(&mut self, id: ObjectId) {
        if self.untold.len() < MAX_UNTOLD && !self.told.contains(&id) {
            self.untold.insert(id);
        }
    }

    pub fn note_upload(&mut self, size: u64) {
        self.uploaded += size;
    }

    /// The objects to tell the store of now.
    pub fn take(&mut self) -> HashSet<ObjectId> {
        let untold = std::mem::take(&mut self.untold);
        if self.since.elapsed() > LIFE
            || self.uploaded > self.limit.0 / UPLOADED_SHARE
            || self.told.len() + untold.len() > MAX_TOLD
        {
            *self = Self::new(self.limit);
        } else {
            self.told.extend(&untold);
        }
        untold
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::key::{Digest, Key};

    fn id(number: usize) -> ObjectId {
        ObjectId::entry(Key(Digest::of(&number.to_le_bytes())))
    }

    #[test]
    fn a_read_that_found_no_room_is_told_when_it_comes_again() {
        let mut uses = Uses::new(Size(1 << 30));
        (0..=MAX_UNTOLD).for_each(|number| uses.note_read(id(number)));
        assert_eq!(uses.take().len(), MAX_UNTOLD);

        uses.note_read(id(0));
        uses.note_read(id(MAX_UNTOLD));
        assert_eq!(uses.take(), HashSet::from([id(MAX_UNTOLD)]));
        assert!(uses.told.len() <= MAX_TOLD);
    }
}
