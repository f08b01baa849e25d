//! What commands and workers ask of a cache, apart from builds.

use std::sync::Arc;

use super::Cache;
use crate::base::error::Error;
use crate::base::key::Key;
use crate::base::outcome::Tier;
use crate::object::entry::Entry;
use crate::object::signing::Trust;
use crate::recipe::Recipe;
use crate::recipe::explain::Description;
use crate::store::journal::{self, Event, Failure};
use crate::store::{LocalStore, Root};

#[doc(hidden)]
impl Cache {
    /// The cache directory, if there is one.
    pub fn root(&self) -> Option<&Arc<Root>> {
        self.0.root()
    }

    /// The store in the cache directory, if there is one.
    pub fn local(&self) -> Option<&dyn LocalStore> {
        self.0.local()
    }

    /// The stores on this machine, the cache directory's first.
    pub(crate) fn on_disk(&self) -> impl Iterator<Item = (&dyn LocalStore, Tier)> {
        self.0.on_disk()
    }

    /// The keys that are trusted, and the one that signs.
    pub(crate) fn trust(&self) -> &Trust {
        self.0.trust()
    }

    /// Whether this process has given up on the remote.
    pub(crate) fn remote_is_given_up(&self) -> bool {
        self.0.remote_is_given_up()
    }

    /// The recorded recipe with this key, if a store on this machine has it whole and trusted.
    pub fn recipe(&self, key: Key) -> Option<Recipe> {
        self.0.recipe(key)
    }

    /// Records a resolved recipe, whose key is `key`. Says whether it is on record afterwards.
    pub(crate) fn record(&self, recipe: &Recipe, key: Key) -> bool {
        self.0.record(recipe, key)
    }

    /// The sound entry for `key` in the cache directory, if there is one.
    pub(crate) fn stored(&self, key: Key) -> Option<Arc<Entry>> {
        self.0.stored(key)
    }

    /// The sound entry for `key` in any store on this machine, if there is one.
    pub(crate) fn at_hand(&self, key: Key) -> Option<Arc<Entry>> {
        self.0.at_hand(key)
    }

    /// Stores or replaces an entry. Says why, if it is not on disk afterwards.
    pub fn store(&self, entry: &Arc<Entry>) -> Result<(), String> {
        self.0.store(entry)
    }

    /// Reports a build that was made without this cache, and adds it to the journal.
    pub(crate) fn note(&self, event: &Event) {
        self.0.note(event);
    }

    /// Adds to the journal that the program `name` did not build, if the compiler rejected it.
    pub(crate) fn note_failure(&self, name: &str, error: &Error) {
        let (Error::Build { code, logs }, Some(root)) = (error, self.root()) else { return };
        for log in logs {
            let failure = Failure::now(name, *code, log);
            let _ = journal::append_failure(root, self.config().max_size, &failure);
        }
    }

    /// Tells `each` what each sound entry on this machine is for.
    pub(crate) fn each_description(&self, each: impl FnMut(&Description)) {
        self.0.each_description(each);
    }
}
