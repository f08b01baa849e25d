//! What a build is asked to do, and what comes of it.

use std::sync::Arc;

use crate::base::key::Key;
use crate::base::outcome::{MissReason, Outcome};
use crate::object::entry::Entry;
use crate::recipe::Recipe;
use crate::recipe::explain::Description;
use crate::recipe::identity::Identity;

/// What a build does with a program that it compiles.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storing {
    /// Takes its binary and stores it.
    Now,
    /// Only records its recipe, for another process to finish; unless someone is waiting for it.
    Later,
    /// Leaves the cache out.
    Never,
}

/// A built program, and how it came about.
#[doc(hidden)]
pub struct Build<P> {
    /// The program.
    pub program: P,
    /// Whether it was loaded from binaries, and so lacks what only the entries can answer.
    pub loaded: bool,
    /// What it was built from.
    pub recipe: Recipe,
    /// One for each device, in the order given.
    pub devices: Vec<Served>,
}

/// How one device was served.
#[doc(hidden)]
#[derive(Clone)]
pub struct Served {
    /// The device, as far as it could be identified.
    pub identity: Identity,
    /// The recipe's key, unless it has none.
    pub recipe: Option<Key>,
    /// Hit, miss or bypass.
    pub outcome: Outcome,
    /// The entry that was loaded or made.
    pub entry: Option<Arc<Entry>>,
    /// Why a miss was not stored, other than by choice.
    pub fault: Option<String>,
}

impl Served {
    pub(crate) fn new(identity: &Identity, recipe: Option<Key>, outcome: Outcome) -> Self {
        Self { identity: identity.clone(), recipe, outcome, entry: None, fault: None }
    }

    /// If no store had the entry for `recipe`, what went into its key.
    pub fn absent(&self, recipe: &Recipe) -> Option<Description> {
        let key = self.recipe.filter(|_| self.outcome == Outcome::Miss(MissReason::Absent))?;
        Some(Description::new(recipe, key, &self.identity))
    }

    /// The entry's key, unless the recipe has none.
    pub fn key(&self) -> Option<Key> {
        self.recipe.map(|recipe| self.identity.key(recipe))
    }
}
