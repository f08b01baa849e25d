//! Reads the application's profile, and adds to it what the application builds.
//!
//! No fault here is worth a warning, since the profile only saves time.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::Tiers;
use crate::base::error::{Error, Result};
use crate::base::key::Key;
use crate::base::log;
use crate::base::outcome::{Outcome, Tier};
use crate::base::sync::locked_soon;
use crate::config::Config;
use crate::object::envelope::Rejection;
use crate::object::profile::{MAX_NAME, MAX_PROGRAMS, Profile, ProfiledProgram};
use crate::object::{ObjectId, signing};
use crate::store::LocalStore;
use crate::store::lock::FileLock;

/// The profile's lock is held for one write.
const LOCK_WAIT: Duration = Duration::from_millis(500);

/// The application that a cache serves.
pub(super) struct App {
    name: String,
    pub id: ObjectId,
    state: Mutex<Learnt>,
}

struct Learnt {
    /// The copies that have been read, and what has been built since.
    known: Profile,
    /// How many of the stores on this machine have been asked for theirs.
    stores_asked: usize,
    /// The recipes that this process has built.
    built: BTreeSet<Key>,
}

impl App {
    /// The application that `config` names, unless it is to have no profile.
    pub fn new(config: &Config) -> Result<Option<Self>> {
        if config.app.as_ref().is_some_and(|name| name.len() > MAX_NAME) {
            return Err(Error::invalid(
                "CLSTASH_APP",
                format!("it is longer than {MAX_NAME} bytes"),
            ));
        }
        let Some(name) = config.app_name().filter(|name| name.len() <= MAX_NAME) else {
            return Ok(None);
        };
        let state = Learnt { known: Profile::new(&name), stores_asked: 0, built: BTreeSet::new() };
        Ok(Some(Self { id: Profile::id(&name), name, state: Mutex::new(state) }))
    }

    fn state(&self) -> Option<MutexGuard<'_, Learnt>> {
        locked_soon(&self.state)
    }

    /// Whether the store at `index` is yet to be asked. They are asked in order, each once.
    fn is_next(&self, index: usize) -> bool {
        let Some(mut state) = self.state() else { return false };
        let is_next = index >= state.stores_asked;
        state.stores_asked = state.stores_asked.max(index + 1);
        is_next
    }

    /// Takes in another copy's programs, and gives those that were new.
    fn learn(&self, copy: Profile) -> Vec<ProfiledProgram> {
        let Some(mut state) = self.state() else { return Vec::new() };
        let mut new = copy.programs;
        if state.known.programs.is_empty() {
            state.known.programs.clone_from(&new);
        } else {
            new.retain(|program| state.known.get(program.recipe).is_none());
            state.known.add(&new);
        }
        new
    }

    /// Notes a build, and says whether the profile has changed.
    fn note(&self, program: ProfiledProgram, outcome: &Outcome) -> bool {
        let Some(mut state) = self.state() else { return false };
        // Further programs would push out this run's first, and be written again on every run.
        if state.built.len() >= MAX_PROGRAMS || !state.built.insert(program.recipe) {
            return false;
        }
        let is_news = match state.known.get(program.recipe) {
            None => true,
            Some(_) if outcome.is_hit() => false,
            Some(old) => old.build_time.abs_diff(program.build_time) > program.build_time / 2,
        };
        if is_news {
            state.known.add(&[program]);
        }
        is_news
    }
}

impl Tiers {
    /// Reads the profile in `store`, which is at `index` among those on disk, unless it has been.
    pub(super) fn read_profile(&self, index: usize, store: &dyn LocalStore) {
        let Some(app) = self.app.as_ref().filter(|app| app.is_next(index)) else { return };
        let Ok(Some(stored)) = store.get(app.id) else { return };
        if let Ok(profile) = Profile::open(app.id, &stored)
            && self.trust.standing(&stored).is_ok()
        {
            app.learn(profile);
            let _ = store.touch(&[app.id]);
        }
    }

    /// Takes in a profile that was admitted from the remote, and keeps it for later runs.
    pub(super) fn adopt_profile(&self, app: &App, admitted: &[u8]) {
        let Ok(profile) = Profile::open(app.id, admitted) else { return };
        let new = app.learn(profile);
        if !new.is_empty() && self.check_trust(app.id.key, admitted).is_ok() {
            self.add_to_stored(app, &new);
        }
    }

    /// What the profile says of the program whose recipe has this key.
    pub(super) fn profiled(&self, recipe: Key) -> Option<ProfiledProgram> {
        self.app.as_ref()?.state()?.known.get(recipe).copied()
    }

    /// The programs that the application is expected to build after `recipe`, the next one first.
    pub(in crate::cache) fn expected_after(&self, recipe: Key) -> Vec<ProfiledProgram> {
        let Some(state) = self.app.as_ref().and_then(App::state) else { return Vec::new() };
        state.known.after(recipe)
    }

    /// Adds to the profile a program that the application has built. A known one costs no write.
    pub(in crate::cache) fn add_to_profile(&self, program: ProfiledProgram, outcome: &Outcome) {
        let Some(app) = self.app.as_ref().filter(|app| app.note(program, outcome)) else { return };
        let Some(stored) = self.add_to_stored(app, &[program]) else { return };
        // A hit on this machine never waits for the remote.
        if !outcome.is_hit() || *outcome == Outcome::Hit(Tier::Remote) {
            self.write_extra(app.id, &stored);
        }
    }

    /// Adds to the cache directory's copy, which other processes add to as well. Gives its bytes.
    fn add_to_stored(&self, app: &App, programs: &[ProfiledProgram]) -> Option<Vec<u8>> {
        let (root, store) = self.local.as_ref().filter(|_| self.config.mode.writes())?;
        let _lock =
            FileLock::within(root, &format!("tmp/{}.lock", app.id.key), LOCK_WAIT).ok()??;
        let _held = store.hold().ok()?;
        let old = store.get_before_put(app.id).ok()?.unwrap_or_default();
        let mut profile = match Profile::open(app.id, &old) {
            Err(Rejection::Newer(_)) => return None,
            Ok(profile) if self.check_trust(app.id.key, &old).is_ok() => profile,
            _ => Profile::new(&app.name),
        };
        profile.add(programs);
        let mut stored = profile.seal();
        if self.is_unvouched(app.id.key) {
            stored = signing::marked(app.id, &stored).ok()?;
        }
        if let Err(error) = store.put(app.id, &stored) {
            log::debug(format_args!("the profile is not kept: {error}"));
        }
        Some(stored)
    }
}
