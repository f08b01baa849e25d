//! The in-memory tier, for repeat builds in one process and for what the service is asked for most.

use std::sync::Mutex;

use lru::LruCache;

use crate::base::key::Key;
use crate::base::sync::locked_soon;
use crate::base::units::Size;

/// Verified entries, up to a size limit, by least recent use. `T` is a handle that is cheap to clone.
pub struct Memory<T> {
    limit: Size,
    contents: Mutex<Contents<T>>,
}

struct Contents<T> {
    /// Each with its size.
    entries: LruCache<Key, (T, u64)>,
    total: u64,
}

impl<T: Clone> Memory<T> {
    /// An empty tier that holds up to `limit`.
    pub fn new(limit: Size) -> Self {
        Self { limit, contents: Mutex::new(Contents { entries: LruCache::unbounded(), total: 0 }) }
    }

    /// The entry for `key`, which now counts as the most recently used.
    pub fn get(&self, key: Key) -> Option<T> {
        locked_soon(&self.contents)?.entries.get(&key).map(|(entry, _)| entry.clone())
    }

    /// Keeps an `entry` of `size` bytes if it fits, in place of any other for its key.
    pub fn put(&self, key: Key, entry: T, size: usize) {
        let Some(mut contents) = locked_soon(&self.contents) else { return };
        if let Some((_, replaced)) = contents.entries.pop(&key) {
            contents.total -= replaced;
        }
        if size as u64 <= self.limit.0 {
            contents.entries.put(key, (entry, size as u64));
            contents.total += size as u64;
        }
        while contents.total > self.limit.0
            && let Some((_, (_, evicted))) = contents.entries.pop_lru()
        {
            contents.total -= evicted;
        }
    }
}
