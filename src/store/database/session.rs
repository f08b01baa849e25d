//! One process's turn at a database, and the memory that its parts may take meanwhile.
//!
//! sled's cache counts a large value as the few bytes that point to its file, so it lets go of none
//! until the database is closed. A session therefore keeps its own account, and closes the part that
//! holds the most. A closed part opens again at its next use.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::part::{self, DatabasePart, PartSettings};
use crate::base::error::{IoContext, Result, if_present};
use crate::base::sync::locked;
use crate::store::lock::FileLock;
use crate::store::{Durability, Root};
use crate::sys::{self, Retained};

/// What the parts of a session may hold in memory.
const MEMORY: u64 = 48 << 20;

/// The directory that holds the numbered parts of the database `name`.
pub(super) fn further_parts(name: &str) -> String {
    format!("{name}.data")
}

/// An open database, which other processes wait for: a main part, and any number of further ones.
pub struct DatabaseSession {
    settings: PartSettings,
    name: &'static str,
    main: Arc<DatabasePart>,
    further: Mutex<BTreeMap<u64, Arc<DatabasePart>>>,
    /// Last, so that it is let go once the parts are closed.
    lock: Mutex<Option<FileLock>>,
}

impl DatabaseSession {
    /// Without the `lock`, nothing is written.
    pub(super) fn start(
        root: &Arc<Root>,
        name: &'static str,
        durability: Durability,
        lock: Result<FileLock>,
    ) -> Result<Self> {
        let prepared = match &lock {
            Ok(_) => {
                part::recover(&root.path(name))?;
                root.create_dir(name).map(drop).map_err(|error| error.to_string())
            }
            Err(error) => Err(error.to_string()),
        };
        let canary = io::pipe().and_then(|(reader, _)| Retained::new(reader));
        let settings = PartSettings {
            root: root.clone(),
            durability,
            why_read_only: prepared.err(),
            canary: Arc::new(canary.at("open", root.path(name))?),
        };
        let main = Arc::new(DatabasePart::new(settings.clone(), root.path(name))?);
        main.with(|_| Ok(()))?;
        Ok(Self { settings, name, main, further: Mutex::default(), lock: Mutex::new(lock.ok()) })
    }

    /// Whether it belongs to a parent process, or the application has closed its files.
    pub(super) fn is_lost(&self) -> bool {
        self.settings.is_lost()
    }

    /// The part in the directory that has the database's name.
    pub fn main(&self) -> &Arc<DatabasePart> {
        &self.main
    }

    /// Runs `action` on the main part. What it writes is lost if that is a stand-in.
    pub fn with<T>(&self, action: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Result<T> {
        self.main.with(action)
    }

    /// Fails unless `size` more bytes can be written to the main part for good.
    pub fn check_writable(&self, size: u64) -> Result<()> {
        self.main.check_writable(size)
    }

    /// The numbers of the further parts.
    pub fn numbers(&self) -> Result<BTreeSet<u64>> {
        let dir = self.settings.root.path(further_parts(self.name));
        let mut numbers = BTreeSet::new();
        for file in if_present(dir.read_dir()).at("list", &dir)?.into_iter().flatten() {
            // The stem, so that what a kill left of a part counts.
            let path = file.at("list", &dir)?.path();
            numbers.extend(path.file_stem().and_then(|stem| stem.to_str()?.parse::<u64>().ok()));
        }
        Ok(numbers)
    }

    /// Where part `number` is, or would be.
    pub fn path_of(&self, number: u64) -> PathBuf {
        self.settings.root.path(further_parts(self.name)).join(number.to_string())
    }

    /// Part `number`, if there is one.
    pub fn part(&self, number: u64) -> Result<Option<Arc<DatabasePart>>> {
        let mut further = locked(&self.further);
        if let Some(part) = further.get(&number) {
            return Ok(Some(part.clone()));
        }
        let path = self.path_of(number);
        if !part::exists(&path) {
            return Ok(None);
        }
        if self.settings.why_read_only.is_none() {
            part::recover(&path)?;
        }
        let part = Arc::new(DatabasePart::new(self.settings.clone(), path)?);
        further.insert(number, part.clone());
        Ok(Some(part))
    }

    /// Where part `number` may be put.
    pub fn path_for(&self, number: u64) -> Result<PathBuf> {
        self.settings.root.create_dir(further_parts(self.name))?;
        Ok(self.path_of(number))
    }

    /// Makes part `number`.
    pub fn new_part(&self, number: u64) -> Result<Arc<DatabasePart>> {
        let parts = further_parts(self.name);
        self.settings.root.create_dir(&parts)?;
        let path = self.settings.root.create_dir(format!("{parts}/{number}"))?;
        let part = Arc::new(DatabasePart::new(self.settings.clone(), path)?);
        Ok(locked(&self.further).entry(number).or_insert(part).clone())
    }

    /// Deletes part `number`. Those who were about to read it get an error.
    pub fn delete(&self, number: u64) -> Result<()> {
        if let Some(part) = self.part(number).ok().flatten() {
            part.set_aside()?;
        }
        part::remove(&self.path_of(number))?;
        locked(&self.further).remove(&number);
        Ok(())
    }

    /// Notes that `part` has read or written a value of `size` bytes, which sled now keeps.
    pub fn account(&self, part: &DatabasePart, size: u64) {
        part.weight.fetch_add(size, Relaxed);
        while let Some(heaviest) = self.part_to_close() {
            heaviest.close();
        }
    }

    fn part_to_close(&self) -> Option<Arc<DatabasePart>> {
        let further = locked(&self.further);
        // Of equals the last is chosen, and every call needs the main part.
        let parts = || [&self.main].into_iter().chain(further.values());
        if parts().map(|part| part.weight.load(Relaxed)).sum::<u64>() <= MEMORY {
            return None;
        }
        let heaviest = parts().max_by_key(|part| part.weight.load(Relaxed))?;
        // Under the lock, so that two threads don't close two parts for the same excess.
        heaviest.weight.store(0, Relaxed);
        Some(heaviest.clone())
    }

    /// Starts again with the lock that `take_lock` gives, if the directory has been deleted.
    pub(super) fn renew(&self, take_lock: impl FnOnce() -> Result<FileLock>) -> Result<()> {
        let mut lock = locked(&self.lock);
        let Some(held) = lock.as_ref() else { return Ok(()) };
        let has_lock = sys::is_at(held.file(), held.path());
        if has_lock && !self.main.is_broken() {
            return Ok(());
        }
        if !has_lock {
            *lock = Some(take_lock()?);
        }
        let further = std::mem::take(&mut *locked(&self.further));
        further.values().chain([&self.main]).for_each(|part| part.reset());
        self.settings.root.create_dir(self.name).map(drop)
    }
}

impl Drop for DatabaseSession {
    fn drop(&mut self) {
        if self.is_lost() {
            std::mem::forget(locked(&self.lock).take());
        }
    }
}
