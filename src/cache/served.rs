//! What a build is asked to do, and what comes of it.

use std::sync::Arc;

use crate::base::key::Key;
use crate::base::outcome::{MissReason, Outcome};
use crate::object::entry::Entry;
use crate::recipe::Recipe;
use crate::recipe::explain::Description;
use crate::recipe::identity::Identity;

/// For whom a build stores what it compiles.
#[doc(hidden)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storing {
    /// For a caller that has no profile.
    Now,
    /// For an application, whose profile is followed and added to.
    InApplication,
    /// For `clstash cache warm`, in a worker.
    Warming,
    /// For an application that counts the build itself, in a worker.
    ForJob,
    /// For nobody: the cache is left out.
    Never,
}

impl Storing {
    pub(super) fn is_counted(self) -> bool {
        self != Self::ForJob
    }

    pub(super) fn is_in_worker(self) -> bool {
        matches!(self, Self::Warming | Self::ForJob)
    }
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
    /// Whether a miss was not stored because only a worker can safely take its binary.
    pub needs_worker: bool,
    /// Why the driver did not get a hit's shaders, and so compiles them again.
    pub unrestored: Option<String>,
}

impl Served {
    pub(crate) fn new(identity: &Identity, recipe: Option<Key>, outcome: Outcome) -> Self {
        Self {
            identity: identity.clone(),
            recipe,
            outcome,
            entry: None,
            fault: None,
            needs_worker: false,
            unrestored: None,
        }
    }

    /// What went into the key of `recipe`'s entry, unless it has none.
    pub fn description(&self, recipe: &Recipe) -> Option<Description> {
        Some(Description::new(recipe, self.recipe?, &self.identity))
    }

    /// If no store had the entry for `recipe`, what went into its key.
    pub fn absent(&self, recipe: &Recipe) -> Option<Description> {
        match self.outcome {
            Outcome::Miss(MissReason::Absent) => self.description(recipe),
            _ => None,
        }
    }

    /// The entry's key, unless the recipe has none.
    pub fn key(&self) -> Option<Key> {
        self.recipe.map(|recipe| self.identity.key(recipe))
    }
}
