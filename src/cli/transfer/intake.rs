//! Merges objects from elsewhere into a cache.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::{CopyOutcome, Tally};
use crate::base::error::Result;
use crate::base::outcome::MissReason;
use crate::base::sync::locked;
use crate::base::units::Size;
use crate::object::envelope::Rejection;
use crate::object::merge::Winner;
use crate::object::signing::Trust;
use crate::object::{ObjectId, entry, merge};
use crate::store::{Hold, LocalStore, Root, index};

/// The side that an import or a pull writes to.
pub struct Intake<'a> {
    root: &'a Root,
    store: &'a dyn LocalStore,
    pub(crate) trust: &'a Trust,
    pin: bool,
    /// What should be in the store at the end.
    kept: Mutex<BTreeSet<ObjectId>>,
    _held: Hold,
}

impl<'a> Intake<'a> {
    /// Opens `store` for objects that pass `trust`. They are pinned if `pin`.
    pub fn new(
        root: &'a Root,
        store: &'a dyn LocalStore,
        trust: &'a Trust,
        pin: bool,
    ) -> Result<Self> {
        Ok(Self { root, store, trust, pin, kept: Mutex::default(), _held: store.hold()? })
    }

    /// The cache's copy, if it is sound and trusted.
    pub(crate) fn usable(&self, id: ObjectId) -> Result<Result<Vec<u8>, MissReason>> {
        let Some(old) = self.store.get(id)? else { return Ok(Err(MissReason::Absent)) };
        let verified = entry::verify(id, &old).map_err(MissReason::from);
        Ok(verified.and_then(|()| self.trust.standing(&old)).map(|_| old))
    }

    /// Stores an object that was [admitted](Trust::admit), unless the cache's own copy is as good.
    pub(crate) fn merge(&self, id: ObjectId, new: &[u8]) -> Result<CopyOutcome> {
        match self.usable(id)? {
            Err(MissReason::NewerFormat(format)) => {
                let why = Rejection::Newer(format);
                return Ok(CopyOutcome::Refused(format!("the cache's own copy stays: {why}")));
            }
            Ok(old) => match merge::union(self.trust, id, new, &old) {
                Some(both) => self.store.put(id, &both)?,
                None if merge::winner(self.trust, id, new, &old) == Winner::New => {
                    self.store.put(id, new)?
                }
                None => return self.keep(id).map(|()| CopyOutcome::Present),
            },
            Err(_) => self.store.put(id, new)?,
        }
        // Builds keep the index to the size that suits the cache.
        index::add_stored(self.root, Size(u64::MAX), id, new);
        self.keep(id).map(|()| CopyOutcome::Copied(new.len()))
    }

    /// Counts an object that the cache now has as part of what was asked for.
    pub(crate) fn keep(&self, id: ObjectId) -> Result<()> {
        locked(&self.kept).insert(id);
        self.store.touch(&[id])?;
        if self.pin { self.root.pin(id.key) } else { Ok(()) }
    }

    /// Adds to `tally` whatever the size limit has already pushed out again.
    pub(crate) fn finish(self, tally: &mut Tally) -> Result<()> {
        let there: BTreeSet<_> = self.store.list_all()?.into_iter().map(|it| it.id).collect();
        for &id in locked(&self.kept).difference(&there) {
            let why = "the cache has no room for it; raise CLSTASH_MAX_SIZE";
            tally.add(id, CopyOutcome::refused(why));
        }
        tally.refused.sort();
        Ok(())
    }
}

/// Why an object from elsewhere was not admitted, in words that suit a recipe too.
pub(crate) fn reason(why: MissReason) -> String {
    match why {
        MissReason::Untrusted(why) | MissReason::Damaged(why) => why,
        MissReason::NewerFormat(format) => Rejection::Newer(format).to_string(),
        other => other.to_string(),
    }
}
