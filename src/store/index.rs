//! A [`Label`] for each entry, so that an explanation need read only the few that are related.
//!
//! Labels of entries that have gone are passed over, and an entry without one is read to make it.

use std::collections::BTreeMap;

use super::Root;
use super::hints::Hints;
use crate::base::key::Key;
use crate::base::units::Size;
use crate::object::entry::Meta;
use crate::object::{Kind, ObjectId, envelope};
use crate::recipe::explain::Label;

/// The file.
pub const LABELS: Hints = Hints { name: "labels", mark: b"\0cli", max_size: 32 << 20 };

/// The labels that the cache in `root` has, by key.
pub fn read(root: &Root) -> BTreeMap<Key, Label> {
    LABELS.read(root).into_iter().map(|label: Label| (label.key, label)).collect()
}

/// Adds `labels` where that can be done, to a cache whose size limit is `cache_limit`.
pub fn add(root: &Root, cache_limit: Size, labels: &[Label]) {
    LABELS.add(root, cache_limit, labels);
}

/// Adds the label of a sound object that has just been stored, if it is an entry.
pub fn add_stored(root: &Root, cache_limit: Size, id: ObjectId, bytes: &[u8]) {
    if id.kind == Kind::Entry
        && let Some(Ok(meta)) = envelope::first_section(bytes).map(envelope::decode::<Meta>)
    {
        add(root, cache_limit, &[Label::of(&meta.description)]);
    }
}
