//! Finds what a person means by a key or a name.

use std::collections::BTreeSet;

use super::Catalogue;
use crate::base::error::{Error, Result};
use crate::base::key::Key;
use crate::object::{Kind, ObjectId};
use crate::recipe::Recipe;
use crate::store::Object;

/// Fewer digits than this are more likely a slip than a key.
const SHORTEST_KEY: usize = 4;

/// As much of an entry as it takes to choose.
struct Candidate {
    object: Object,
    recipe: Option<Key>,
    has_the_name: bool,
}

impl Catalogue<'_> {
    /// The entries that have the name `wanted`, or else the one whose key starts with it.
    pub fn find(&self, wanted: &str) -> Result<Vec<Object>> {
        let (found, _) = self.choose(wanted)?;
        if found.is_empty() {
            return Err(self.has_no(wanted));
        }
        Ok(found.iter().map(|entry| entry.object).collect())
    }

    /// The entries that [`find`](Self::find) gives, and the recipes that go with them: their own,
    /// and any others of that name, unless an entry that stays is built from them.
    pub fn find_with_recipes(&self, wanted: &str) -> Result<Vec<Object>> {
        let (found, others) = self.choose(wanted)?;
        let own: BTreeSet<_> = found.iter().filter_map(|entry| entry.recipe).collect();
        let needed: BTreeSet<_> = others.iter().filter_map(|entry| entry.recipe).collect();
        let mut objects: Vec<_> = found.iter().map(|entry| entry.object).collect();
        for recipe in self.store.list(Kind::Recipe)? {
            if !needed.contains(&recipe.id.key)
                && (own.contains(&recipe.id.key) || self.is_named(recipe.id, wanted)?)
            {
                objects.push(recipe);
            }
        }
        if objects.is_empty() {
            return Err(self.has_no(wanted));
        }
        Ok(objects)
    }

    /// Parts the entries into those that are wanted and the rest.
    fn choose(&self, wanted: &str) -> Result<(Vec<Candidate>, Vec<Candidate>)> {
        let entries = self.candidates(wanted)?;
        let has_the_name = |entry: &Candidate| entry.has_the_name;
        if wanted.len() < SHORTEST_KEY || entries.iter().any(has_the_name) {
            return Ok(entries.into_iter().partition(has_the_name));
        }
        let has_key = |entry: &Candidate| entry.object.id.key.to_string().starts_with(wanted);
        match entries.iter().filter(|entry| has_key(entry)).count() {
            0 | 1 => Ok(entries.into_iter().partition(has_key)),
            count => {
                Err(Error::invalid(wanted, format!("{count} keys start so; give more digits")))
            }
        }
    }

    fn candidates(&self, name: &str) -> Result<Vec<Candidate>> {
        let mut candidates = Vec::new();
        for page in self.list()? {
            for entry in page? {
                let description = entry.meta.ok().map(|meta| meta.description);
                candidates.push(Candidate {
                    object: entry.object,
                    recipe: description.as_ref().map(|it| it.recipe),
                    has_the_name: description.is_some_and(|it| it.label() == name),
                });
            }
        }
        Ok(candidates)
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
