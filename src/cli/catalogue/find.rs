//! Finds what a person means by a key or a name.

use super::{Catalogue, Listed};
use crate::base::error::{Error, Result};
use crate::object::{Kind, ObjectId};
use crate::recipe::Recipe;
use crate::store::Object;

/// Fewer digits than this are more likely a slip than a key.
const SHORTEST_KEY: usize = 4;

impl Catalogue<'_> {
    /// The entries that have the name `wanted`, or else the one whose key starts with it.
    pub fn find(&self, wanted: &str) -> Result<Vec<Listed>> {
        let found = Self::choose(self.list()?, wanted)?.0;
        if found.is_empty() {
            return Err(self.has_no(wanted));
        }
        Ok(found)
    }

    /// The entries that [`find`](Self::find) gives, and the recipes that go with them: their own,
    /// and any others of that name, unless an entry that stays is built from them.
    pub fn find_with_recipes(&self, wanted: &str) -> Result<Vec<Object>> {
        let (found, others) = Self::choose(self.list()?, wanted)?;
        let mut objects: Vec<_> = found.iter().map(|entry| entry.object).collect();
        for recipe in self.store.list(Kind::Recipe)? {
            let is_built_from_it = |entry: &Listed| {
                entry.meta.as_ref().is_ok_and(|meta| meta.description.recipe == recipe.id.key)
            };
            if !others.iter().any(is_built_from_it)
                && (found.iter().any(is_built_from_it) || self.is_named(recipe.id, wanted)?)
            {
                objects.push(recipe);
            }
        }
        if objects.is_empty() {
            return Err(self.has_no(wanted));
        }
        Ok(objects)
    }

    /// Parts `entries` into those that are wanted and the rest.
    fn choose(entries: Vec<Listed>, wanted: &str) -> Result<(Vec<Listed>, Vec<Listed>)> {
        let is_named = |entry: &Listed| {
            entry.meta.as_ref().is_ok_and(|meta| meta.description.label() == wanted)
        };
        if wanted.len() < SHORTEST_KEY || entries.iter().any(is_named) {
            return Ok(entries.into_iter().partition(is_named));
        }
        let has_key = |entry: &Listed| entry.object.id.key.to_string().starts_with(wanted);
        match entries.iter().filter(|entry| has_key(entry)).count() {
            0 | 1 => Ok(entries.into_iter().partition(has_key)),
            count => {
                Err(Error::invalid(wanted, format!("{count} keys start so; give more digits")))
            }
        }
    }

    fn is_named(&self, recipe: ObjectId, name: &str) -> Result<bool> {
        let stored = self.store.get(recipe)?.unwrap_or_default();
        Ok(Recipe::open(recipe.key, &stored).is_ok_and(|recipe| recipe.name == name))
    }

    fn has_no(&self, wanted: &str) -> Error {
        let problem = format!("no entry has the key or name {wanted:?}; see `clstash cache list`");
        Error::store(self.root, problem)
    }
}
