//! Seeing and managing a cache: its history, its contents, and their repair and pruning.

mod contents;
pub mod fit;
mod history;
mod misses;
mod prune;
mod streak;
mod verify;

use std::cmp::Reverse;
use std::sync::Arc;

pub use contents::Listed;
pub use history::EntryUses;
pub use misses::Explained;
pub use prune::Pruning;

use crate::base::error::Result;
use crate::base::units::Size;
use crate::cache::{HANDED_OUT, SET_ASIDE};
use crate::config::StoreKind;
use crate::store::{self, Hold, LocalStore, Object, Root, index, journal};

/// One cache directory, to look at or to tidy. All of it is safe beside running applications.
pub struct Catalogue<'a> {
    root: &'a Arc<Root>,
    store: &'a dyn LocalStore,
}

impl<'a> Catalogue<'a> {
    /// The catalogue of the cache in `root`, whose binaries are in `store`.
    pub fn new((root, store): (&'a Arc<Root>, &'a dyn LocalStore)) -> Self {
        Self { root, store }
    }

    /// Removes every entry, recipe and pin of either store, and the history. Gives the disk freed.
    pub fn clear(&self) -> Result<Size> {
        if !self.root.is_in_use()? {
            return Ok(Size(0));
        }
        let before = self.disk_use();
        // Release 0.1.0 kept a queue in `jobs`.
        for dir in [SET_ASIDE, "jobs"] {
            for (key, _) in self.root.keyed_files(dir)? {
                self.root.remove_file(format!("{dir}/{key}"))?;
            }
        }
        for kind in [StoreKind::Dir, StoreKind::Sled] {
            store::open_local(kind, self.root.clone(), Size(0)).clear()?;
        }
        self.root.remove_file(index::LABELS.name)?;
        self.root.remove_file(HANDED_OUT.name)?;
        crate::drivers::trim_unpacked(Size(0));
        self.forget_history()?;
        Ok(self.freed_since(before))
    }

    /// Starts the statistics afresh: the totals, each entry's hits, and the last misses.
    pub fn forget_history(&self) -> Result<()> {
        if !self.root.is_in_use()? {
            return Ok(());
        }
        journal::FILES.iter().try_for_each(|name| self.root.remove_file(name))?;
        history::database(self.root).destroy()
    }

    /// Every object, most recently used first, with the store kept open to read them.
    fn objects(&self) -> Result<(Option<Hold>, Vec<Object>)> {
        let mut objects = self.store.list_all()?;
        sort_by_use(&mut objects);
        // Holding an empty store would make a database.
        let held = if objects.is_empty() { None } else { Some(self.store.hold()?) };
        Ok((held, objects))
    }

    /// What the cache takes on disk, history included.
    pub fn disk_use(&self) -> Size {
        Size(store::disk_use(&self.root.path("")))
    }

    fn freed_since(&self, before: Size) -> Size {
        Size(before.0.saturating_sub(self.disk_use().0))
    }
}

fn sort_by_use(objects: &mut [Object]) {
    objects.sort_by_cached_key(|object| (Reverse(object.recency()), object.id));
}
