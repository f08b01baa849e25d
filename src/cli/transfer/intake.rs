//! Merges objects from elsewhere into a cache.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use super::{Fate, Tally};
use crate::base::error::Result;
use crate::base::outcome::MissReason;
use crate::base::sync::locked;
use crate::object::envelope::Rejection;
use crate::object::signing::{Standing, Trust};
use crate::object::{ObjectId, entry, merge, signing};
use crate::store::{Hold, LocalStore, Root};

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
    pub(crate) fn take(&self, id: ObjectId, new: &[u8]) -> Result<Fate> {
        match self.usable(id)? {
            Err(MissReason::NewerFormat(format)) => {
                let why = Rejection::Newer(format);
                return Ok(Fate::Refused(format!("the cache's own copy stays: {why}")));
            }
            Ok(old) if !self.is_better(id, new, &old) => {
                return self.keep(id).map(|()| Fate::Present);
            }
            _ => self.store.put(id, new)?,
        }
        self.keep(id).map(|()| Fate::Copied(new.len()))
    }

    fn is_better(&self, id: ObjectId, new: &[u8], old: &[u8]) -> bool {
        let doubtful = self.trust.standing(old) == Ok(Standing::Unvouched);
        let gains_signature =
            doubtful && signing::signer(old).is_none() && signing::signer(new).is_some();
        merge::improves(id, new, old) || (gains_signature && !merge::improves(id, old, new))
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
        for id in self.kept.into_inner().unwrap_or_else(PoisonError::into_inner).difference(&there)
        {
            tally.add(*id, Fate::refused("the cache has no room for it; raise CLSTASH_MAX_SIZE"));
        }
        tally.refused.sort();
        Ok(())
    }
}

/// Why an object from elsewhere was not admitted, in words that suit a recipe too.
pub(crate) fn refusal(why: MissReason) -> Fate {
    match why {
        MissReason::Untrusted(why) | MissReason::Damaged(why) => Fate::Refused(why),
        MissReason::NewerFormat(format) => Fate::refused(Rejection::Newer(format)),
        other => Fate::refused(other),
    }
}
