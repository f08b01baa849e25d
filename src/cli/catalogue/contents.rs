//! What a cache holds.

use std::cmp::Reverse;

use super::{Catalogue, Uses};
use crate::base::error::Result;
use crate::base::units::Size;
use crate::object::Kind;
use crate::object::entry::{Entry, Meta};
use crate::object::envelope::Rejection;
use crate::store::Object;

/// How many entries are in memory at once. Each takes several KiB.
const PAGE: usize = 1000;

/// One entry.
pub struct Listed {
    /// Its key, size and last use.
    pub object: Object,
    /// What it is for, or why that can't be read.
    pub meta: Result<Meta, String>,
    /// How it has been used.
    pub uses: Uses,
    /// Whether eviction leaves it until last.
    pub pinned: bool,
}

/// How much a cache holds.
pub struct Usage {
    /// The number of entries.
    pub entries: usize,
    /// The number of recipes.
    pub recipes: usize,
    /// The sum of all objects' sizes.
    pub size: Size,
    /// What the cache takes on disk, history included.
    pub disk: Size,
}

impl Catalogue<'_> {
    /// Every entry, most recently used first, in [pages](Self::pages).
    pub fn list(&self) -> Result<impl Iterator<Item = Result<Vec<Listed>>>> {
        let mut entries = self.store.list(Kind::Entry)?;
        sort_by_use(&mut entries);
        self.pages(entries)
    }

    /// Reads `entries` a page at a time, so that any number fit in memory. Between pages the store
    /// is free, so that a slow reader of the output keeps no application waiting.
    pub fn pages(&self, entries: Vec<Object>) -> Result<impl Iterator<Item = Result<Vec<Listed>>>> {
        let uses = self.history()?.uses;
        let pins = self.root.pins()?;
        let listed = move |object: &Object| {
            let meta = self.meta(object).map_err(|error| error.to_string()).transpose()?;
            Some(Listed {
                object: *object,
                meta: meta.and_then(|meta| meta.map_err(|why| why.to_string())),
                uses: uses.get(&object.id.key).copied().unwrap_or_default(),
                pinned: pins.contains(&object.id.key),
            })
        };
        Ok((0..entries.len()).step_by(PAGE).map(move |first| {
            let _held = self.store.hold()?;
            Ok(entries[first..].iter().take(PAGE).filter_map(&listed).collect())
        }))
    }

    /// How much it holds. Reads no entry.
    pub fn usage(&self) -> Result<Usage> {
        let objects = self.store.list_all()?;
        let count = |kind| objects.iter().filter(|object| object.id.kind == kind).count();
        let size = Size(objects.iter().map(|object| object.size).sum());
        Ok(Usage {
            entries: count(Kind::Entry),
            recipes: count(Kind::Recipe),
            size,
            disk: self.disk_use(),
        })
    }

    /// Every object, most recently used first, with the store kept open to read them.
    pub(super) fn objects(&self) -> Result<(Option<crate::store::Hold>, Vec<Object>)> {
        let mut objects = self.store.list_all()?;
        sort_by_use(&mut objects);
        // Holding an empty store would make a database.
        Ok(((!objects.is_empty()).then(|| self.store.hold()).transpose()?, objects))
    }

    /// What an entry is for, unless it has gone since it was listed.
    pub(super) fn meta(&self, object: &Object) -> Result<Option<Result<Meta, Rejection>>> {
        let open = |bytes| Entry::open(object.id.key, bytes).map(|entry| entry.meta().clone());
        Ok(self.store.get(object.id)?.map(open))
    }
}

fn sort_by_use(objects: &mut [Object]) {
    objects.sort_by_cached_key(|object| (Reverse(object.recency()), object.id));
}
