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

/// The most objects that are remembered as told.
const MAX_TOLD: usize = 50_000;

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
        if !self.told.contains(&id) {
            self.untold.insert(id);
        }
    }

    pub fn note_upload(&mut self, size: u64) {
        self.uploaded += size;
    }

    /// The objects to tell the store of now.
    pub fn take(&mut self) -> HashSet<ObjectId> {
        let untold = std::mem::take(&mut self.untold);
        self.told.extend(&untold);
        if self.since.elapsed() > LIFE
            || self.uploaded > self.limit.0 / UPLOADED_SHARE
            || self.told.len() > MAX_TOLD
        {
            *self = Self::new(self.limit);
        }
        untold
    }
}
