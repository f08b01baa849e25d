//! Recipes as stores hold them: bincode in an [envelope](crate::envelope).

use std::cell::Cell;

use serde::de::{Deserialize, Deserializer, Error};

use super::Recipe;
use crate::envelope::{self, Envelope, Rejection};
use crate::key::Key;
use crate::store::ObjectId;

/// Libraries may be linked from libraries to this depth.
const MAX_LINK_DEPTH: u32 = 32;

impl Recipe {
    /// The bytes to store under `key`, which is this recipe's.
    pub fn seal(&self, key: Key) -> Vec<u8> {
        envelope::seal(ObjectId::recipe(key), &[&envelope::encode(self)])
    }

    /// Verifies and decodes what was stored under `key`.
    pub fn open(key: Key, bytes: &[u8]) -> Result<Self, Rejection> {
        let [body] = Envelope::open(ObjectId::recipe(key), bytes)?.sections()?;
        let recipe: Self = envelope::decode(&bytes[body])?;
        // What is built from a recipe is stored under a key derived from this one.
        if recipe.headers.is_none() || recipe.key() != key {
            return Err(Rejection::WrongKey);
        }
        Ok(recipe)
    }
}

/// Decodes a link's inputs, refusing a nesting that would overflow the stack.
pub(super) fn shallow<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Recipe>, D::Error> {
    thread_local!(static DEPTH: Cell<u32> = const { Cell::new(0) });
    let depth = DEPTH.get();
    if depth >= MAX_LINK_DEPTH {
        return Err(D::Error::custom("links are nested too deeply"));
    }
    DEPTH.set(depth + 1);
    let objects = Vec::deserialize(input);
    DEPTH.set(depth);
    objects
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recipe::{Code, Options, Step};

    fn resolved(code: Code) -> (Key, Recipe) {
        let mut recipe = Recipe::new(code, Step::Build, Options::new("-DN=1"));
        (recipe.resolve(&Options::default()).unwrap(), recipe)
    }

    #[test]
    fn a_recipe_opens_only_under_the_key_of_its_contents() {
        let (key, recipe) = resolved(Code::Source(b"a".into()));
        let (_, other) = resolved(Code::Source(b"b".into()));
        assert_eq!(Recipe::open(key, &recipe.seal(key)).unwrap().key(), key);
        assert_eq!(Recipe::open(key, &other.seal(key)).unwrap_err(), Rejection::WrongKey);
    }

    #[test]
    fn endless_nesting_is_rejected() {
        let (key, recipe) = (0..=MAX_LINK_DEPTH)
            .fold(resolved(Code::Source(Vec::new())), |(_, it), _| resolved(Code::Link(vec![it])));
        assert!(matches!(Recipe::open(key, &recipe.seal(key)), Err(Rejection::Malformed(_))));
    }
}
