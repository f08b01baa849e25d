//! The in-memory tier, for repeat builds in one process.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use crate::base::key::Key;
use crate::base::sync::locked_soon;
use crate::base::units::Size;
use crate::object::entry::Entry;

/// Verified entries, up to a size limit, by least recent use.
pub struct Memory {
    limit: Size,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    entries: HashMap<Key, (u64, Arc<Entry>)>,
    by_use: BTreeMap<u64, Key>,
    clock: u64,
    size: u64,
}

impl Contents {
    fn insert(&mut self, entry: Arc<Entry>) {
        self.clock += 1;
        self.size += entry.bytes().len() as u64;
        self.by_use.insert(self.clock, entry.key());
        self.entries.insert(entry.key(), (self.clock, entry));
    }

    fn remove(&mut self, key: Key) -> Option<Arc<Entry>> {
        let (used, entry) = self.entries.remove(&key)?;
        self.by_use.remove(&used);
        self.size -= entry.bytes().len() as u64;
        Some(entry)
    }
}

impl Memory {
    /// An empty tier that holds up to `limit`.
    pub fn new(limit: Size) -> Self {
        Self { limit, contents: Mutex::default() }
    }

    /// The entry for `key`, which now counts as the most recently used.
    pub fn get(&self, key: Key) -> Option<Arc<Entry>> {
        let mut contents = locked_soon(&self.contents)?;
        let entry = contents.remove(key)?;
        contents.insert(entry.clone());
        Some(entry)
    }

    /// Keeps `entry` if it fits, in place of any other for its key.
    pub fn put(&self, entry: &Arc<Entry>) {
        let Some(mut contents) = locked_soon(&self.contents) else { return };
        contents.remove(entry.key());
        if entry.bytes().len() as u64 <= self.limit.0 {
            contents.insert(entry.clone());
        }
        while contents.size > self.limit.0
            && let Some(&oldest) = contents.by_use.values().next()
        {
            contents.remove(oldest);
        }
    }
}
