//! Adds to entries the code that the driver has generated for launches.
//!
//! Adding rewrites the entry. So code that comes a little at a time is first set aside, by appending
//! it to `launches/KEY`, where a kill doesn't lose it.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::Cache;
use crate::base::error::{Error, IoContext, Result};
use crate::base::key::Key;
use crate::drivers::{self, LaunchCode, LaunchWatch};
use crate::object::MAX_OBJECT_SIZE;
use crate::object::entry::{Artifact, Entry, State};
use crate::recipe::{Launch, Recipe};
use crate::store::lock::KeyLock;
use crate::store::records::{self, Mark};

/// The directory for code that has been set aside.
pub const SET_ASIDE: &str = "launches";

const MARK: &Mark = b"\0cll";

/// An entry's lock is held for one write here. Whoever has it longer is compiling, or is stopped.
const LOCK_WAIT: Duration = Duration::from_secs(1);

/// Code that no build has come for in this long is for an entry that has gone.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

impl Cache {
    /// Adds `code` to the entry `key`, with any that was set aside. `served` are further launches that
    /// the entry then has code for. The recorded recipe gets all those launches, and `recipe`'s
    /// own.
    pub(crate) fn add_launch_code(
        &self,
        key: Key,
        code: Vec<LaunchCode>,
        served: &[Launch],
        recipe: Option<Recipe>,
    ) -> Option<Arc<Entry>> {
        let lock = self.lock_briefly(key);
        // Hits come here too, and for them a cache that can't be written is no fault.
        if lock.is_err() && !self.config().remote_write {
            return None;
        }
        let entry = self.0.local_entry(key)?;
        let code = [self.code_set_aside(key), code].concat();
        let launches = code.iter().map(|it| &it.launch).chain(served).cloned();

        let mut meta = entry.meta().clone();
        meta.launches.extend(launches.clone());
        if meta.state == State::Plain {
            meta.state = State::Finished;
        }
        let binary = drivers::with_launch_code(entry.binary(), &code)?;
        let new = Arc::new(Entry::new(&meta, &Artifact { binary, ..entry.artifact().ok()? }).ok()?);

        let recipe_key = meta.description.recipe;
        // A program that was made from a binary has no true recipe.
        let recipe = recipe.filter(|recipe| recipe.key() == recipe_key);
        if let Some(mut recipe) = recipe.or_else(|| self.0.recipe(recipe_key)) {
            recipe.add_launches(launches);
            self.0.record(&recipe, recipe_key);
        }
        let is_same = new.binary() == entry.binary() && meta.launches == entry.meta().launches;
        if (is_same || self.0.store(&new).is_ok())
            && let Some(root) = self.0.root()
        {
            let _ = root.remove_file(file_of(key));
        }
        Some(new)
    }

    /// Keeps `code` until it is added to the entry `key`.
    pub(crate) fn set_launch_code_aside(&self, key: Key, code: &[LaunchCode]) -> Result<()> {
        let root = self.0.root().ok_or_else(|| Error::invalid("CLSTASH_DIR", "it is not set"))?;
        for (old, file) in root.keyed_files(SET_ASIDE)? {
            let modified = file.metadata().and_then(|it| it.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
                root.remove_file(file_of(old))?;
            }
        }
        let _lock = self.lock_briefly(key)?;
        let records = Vec::from_iter(code.iter().flat_map(|it| records::frame(MARK, it)));
        let mut file = root.create_file(file_of(key), OpenOptions::new().append(true))?;
        file.write_all(&records).at("write", root.path(file_of(key)))
    }

    /// `entry`, with the code that a process which ended abruptly has left for it.
    pub(crate) fn with_stray_launch_code(&self, entry: Arc<Entry>) -> Arc<Entry> {
        match LaunchWatch::driver_cache() {
            Some(driver_cache) => self.with_launch_code_from(&driver_cache, entry),
            None => entry,
        }
    }

    /// As [`Cache::with_stray_launch_code`], where that process had another `driver_cache`.
    pub(crate) fn with_launch_code_from(
        &self,
        driver_cache: &Path,
        entry: Arc<Entry>,
    ) -> Arc<Entry> {
        let Some(mut watch) = LaunchWatch::new(&entry, driver_cache) else { return entry };
        let code = if self.config().mode.writes() { watch.new_code() } else { Vec::new() };
        if code.is_empty() && self.code_set_aside(entry.key()).is_empty() {
            return entry;
        }
        self.add_launch_code(entry.key(), code, &[], None).unwrap_or(entry)
    }

    fn code_set_aside(&self, key: Key) -> Vec<LaunchCode> {
        let read = self.0.root().and_then(|root| root.read_trusted(&file_of(key), MAX_OBJECT_SIZE));
        records::read(MARK, &read.unwrap_or_default()).map(|(code, _)| code).collect()
    }

    /// Without the lock, two processes may each lose what the other adds, until it is next launched.
    fn lock_briefly(&self, key: Key) -> Result<Option<KeyLock>> {
        self.0.root().map_or(Ok(None), |root| KeyLock::acquire(root, key, LOCK_WAIT))
    }
}

fn file_of(key: Key) -> String {
    format!("{SET_ASIDE}/{key}")
}
