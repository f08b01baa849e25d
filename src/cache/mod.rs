//! Look up, load, else compile and store. This is the only place that decides.
//!
//! ```text
//! recipe + identity -> key -> memory -> local store -> read-only stores -> remote
//!     found:                       verify -> load -> hit
//!     absent, damaged or refused:  lock the key -> look again -> compile -> store -> miss
//!     no key:                      compile -> bypass
//! ```

mod devices;
mod job;
mod open;
mod served;
mod tiers;
mod verbs;

use std::sync::Arc;
use std::time::Instant;

pub use served::{Build, Served, Storing};

use self::job::{Job, not_reloadable};
use self::tiers::Tiers;
use crate::base::error::Result;
use crate::base::outcome::{BypassReason, MissReason, Outcome, Tier};
use crate::drivers::driver::Driver;
use crate::object::entry::{Entry, State};
use crate::recipe::Recipe;
use crate::store::journal::Event;
use crate::store::lock::KeyLock;

/// A cache of compiled OpenCL programs. Clones are cheap, and share one in-memory tier.
#[derive(Clone)]
pub struct Cache(Arc<Tiers>);

/// A key that has to be compiled.
struct Miss {
    reason: MissReason,
    /// The key's lock, if it came in time; or why nothing can be stored.
    lock: Result<Option<KeyLock>, String>,
    /// Whether the driver refused an entry for it.
    refused: bool,
}

impl Cache {
    /// Builds `recipe` for `devices`, of which there is at least one. The only errors are those of
    /// a source build.
    #[doc(hidden)]
    pub fn build<D: Driver>(
        &self,
        driver: &D,
        mut recipe: Recipe,
        devices: &[D::Device],
        storing: Storing,
    ) -> Result<Build<D::Program>> {
        let off = storing == Storing::Never;
        let (identities, recipe_key) = self.resolve(driver, &mut recipe, devices, off);
        let (program, loaded, served) = match recipe_key {
            Ok(key) => self.serve_all(driver, &recipe, key, devices, &identities, storing)?,
            Err(reason) => {
                let program = driver.compile(&recipe, devices)?;
                let outcome = Outcome::Bypass(reason);
                if outcome != Outcome::Bypass(BypassReason::Off) {
                    self.0.note(&Event::now(&recipe.name, None, outcome.clone()));
                }
                let served = identities.iter().map(|it| Served::new(it, None, outcome.clone()));
                (program, false, served.collect())
            }
        };
        if served.iter().any(|it| it.outcome.is_bypass()) {
            recipe.forget_headers();
        }
        Ok(Build { program, loaded, recipe, devices: served })
    }

    /// What [`Cache::build`] would do for one device, short of compiling.
    #[doc(hidden)]
    pub fn probe<D: Driver>(&self, driver: &D, recipe: &mut Recipe, device: D::Device) -> Served {
        let (identities, recipe_key) = self.resolve(driver, recipe, &[device], false);
        let (config, identity) = (self.config(), &identities[0]);
        let recipe_key = match recipe_key {
            Ok(key) => key,
            Err(reason) => return Served::new(identity, None, Outcome::Bypass(reason)),
        };
        let (key, devices) = (identity.key(recipe_key), vec![device]);
        let job = Job { config, driver, recipe, recipe_key, identity, key, devices };
        let found = self.0.find(job.key, recipe_key).map_err(Outcome::Miss);
        let loaded = found.and_then(|(entry, tier)| job.load(entry, tier));
        loaded.map_or_else(|outcome| job.served(outcome), |(_, served)| served)
    }

    /// Serves one key, and notes how that went. If `joining`, the binary is wanted even where it
    /// can't be stored.
    fn serve<D: Driver>(
        &self,
        job: &Job<D>,
        storing: Storing,
        joining: bool,
    ) -> Result<(D::Program, Served)> {
        let start = Instant::now();
        let (program, served) = self.load_or_compile(job, storing, joining)?;
        let mut event = Event::now(&job.recipe.name, Some(job.key), served.outcome.clone());
        match (&served.outcome, &served.entry) {
            (Outcome::Hit(_), Some(entry)) => {
                event.saved = entry.meta().build_time.saturating_sub(start.elapsed());
                if !job.recipe.launches.is_subset(&entry.meta().launches) {
                    self.0.record(job.recipe, job.recipe_key);
                }
            }
            _ => event.description = Some(job.description()),
        }
        self.0.note(&event);
        Ok((program, served))
    }

    fn load_or_compile<D: Driver>(
        &self,
        job: &Job<D>,
        storing: Storing,
        joining: bool,
    ) -> Result<(D::Program, Served)> {
        let mut found = self.0.find(job.key, job.recipe_key);
        let mut refused: Option<Arc<Entry>> = None;
        let (reason, lock) = loop {
            let reason = match found {
                Err(reason) => reason,
                Ok((entry, tier)) => match job.load(entry.clone(), tier) {
                    Ok(hit) => return Ok(hit),
                    Err(Outcome::Miss(reason)) if refused.is_none() => {
                        refused = Some(entry);
                        reason
                    }
                    // Others' replacements are refused too, so waiting for more is no use.
                    Err(Outcome::Miss(reason)) => break (reason, Ok(None)),
                    Err(bypass) => return Ok((job.compile()?, job.served(bypass))),
                },
            };
            // Whoever held the lock may have stored the entry.
            let lock = self.0.lock(job.key);
            match self.0.find_again(job.key) {
                Some(new) if refused.as_ref().is_none_or(|old| old.bytes() != new.bytes()) => {
                    found = Ok((new, Tier::Local));
                }
                _ => break (reason, lock),
            }
        };
        let miss = Miss { reason, lock, refused: refused.is_some() };
        self.compile_and_store(job, &miss, storing, joining)
    }

    fn compile_and_store<D: Driver>(
        &self,
        job: &Job<D>,
        Miss { reason, lock, refused }: &Miss,
        storing: Storing,
        joining: bool,
    ) -> Result<(D::Program, Served)> {
        let start = Instant::now();
        let program = job.compile()?;
        let build_time = start.elapsed();
        if let Some(header) = job.recipe.changed_header() {
            let stale = Outcome::Bypass(BypassReason::ChangedDuringBuild(header));
            return Ok((program, job.served(stale)));
        }

        let mut served = job.served(Outcome::Miss(reason.clone()));
        served.fault = lock.as_ref().err().cloned();
        let writable = lock.is_ok() && !matches!(reason, MissReason::NewerFormat(_));
        let recorded = writable && self.0.record(job.recipe, job.recipe_key);
        let alone = matches!(lock, Ok(Some(lock)) if !lock.has_waiters());
        let deferred =
            storing == Storing::Later && recorded && alone && *reason == MissReason::Absent;
        // Taking a binary can cost more than the build, so it is taken only for a use.
        if joining || (writable && !deferred) {
            match job.take_entry(&program, build_time, *refused) {
                Ok(entry) => {
                    if writable {
                        served.fault = self.0.store(&entry).err();
                    }
                    match &entry.meta().state {
                        State::Unloadable(why) => served.outcome = not_reloadable(why),
                        _ => served.entry = Some(entry),
                    }
                }
                Err(why) => served.outcome = not_reloadable(&why),
            }
        }
        Ok((program, served))
    }
}
