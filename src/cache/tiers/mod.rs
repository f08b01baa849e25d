//! The stores behind a cache, in the order they are asked. Here their faults become misses.

#[cfg(feature = "remote")]
mod budget;
mod fetch_ahead;
mod profile;
mod read_only;
mod recipes;
#[cfg_attr(not(feature = "remote"), path = "no_remote.rs")]
mod remote;
mod startup;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::handed_out::HandedOut;
use crate::base::error::{Error, Result};
use crate::base::key::Key;
use crate::base::log;
use crate::base::outcome::{MissReason, Tier};
use crate::base::sync::locked;
use crate::config::{Config, Mode};
use crate::object::entry::Entry;
use crate::object::signing::{Standing, Trust};
use crate::object::{ObjectId, signing};
use crate::recipe::explain::Description;
use crate::store::journal::{Event, Failure};
use crate::store::lock::KeyLock;
use crate::store::memory::Memory;
use crate::store::{LocalStore, Root, Store, journal};
use crate::{store, sys};

/// Memory, the cache directory, the read-only caches and the remote.
pub struct Tiers {
    config: Config,
    memory: Memory<Arc<Entry>>,
    local: Option<(Arc<Root>, Box<dyn LocalStore>)>,
    read_only: Vec<Arc<dyn LocalStore>>,
    remote: Option<remote::RemoteTier>,
    fetched_ahead: fetch_ahead::FetchedAhead,
    pub(super) handed_out: HandedOut,
    app: Option<profile::App>,
    trust: Trust,
    /// The keys of objects in use that nobody vouches for. What is made from them is marked too.
    unvouched: OnceLock<Mutex<BTreeSet<Key>>>,
    fault: OnceLock<String>,
}

impl Tiers {
    pub(super) fn open(config: Config) -> Result<Self> {
        if let Some(level) = config.log {
            log::print(level);
        }
        for owner in &config.trusted_owners {
            let unknown = |why| Error::invalid("CLSTASH_TRUSTED_OWNERS", format!("{owner}: {why}"));
            sys::user_id(owner).map_err(unknown)?;
        }
        let open = |kind, root| store::open_local(kind, root, config.max_size);
        let local = config.dir.as_ref().map(|dir| Arc::new(Root::new(dir, &config)));
        let local = local.map(|root| (root.clone(), open(config.store, root)));
        let memory = Memory::new(config.memory_size);
        let mut tiers = Self {
            memory,
            local,
            read_only: Vec::new(),
            remote: remote::RemoteTier::new(&config)?,
            fetched_ahead: Default::default(),
            handed_out: HandedOut::default(),
            app: profile::App::new(&config)?,
            trust: Trust::new(&config)?,
            unvouched: OnceLock::new(),
            fault: OnceLock::new(),
            config,
        };
        for path in tiers.config.read_dirs.clone() {
            tiers.add_read_only(&path)?;
        }
        if cfg!(not(feature = "remote")) && tiers.config.remote.is_some() {
            tiers.warn("the remote is not used: clstash was built without its `remote` feature");
        }
        Ok(tiers)
    }

    /// The settings in force.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The cache directory, if there is one.
    pub fn root(&self) -> Option<&Arc<Root>> {
        self.local.as_ref().map(|(root, _)| root)
    }

    /// The store in the cache directory, if there is one.
    pub fn local(&self) -> Option<&dyn LocalStore> {
        self.local.as_ref().map(|(_, store)| &**store)
    }

    /// The stores on this machine, the cache directory's first.
    pub fn on_disk(&self) -> impl Iterator<Item = (&dyn LocalStore, Tier)> {
        let read_only = self.read_only.iter().map(|store| (&**store, Tier::ReadOnly));
        self.local().map(|store| (store, Tier::Local)).into_iter().chain(read_only)
    }

    /// The keys that are trusted, and the one that signs.
    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    /// Whether this process has given up on the remote.
    pub fn remote_is_given_up(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.is_paused())
    }

    pub(super) fn fault(&self) -> Option<&str> {
        self.fault.get().map(String::as_str)
    }

    /// Warns of the first fault only, since the rest tend to share its cause.
    pub(super) fn warn(&self, fault: impl Display) -> String {
        let fault = fault.to_string();
        match self.fault.set(fault.clone()) {
            Ok(()) => log::warn(format_args!("{fault}")),
            Err(_) => log::debug(format_args!("{fault}")),
        }
        fault
    }

    fn read(&self, store: &dyn Store, key: Key) -> Result<Arc<Entry>, MissReason> {
        let bytes = store.get(ObjectId::entry(key)).map_err(|error| {
            let warning = self.warn(&error);
            match error {
                Error::Unfit { reason, .. } => reason,
                _ => MissReason::Unavailable(warning),
            }
        })?;
        self.open_entry(key, bytes.ok_or(MissReason::Absent)?)
    }

    fn open_entry(&self, key: Key, stored: Vec<u8>) -> Result<Arc<Entry>, MissReason> {
        let entry = Entry::open(key, stored)?;
        self.check_trust(key, entry.bytes()).map(|()| Arc::new(entry))
    }

    /// Refuses a sound object that is not trusted, and remembers one that nobody vouches for.
    fn check_trust(&self, key: Key, stored: &[u8]) -> Result<(), MissReason> {
        if self.trust.standing(stored)? == Standing::Unvouched {
            locked(self.unvouched.get_or_init(Mutex::default)).insert(key);
        }
        Ok(())
    }

    /// The remote's entry for `key`. Every reason but its absence is worth a warning.
    fn fetch(&self, key: Key) -> Result<Arc<Entry>, MissReason> {
        let remote = self.remote.as_ref().ok_or(MissReason::Absent)?;
        let stored =
            remote.fetch(&self.trust, ObjectId::entry(key)).inspect_err(|why| match why {
                MissReason::Absent => {}
                MissReason::Unavailable(_) => drop(self.warn(why)),
                _ => drop(self.warn(format_args!("at the remote, {why}"))),
            })?;
        self.open_entry(key, stored)
    }

    /// The first sound entry for `key`, or else the most telling reason why there is none. The
    /// entry and its `recipe` count as used.
    pub(super) fn find(&self, key: Key, recipe: Key) -> Result<(Arc<Entry>, Tier), MissReason> {
        self.find_or(key, recipe, || self.fetch(key))
    }

    /// As [`Tiers::find`], with `fetch` to ask the remote.
    fn find_or(
        &self,
        key: Key,
        recipe: Key,
        fetch: impl FnOnce() -> Result<Arc<Entry>, MissReason>,
    ) -> Result<(Arc<Entry>, Tier), MissReason> {
        if self.config.mode == Mode::Refresh {
            return Err(MissReason::Refresh);
        }
        let mut reason = MissReason::Absent;
        let (entry, tier) = match self.find_here(key, recipe, &mut reason) {
            Some(found) => found,
            None => match fetch() {
                Ok(entry) => (entry, Tier::Remote),
                // The remote's newer entry is no reason to keep this machine's out of the local store.
                Err(MissReason::NewerFormat(_)) => return Err(reason),
                Err(why) if reason == MissReason::Absent => return Err(why),
                Err(_) => return Err(reason),
            },
        };
        if tier == Tier::Remote && !matches!(reason, MissReason::NewerFormat(_)) {
            let _ = self.put_local(ObjectId::entry(key), entry.bytes());
        }
        self.keep_in_memory(&entry);
        Ok((entry, tier))
    }

    /// Asks memory, then each store on this machine. `reason` becomes the first that is not absence.
    fn find_here(
        &self,
        key: Key,
        recipe: Key,
        reason: &mut MissReason,
    ) -> Option<(Arc<Entry>, Tier)> {
        // A sled store opens once for both the read and the touch. A busy one costs one wait.
        let held = self.local().map(|store| store.hold()).transpose();
        if let Err(error) = &held {
            *reason = MissReason::Unavailable(self.warn(error));
        }
        let touch = || {
            if let (Some(store), Ok(_)) = (self.local(), &held) {
                // A cache that can't be written is as good as any other for hits.
                let _ = store.touch(&[ObjectId::entry(key), ObjectId::recipe(recipe)]);
            }
        };

        if let Some(entry) = self.memory.get(key) {
            touch();
            return Some((entry, Tier::Memory));
        }
        for (index, (store, tier)) in self.on_disk().enumerate() {
            if tier == Tier::Local && held.is_err() {
                continue;
            }
            let _held = (tier == Tier::ReadOnly).then(|| store.hold());
            self.read_profile(index, store);
            match self.read(store, key) {
                Ok(entry) => {
                    if tier == Tier::Local {
                        touch();
                    }
                    return Some((entry, tier));
                }
                Err(why) if *reason == MissReason::Absent => *reason = why,
                Err(_) => {}
            }
        }
        None
    }

    /// Whether any store on this machine has something under `id`.
    pub fn has(&self, id: ObjectId) -> bool {
        self.on_disk().any(|(store, _)| matches!(store.get(id), Ok(Some(_))))
    }

    /// The first of `ids`, up to `most`, that no store on this machine has anything under.
    pub(super) fn lacking(
        &self,
        ids: impl Iterator<Item = ObjectId>,
        most: usize,
    ) -> Vec<ObjectId> {
        let mut ids = ids.peekable();
        let stores = self.on_disk().map(|(store, _)| store);
        let _held = ids.peek().map(|_| Vec::from_iter(stores.map(|store| store.hold())));
        ids.filter(|id| !self.has(*id)).take(most).collect()
    }

    /// The sound entry for `key` on this machine, with the cache directory's first.
    pub fn local_entry(&self, key: Key) -> Option<Arc<Entry>> {
        let on_disk = self.on_disk().find_map(|(store, _)| self.read(store, key).ok());
        on_disk.or_else(|| self.memory.get(key))
    }

    /// The sound entry for `key` in the cache directory, if there is one.
    pub fn stored(&self, key: Key) -> Option<Arc<Entry>> {
        self.read(self.local()?, key).ok()
    }

    /// The entry that another thread or process has stored since [`Tiers::find`], if any.
    pub(super) fn find_again(&self, key: Key) -> Option<Arc<Entry>> {
        if self.config.mode != Mode::ReadWrite {
            return None;
        }
        self.stored(key).inspect(|entry| self.keep_in_memory(entry))
    }

    /// Waits, for `timeout` at most, for the right to compile `key`. Fails if nothing can be stored.
    pub(super) fn lock(&self, key: Key, timeout: Duration) -> Result<Option<KeyLock>, String> {
        if !self.config.mode.writes() {
            return Err(format!("the mode is {}", self.config.mode));
        }
        let Some(root) = self.root() else {
            self.warn("there is no home directory, so nothing is kept on disk; set CLSTASH_DIR");
            return Ok(None);
        };
        let lock = KeyLock::acquire(root, key, timeout).map_err(|it| self.warn(it))?;
        if lock.is_none() {
            log::debug(format_args!("compiling {key} without its lock"));
        }
        Ok(lock)
    }

    fn put_local(&self, id: ObjectId, bytes: &[u8]) -> Result<(), String> {
        let local = self.local.as_ref().filter(|_| self.config.mode.writes());
        let (root, store) = local.ok_or("there is no cache directory to write")?;
        store.put(id, bytes).map_err(|it| self.warn(it))?;
        store::index::add_stored(root, self.config.max_size, id, bytes);
        Ok(())
    }

    fn is_unvouched(&self, key: Key) -> bool {
        self.unvouched.get().is_some_and(|keys| locked(keys).contains(&key))
    }

    /// Stores an object that was made here, from the recipe whose key is `recipe`.
    fn put(&self, id: ObjectId, recipe: Key, bytes: &[u8]) -> Result<(), String> {
        let derived = self.is_unvouched(id.key) || self.is_unvouched(recipe);
        let marked = derived.then(|| signing::marked(id, bytes)).transpose();
        let marked = marked.map_err(|why| why.to_string())?;
        let bytes = marked.as_deref().unwrap_or(bytes);
        let stored = self.put_local(id, bytes);
        if let Some(Err(why)) = self.remote.as_ref().map(|it| it.write(&self.trust, id, bytes)) {
            self.warn(why);
        }
        stored
    }

    /// Stores or replaces an entry. Says why, if it is not on disk afterwards.
    pub fn store(&self, entry: &Arc<Entry>) -> Result<(), String> {
        self.keep_in_memory(entry);
        self.put(ObjectId::entry(entry.key()), entry.meta().description.recipe, entry.bytes())
    }

    fn keep_in_memory(&self, entry: &Arc<Entry>) {
        self.memory.put(entry.key(), entry.clone(), entry.bytes().len());
    }

    /// Reports an event, and adds it to the journal where that can be written.
    pub fn note(&self, event: &Event) {
        log::info(format_args!("{}: {}", event.name, event.outcome));
        if let Some(root) = self.root().filter(|root| root.is_writable()) {
            let _ = journal::append(root, self.config.max_size, event);
        }
    }

    /// Adds to the journal that the program `name` did not build, if the compiler rejected it.
    pub fn note_failure(&self, name: &str, error: &Error) {
        let (Error::Build { code, logs }, Some(root)) = (error, self.root()) else { return };
        for log in logs {
            let failure = Failure::now(name, *code, log);
            let _ = journal::append_failure(root, self.config.max_size, &failure);
        }
    }

    /// Gives `each` what each sound entry on this machine is for. Reads them all.
    pub fn each_description(&self, mut each: impl FnMut(&Description)) {
        for (store, _) in self.on_disk() {
            let (objects, _held) = store.held_entries();
            for entry in objects.iter().flat_map(|object| self.read(store, object.id.key)) {
                each(&entry.meta().description);
            }
        }
    }
}
