//! Recording recipes, and finding those that are recorded.

use std::time::Duration;

use super::Tiers;
use crate::base::key::Key;
use crate::object::envelope::Rejection;
use crate::object::{ObjectId, signing};
use crate::recipe::Recipe;
use crate::store::LocalStore;
use crate::store::lock::FileLock;

impl Tiers {
    /// The recorded recipe with this key, from the first store on this machine that has it whole
    /// and trusted.
    pub fn recipe(&self, key: Key) -> Option<Recipe> {
        let get = |store: &dyn LocalStore| store.get(ObjectId::recipe(key)).ok().flatten();
        self.on_disk().find_map(|(store, _)| {
            let stored = get(store)?;
            Recipe::open(key, &stored).ok().filter(|_| self.check_trust(key, &stored).is_ok())
        })
    }

    /// Records a resolved recipe, whose key is `key`, adding its launches to those already
    /// recorded. Says whether it is on record afterwards.
    pub fn record(&self, recipe: &Recipe, key: Key) -> bool {
        let wanted = self.config.record && self.config.mode.writes();
        let Some((root, store)) = self.local.as_ref().filter(|_| wanted) else { return false };
        let patience = self.config.lock_timeout.min(Duration::from_secs(1));
        // Hits come here too, and for them a cache that can't be written is no fault.
        let Ok(_lock) = FileLock::within(root, &format!("tmp/{key}.lock"), patience) else {
            return false;
        };
        let Ok(_held) = store.hold() else { return false };
        let (id, mut merged) = (ObjectId::recipe(key), recipe.clone());
        let Ok(old) = store.get_before_put(id) else { return false };
        match old.as_ref().map(|bytes| (Recipe::open(key, bytes), bytes)) {
            Some((Err(Rejection::Newer(_)), _)) => return false,
            Some((Ok(known), stored)) if self.trust.standing(stored).is_ok() => {
                merged.launches = known.launches;
                let grew = merged.add_launches(recipe.launches.iter().cloned());
                // Writing a signed recipe again would lose its signature.
                if !grew && signing::signer(stored).is_some() {
                    return true;
                }
            }
            _ => {}
        }
        let new = merged.seal(key);
        old.is_some_and(|old| old == new) || self.put(id, key, &new).is_ok()
    }
}
