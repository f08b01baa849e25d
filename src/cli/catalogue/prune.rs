//! Removes entries by size, by age, or because their device has gone.

use std::time::Duration;

use super::Catalogue;
use super::fit::fits;
use crate::base::error::Result;
use crate::base::units::Size;
use crate::object::Kind;
use crate::object::envelope::{Envelope, Rejection};
use crate::recipe::identity::Identity;
use crate::store::{Object, on_disk};

/// What to remove. Objects of a newer format always stay, and pinned ones go only for size.
pub struct Pruning {
    /// The least recently used go until the rest fit in this.
    pub max_size: Size,
    /// What was last used longer ago than this goes.
    pub older_than: Option<Duration>,
    /// Entries for any device or driver but these go. Their recipes stay, to be warmed again.
    pub devices: Option<Vec<Identity>>,
}

impl Catalogue<'_> {
    /// What `pruning` would remove.
    pub fn to_remove(&self, pruning: &Pruning) -> Result<Vec<Object>> {
        let (_held, objects) = self.objects()?;
        let pins = self.root.pins()?;
        let is_pinned = |object: &Object| pins.contains(&object.id.key);
        let (mut unwanted, mut kept): (Vec<_>, Vec<_>) =
            objects.into_iter().partition(|it| !is_pinned(it) && self.is_unwanted(it, pruning));
        kept.sort_by_key(|object| !is_pinned(object));
        let mut size: u64 = kept.iter().map(|object| on_disk(object.size)).sum();
        while size > pruning.max_size.0
            && let Some(object) = kept.pop()
        {
            if !self.is_newer(&object) {
                size -= on_disk(object.size);
                unwanted.push(object);
            }
        }
        Ok(unwanted)
    }

    /// Removes `objects`, and the leftovers of killed processes. Gives the disk freed.
    pub fn remove(&self, objects: &[Object]) -> Result<Size> {
        let before = self.disk_use();
        self.store.remove(&objects.iter().map(|object| object.id).collect::<Vec<_>>())?;
        Ok(self.freed_since(before))
    }

    fn is_unwanted(&self, object: &Object, pruning: &Pruning) -> bool {
        let age = object.used.elapsed().unwrap_or_default();
        if pruning.older_than.is_some_and(|limit| age > limit) {
            return !self.is_newer(object);
        }
        let (Some(devices), Kind::Entry) = (&pruning.devices, object.id.kind) else { return false };
        matches!(self.meta(object.id), Some(Ok(meta)) if !fits(&meta.description.identity, devices))
    }

    /// Whether a later release wrote `object`, which is then left alone.
    pub fn is_newer(&self, object: &Object) -> bool {
        let bytes = self.store.get(object.id).ok().flatten().unwrap_or_default();
        matches!(Envelope::open(object.id, &bytes), Err(Rejection::Newer(_)))
    }
}
