//! Recipes as stores hold them: bincode in an [envelope](crate::envelope).

use crate::base::key::Key;
use crate::object::envelope::{Envelope, Rejection};
use crate::object::{ObjectId, envelope};
use crate::recipe::Recipe;

impl Recipe {
    /// The bytes to store under `key`, which is this recipe's.
    pub fn seal(&self, key: Key) -> Vec<u8> {
        envelope::seal(ObjectId::recipe(key), &[&envelope::encode(&self.for_record())])
    }

    /// Verifies and decodes what was stored under `key`.
    pub fn open(key: Key, bytes: &[u8]) -> Result<Self, Rejection> {
        let [body] = Envelope::open(ObjectId::recipe(key), bytes)?.sections()?;
        let recipe: Self = envelope::decode(&bytes[body])?;
        // What is built from a recipe is stored under a key derived from this one.
        if recipe.headers().is_none() || recipe.key() != key {
            return Err(Rejection::WrongKey);
        }
        Ok(recipe)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recipe::nesting::MAX_LINK_DEPTH;
    use crate::recipe::{Code, Options, Step};

    fn resolved(code: Code) -> (Key, Recipe) {
        let mut recipe = Recipe::new(code, Step::Build, Options::new("-DN=1"));
        (recipe.resolve(&Default::default()).unwrap(), recipe)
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
