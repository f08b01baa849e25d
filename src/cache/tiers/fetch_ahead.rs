//! Fetches side by side what the application's profile says that it will ask the remote for.
//!
//! ```text
//! first round trip:   the entry that is wanted, and the profile if it is not known
//! second:             the entries of the programs that follow it
//! ```
//!
//! Every thread has ended by the time the build goes on.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use super::Tiers;
use crate::base::key::Key;
use crate::base::log;
use crate::base::outcome::{MissReason, Tier};
use crate::base::sync::locked_soon;
use crate::object::ObjectId;
use crate::object::entry::Entry;
use crate::recipe::identity::Identity;

/// How many objects are fetched at once. It bounds what a wrong profile adds to one build.
const AT_ONCE: usize = 32;

/// How many of the next programs are looked for on this machine, to find those.
const LOOKED_AT: usize = 2 * AT_ONCE;

/// What one cache has fetched ahead.
#[derive(Default)]
pub(super) struct FetchedAhead {
    has_asked_for_profile: AtomicBool,
    /// The entries that have been considered, so that none is asked for ahead twice.
    considered: Mutex<BTreeSet<Key>>,
    /// Those that came, and that no build has used yet.
    unused: Mutex<BTreeSet<Key>>,
}

impl FetchedAhead {
    /// Says whether this is the first time.
    fn consider(&self, entry: Key) -> bool {
        locked_soon(&self.considered).is_some_and(|mut considered| considered.insert(entry))
    }

    /// Whether this is the first use of an entry that was fetched ahead.
    fn first_use(&self, entry: Key) -> bool {
        locked_soon(&self.unused).is_some_and(|mut unused| unused.remove(&entry))
    }
}

impl Tiers {
    /// As [`Tiers::find`], for an application. If that takes the remote, this fetches ahead as well.
    pub(in crate::cache) fn find_and_fetch_ahead(
        &self,
        key: Key,
        recipe: Key,
        identity: &Identity,
    ) -> Result<(Arc<Entry>, Tier), MissReason> {
        let (entry, tier) =
            self.find_or(key, recipe, || self.fetch_and_more(key, recipe, identity))?;
        Ok((entry, if self.fetched_ahead.first_use(key) { Tier::Remote } else { tier }))
    }

    fn fetch_and_more(
        &self,
        key: Key,
        recipe: Key,
        identity: &Identity,
    ) -> Result<Arc<Entry>, MissReason> {
        let found = self.fetch_beside_profile(key, recipe);
        if is_answer(&found) && self.can_keep_entries() {
            self.fetch_entries_after(recipe, identity);
        }
        found
    }

    fn can_keep_entries(&self) -> bool {
        self.config.memory_size.0 > 0 || (self.config.mode.writes() && self.local.is_some())
    }

    /// The entry has the line almost to itself, so that it comes as surely as without a profile.
    fn fetch_beside_profile(&self, key: Key, recipe: Key) -> Result<Arc<Entry>, MissReason> {
        let (Some(remote), Some(app)) = (&self.remote, &self.app) else { return self.fetch(key) };
        let has_asked = &self.fetched_ahead.has_asked_for_profile;
        if self.profiled(recipe).is_some()
            || remote.is_paused()
            || has_asked.swap(true, Ordering::Relaxed)
        {
            return self.fetch(key);
        }
        let fetch_profile = || remote.fetch_early(&self.trust, app.id, 1);
        let (found, profile) = if remote.has_to_fetch_keys() {
            let found = self.fetch(key);
            let profile = is_answer(&found).then(fetch_profile).flatten();
            (found, profile)
        } else {
            thread::scope(|scope| {
                let fetching = thread::Builder::new().spawn_scoped(scope, fetch_profile);
                let found = self.fetch(key);
                (found, fetching.ok().and_then(|thread| thread.join().ok()?))
            })
        };
        if let Some(profile) = profile {
            self.adopt_profile(app, &profile);
        }
        found
    }

    fn fetch_entries_after(&self, recipe: Key, identity: &Identity) {
        if self.remote.is_none() {
            return;
        }
        self.fetched_ahead.consider(identity.key(recipe));
        let expected = self.expected_after(recipe);
        let keys = expected.iter().take(LOOKED_AT).map(|program| identity.key(program.recipe));
        let new = keys.filter(|key| self.fetched_ahead.consider(*key)).map(ObjectId::entry);
        let fetched = self.fetch_at_once(&self.lacking(new, AT_ONCE));

        let _held = (!fetched.is_empty()).then(|| self.local().map(|store| store.hold()));
        for (id, admitted) in fetched {
            if self.put_local(id, &admitted).is_err()
                && let Ok(entry) = self.open_entry(id.key, admitted)
            {
                self.keep_in_memory(&entry);
            }
            if let Some(mut unused) = locked_soon(&self.fetched_ahead.unused) {
                unused.insert(id.key);
            }
        }
    }

    /// Fetches those of these recipes that this machine lacks, and records the ones that it trusts.
    pub fn fetch_recipes(&self, keys: &[Key]) {
        if self.remote.is_none() {
            return;
        }
        let lacking = self.lacking(keys.iter().copied().map(ObjectId::recipe), keys.len());
        for (id, admitted) in lacking.chunks(AT_ONCE).flat_map(|ids| self.fetch_at_once(ids)) {
            let _ = self.put_local(id, &admitted);
        }
    }

    /// Writes through to the remote, if that is wanted, what only saves time and so is worth no warning.
    pub(super) fn write_extra(&self, id: ObjectId, stored: &[u8]) {
        if let Some(Err(why)) = self.remote.as_ref().map(|it| it.write(&self.trust, id, stored)) {
            log::debug(format_args!("{id} is not written: {why}"));
        }
    }

    /// Those of `ids` that the remote gave, admitted.
    fn fetch_at_once(&self, ids: &[ObjectId]) -> Vec<(ObjectId, Vec<u8>)> {
        let Some(remote) = &self.remote else { return Vec::new() };
        thread::scope(|scope| {
            let start = |&id: &ObjectId| {
                let fetch = move || Some((id, remote.fetch_early(&self.trust, id, ids.len())?));
                thread::Builder::new().spawn_scoped(scope, fetch).ok()
            };
            let threads: Vec<_> = ids.iter().filter_map(start).collect();
            threads.into_iter().filter_map(|thread| thread.join().ok()?).collect()
        })
    }
}

/// Whether the remote has answered as a sound one does.
fn is_answer(found: &Result<Arc<Entry>, MissReason>) -> bool {
    matches!(found, Ok(_) | Err(MissReason::Absent))
}
