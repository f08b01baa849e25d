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
#[derive(Clone, Copy)]
pub enum Storing<'a> {
    /// Takes its binary and stores it.
    Now,
    /// Likewise, unless taking it is costly and these workers can do that. For applications.
    Later(&'a dyn Workers),
    /// As `Now`, in a worker of `clstash cache warm`.
    Warming,
    /// As `Now`, in a worker that repeats a build which an application has counted already.
    ForJob,
    /// Leaves the cache out.
    Never,
}

impl Storing<'_> {
    pub(super) fn is_counted(self) -> bool {
        !matches!(self, Self::ForJob)
    }

    pub(super) fn is_in_worker(self) -> bool {
        matches!(self, Self::Warming | Self::ForJob)
    }
}

/// The processes that make entries in the background.
#[doc(hidden)]
pub trait Workers {
    /// Queues a job for an entry whose recipe is recorded. Says whether a worker will do it.
    fn hand_over(&self, description: &Description, urgency: Urgency) -> bool;

    /// Whether one of them is making the entry `key`, or is about to.
    fn are_making(&self, key: Key, identity: &Identity) -> bool;

    /// Has them compile the recipes with these keys, in this order, while the application runs.
    fn compile_ahead(&self, identity: &Identity, recipes: Vec<Key>);
}

/// When a job is to be done.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// When the settings say.
    Usual,
    /// At once, because it can't be done later.
    Now,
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
