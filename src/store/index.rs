//! A [`Label`] for each entry, so that an explanation need read only the few that are related.
//!
//! The file holds [records](super::records) marked `\0cli`. It only saves time: labels of entries
//! that have gone are passed over, and an entry without one is read to make it. So a full file is
//! simply removed.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::Write;

use super::Root;
use super::records::{self, Mark};
use crate::base::key::Key;
use crate::base::units::Size;
use crate::object::entry::Meta;
use crate::object::{Kind, ObjectId, envelope};
use crate::recipe::explain::Label;
use crate::sys;

/// The file's name.
pub const FILE: &str = "labels";

const MARK: &Mark = b"\0cli";
const MAX_SIZE: u64 = 32 << 20;

/// The labels that the cache in `root` has, by key.
pub fn read(root: &Root) -> BTreeMap<Key, Label> {
    let file = sys::read_regular(&root.path(FILE), 2 * MAX_SIZE);
    let bytes = file.map(|(bytes, _)| bytes).unwrap_or_default();
    records::read::<Label>(MARK, &bytes).map(|(label, _)| (label.key, label)).collect()
}

/// Adds `labels` where that can be done, to a cache whose size limit is `cache_limit`.
pub fn add(root: &Root, cache_limit: Size, labels: &[Label]) {
    let Ok(mut file) = root.create_file(FILE, OpenOptions::new().append(true)) else { return };
    let full = (cache_limit.0 / 64).clamp(4 << 10, MAX_SIZE);
    if file.metadata().is_ok_and(|it| it.len() > full) {
        let _ = root.remove_file(FILE);
        return;
    }
    let framed: Vec<_> = labels.iter().flat_map(|label| records::frame(MARK, label)).collect();
    let _ = file.write_all(&framed);
}

/// Adds the label of a sound object that has just been stored, if it is an entry.
pub fn add_stored(root: &Root, cache_limit: Size, id: ObjectId, bytes: &[u8]) {
    if id.kind == Kind::Entry
        && let Some(Ok(meta)) = envelope::first_section(bytes).map(envelope::decode::<Meta>)
    {
        add(root, cache_limit, &[Label::of(&meta.description)]);
    }
}
