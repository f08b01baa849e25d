//! Lists a cache's entries, and finds what a person means by a key or a name.

use std::collections::BTreeSet;

use super::{Catalogue, EntryUses, sort_by_use};
use crate::base::error::{Error, Result};
use crate::base::key::Key;
use crate::object::entry::{Entry, Meta};
use crate::object::{Kind, ObjectId};
use crate::recipe::Recipe;
use crate::recipe::explain::Description;
use crate::store::Object;

/// A sled store is let go after this many entries, so that no application waits long for it.
const READ_AT_ONCE: usize = 1000;

/// Fewer digits than this are more likely a slip than a key.
const SHORTEST_KEY: usize = 4;

/// One entry. Each takes several KiB, too much to keep them all.
pub struct Listed {
    /// Its key, size and last use.
    pub object: Object,
    /// What it is for, or why that can't be read.
    pub meta: Result<Meta, String>,
    /// How it has been used.
    pub uses: EntryUses,
    /// Whether eviction leaves it until last.
    pub pinned: bool,
}

impl Listed {
    /// What it is for, if that can be read.
    pub fn description(&self) -> Option<&Description> {
        self.meta.as_ref().ok().map(|meta| &meta.description)
    }

    fn recipe(&self) -> Option<Key> {
        self.description().map(|it| it.recipe)
    }
}

impl Catalogue<'_> {
    /// Gives `each` every entry, most recently used first. It must not wait, since the store is held.
    pub fn list(&self, mut each: impl FnMut(Listed)) -> Result<()> {
        let mut objects = self.store.list(Kind::Entry)?;
        sort_by_use(&mut objects);
        let uses = self.history()?.uses;
        let pins = self.root.pins()?;
        for some in objects.chunks(READ_AT_ONCE) {
            let _held = self.store.hold()?;
            for &object in some {
                let Some(meta) = self.meta(object.id) else { continue };
                let uses = uses.get(&object.id.key).copied().unwrap_or_default();
                each(Listed { object, meta, uses, pinned: pins.contains(&object.id.key) });
            }
        }
        Ok(())
    }

    /// What an entry is for, unless it has gone since it was listed.
    pub(super) fn meta(&self, id: ObjectId) -> Option<Result<Meta, String>> {
        let stored = self.store.get(id).map_err(|error| error.to_string()).transpose()?;
        let open = |bytes| Entry::open(id.key, bytes).map_err(|why| why.to_string());
        Some(stored.and_then(open).map(|entry| entry.meta().clone()))
    }

    /// The entries that have the name `wanted`, or else the one whose key starts with it.
    pub fn find(&self, wanted: &str) -> Result<Vec<Listed>> {
        let (found, _) = self.search(wanted)?;
        self.unless_empty(found, wanted)
    }

    /// The entries that [`find`](Self::find) gives, and the recipes that go with them: their own,
    /// and any others of that name, unless an entry that stays is built from them.
    pub fn find_with_recipes(&self, wanted: &str) -> Result<Vec<Object>> {
        let (found, needed) = self.search(wanted)?;
        let own = BTreeSet::from_iter(found.iter().filter_map(Listed::recipe));
        let mut objects = Vec::from_iter(found.iter().map(|entry| entry.object));
        for recipe in self.store.list(Kind::Recipe)? {
            if !needed.contains(&recipe.id.key)
                && (own.contains(&recipe.id.key) || self.is_named(recipe.id, wanted)?)
            {
                objects.push(recipe);
            }
        }
        self.unless_empty(objects, wanted)
    }

    /// The entries that are wanted, and the recipes of the rest.
    fn search(&self, wanted: &str) -> Result<(Vec<Listed>, BTreeSet<Key>)> {
        let mut by_name = Vec::new();
        let mut by_key = Vec::new();
        let mut other_recipes = BTreeSet::new();
        self.list(|entry| {
            let key = entry.object.id.key.to_string();
            if entry.description().is_some_and(|it| it.label() == wanted) {
                by_name.push(entry);
            } else if wanted.len() >= SHORTEST_KEY && key.starts_with(wanted) {
                by_key.push(entry);
            } else {
                other_recipes.extend(entry.recipe());
            }
        })?;
        if !by_name.is_empty() {
            other_recipes.extend(by_key.iter().filter_map(Listed::recipe));
            return Ok((by_name, other_recipes));
        }
        if let count @ 2.. = by_key.len() {
            return Err(Error::invalid(wanted, format!("{count} keys start so; give more digits")));
        }
        Ok((by_key, other_recipes))
    }

    fn is_named(&self, recipe: ObjectId, name: &str) -> Result<bool> {
        let stored = self.store.get(recipe)?.unwrap_or_default();
        Ok(Recipe::open(recipe.key, &stored).is_ok_and(|recipe| recipe.name == name))
    }

    fn unless_empty<T>(&self, found: Vec<T>, wanted: &str) -> Result<Vec<T>> {
        let problem = format!("no entry has the key or name {wanted:?}; see `clstash cache list`");
        if found.is_empty() { Err(Error::store(self.root, problem)) } else { Ok(found) }
    }
}
