//! The in-memory tier, for repeat builds in one process and for what the service is asked for most.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use crate::base::key::Key;
use crate::base::sync::locked_soon;
use crate::base::units::Size;

/// Verified entries, up to a size limit, by least recent use. `T` is a handle that is cheap to clone.
pub struct Memory<T> {
    limit: Size,
    contents: Mutex<Contents<T>>,
}

struct Kept<T> {
    entry: T,
    size: u64,
    used: u64,
}

struct Contents<T> {
    entries: HashMap<Key, Kept<T>>,
    by_use: BTreeMap<u64, Key>,
    clock: u64,
    size: u64,
}

impl<T> Contents<T> {
    fn insert(&mut self, key: Key, entry: T, size: u64) {
        self.clock += 1;
        self.size += size;
        self.by_use.insert(self.clock, key);
        self.entries.insert(key, Kept { entry, size, used: self.clock });
    }

    fn remove(&mut self, key: Key) -> Option<Kept<T>> {
        let kept = self.entries.remove(&key)?;
        self.by_use.remove(&kept.used);
        self.size -= kept.size;
        Some(kept)
    }
}

impl<T: Clone> Memory<T> {
    /// An empty tier that holds up to `limit`.
    pub fn new(limit: Size) -> Self {
        let empty =
            Contents { entries: HashMap::new(), by_use: BTreeMap::new(), clock: 0, size: 0 };
        Self { limit, contents: Mutex::new(empty) }
    }

    /// The entry for `key`, which now counts as the most recently used.
    pub fn get(&self, key: Key) -> Option<T> {
        let mut contents = locked_soon(&self.contents)?;
        let kept = contents.remove(key)?;
        contents.insert(key, kept.entry.clone(), kept.size);
        Some(kept.entry)
    }

    /// Keeps an `entry` of `size` bytes if it fits, in place of any other for its key.
    pub fn put(&self, key: Key, entry: T, size: usize) {
        let Some(mut contents) = locked_soon(&self.contents) else { return };
        contents.remove(key);
        if size as u64 <= self.limit.0 {
            contents.insert(key, entry, size as u64);
        }
        while contents.size > self.limit.0
            && let Some(&oldest) = contents.by_use.values().next()
        {
            contents.remove(oldest);
        }
    }
}
