//! Look up, load, else compile and store. This is the only place that decides.
//!
//! ```text
//! recipe + identity -> key -> memory -> local store -> read-only stores -> remote
//!     found:                       verify -> load -> hit
//!     absent, damaged or refused:  lock the key -> look again -> compile -> keep -> miss
//!     no key:                      compile -> bypass
//! ```

mod ahead;
mod devices;
mod miss;
mod open;
mod request;
mod served;
mod startup;
mod tiers;
mod verbs;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use served::{Build, Served, Storing, Urgency, Workers};

use self::miss::{Binary, Miss};
use self::request::{NotLoaded, Request};
use self::tiers::Tiers;
use crate::base::error::Result;
use crate::base::outcome::{BypassReason, MissReason, Outcome, Tier};
use crate::drivers::driver::Driver;
use crate::object::entry::Entry;
use crate::recipe::Recipe;
use crate::store::journal::Event;
use crate::store::lock::KeyLock;

/// A cache of compiled OpenCL programs. Clones are cheap, and share one in-memory tier.
#[derive(Clone)]
pub struct Cache(Arc<Tiers>);

/// What came of waiting for a key.
enum Turn {
    /// Somebody else has stored its entry meanwhile.
    Stored(Arc<Entry>),
    /// It is this build's to compile: with its lock, if that came in time; or nothing can be stored.
    Compile(Result<Option<KeyLock>, String>),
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
        let off = matches!(storing, Storing::Never);
        let (identities, recipe_key) = self.resolve(driver, &mut recipe, devices, off);
        let (program, loaded, served) = match recipe_key {
            Ok(key) => self.serve_all(driver, &recipe, key, devices, &identities, storing)?,
            Err(reason) => {
                let program = driver.compile(&recipe, devices)?;
                let outcome = Outcome::Bypass(reason);
                if storing.is_counted() && outcome != Outcome::Bypass(BypassReason::Off) {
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
        let identity = &identities[0];
        let recipe_key = match recipe_key {
            Ok(key) => key,
            Err(reason) => return Served::new(identity, None, Outcome::Bypass(reason)),
        };
        let key = identity.key(recipe_key);
        let request = Request {
            config: self.config(),
            driver,
            recipe,
            recipe_key,
            identity,
            key,
            devices: vec![device],
        };
        match self.0.find(key, recipe_key) {
            Err(reason) => request.served(Outcome::Miss(reason)),
            Ok((entry, tier)) => match request.load(&entry) {
                Ok(_) => Served { entry: Some(entry), ..request.served(Outcome::Hit(tier)) },
                Err(why) => request.served(why.into()),
            },
        }
    }

    /// Serves one key, and notes how that went.
    fn serve<D: Driver>(
        &self,
        request: &Request<D>,
        storing: Storing,
        binary: Binary,
    ) -> Result<(D::Program, Served)> {
        let start = Instant::now();
        let (program, served) = self.load_or_compile(request, storing, binary)?;
        let mut event = Event::now(&request.recipe.name, served.key(), served.outcome.clone());
        match (&served.outcome, &served.entry) {
            (Outcome::Hit(_), Some(entry)) => {
                event.saved = entry.meta().build_time.saturating_sub(start.elapsed());
                if !request.recipe.launches.is_subset(&entry.meta().launches) {
                    self.0.record(request.recipe, request.recipe_key);
                }
            }
            _ => event.description = Some(request.description()),
        }
        if storing.is_counted() {
            self.0.note(&event);
        }
        if let Storing::Later(_) = storing {
            self.note_in_profile(request.recipe_key, &served, start.elapsed());
        }
        Ok((program, served))
    }

    fn load_or_compile<D: Driver>(
        &self,
        request: &Request<D>,
        storing: Storing,
        binary: Binary,
    ) -> Result<(D::Program, Served)> {
        let Request { key, recipe_key, identity, .. } = *request;
        let mut found = match storing {
            Storing::Later(_) => self.0.find_and_fetch_ahead(key, recipe_key, identity),
            _ => self.0.find(key, recipe_key),
        };
        let mut refused: Option<Arc<Entry>> = None;
        let miss = loop {
            let reason = match found {
                Err(reason) => reason,
                Ok((entry, tier)) => {
                    let why = match request.load(&entry) {
                        Ok(program) => {
                            let hit = request.served(Outcome::Hit(tier));
                            return Ok((program, Served { entry: Some(entry), ..hit }));
                        }
                        Err(NotLoaded::Refused(why)) => why,
                        // What made the driver refuse its own binary may have passed since.
                        Err(NotLoaded::Unloadable(why)) if storing.is_in_worker() => why,
                        Err(other) => {
                            return Ok((request.compile()?, request.served(other.into())));
                        }
                    };
                    if refused.replace(entry).is_some() {
                        // Somebody's replacement is refused too, so waiting for another is no use.
                        break Miss { reason: MissReason::Refused(why), lock: Ok(None) };
                    }
                    MissReason::Refused(why)
                }
            };
            match self.wait_for_turn(request, storing, refused.as_deref()) {
                Turn::Stored(entry) => found = Ok((entry, Tier::Local)),
                Turn::Compile(lock) => break Miss { reason, lock },
            }
        };
        if let (Storing::Later(workers), MissReason::Absent, Ok(_)) =
            (storing, &miss.reason, &miss.lock)
        {
            self.compile_ahead(request, workers);
        }
        self.compile_and_keep(request, miss, storing, binary)
    }

    /// Waits, for `lock_timeout` at most, for whoever else is making the entry.
    fn wait_for_turn<D: Driver>(
        &self,
        request: &Request<D>,
        storing: Storing,
        refused: Option<&Entry>,
    ) -> Turn {
        let deadline = self.deadline_for(request);
        loop {
            let lock = self.0.lock(request.key, deadline.saturating_duration_since(Instant::now()));
            let stored = self.0.find_again(request.key);
            if let Some(new) =
                stored.filter(|new| refused.is_none_or(|old| old.bytes() != new.bytes()))
            {
                return Turn::Stored(new);
            }
            let may_wait = lock.is_ok() && refused.is_none() && Instant::now() < deadline;
            match storing {
                Storing::Later(workers)
                    if may_wait && workers.are_making(request.key, request.identity) =>
                {
                    // The worker needs the lock.
                    drop(lock);
                    self.wait_for_worker(request, workers, deadline);
                }
                _ => return Turn::Compile(lock),
            }
        }
    }

    /// Waits until the entry is stored, or no worker is making it, or the deadline has come.
    fn wait_for_worker<D: Driver>(
        &self,
        request: &Request<D>,
        workers: &dyn Workers,
        deadline: Instant,
    ) {
        while Instant::now() < deadline
            && self.0.find_again(request.key).is_none()
            && workers.are_making(request.key, request.identity)
        {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn deadline(&self) -> Instant {
        // A caller may set any timeout, and the clock would overflow.
        Instant::now() + self.config().lock_timeout.min(Duration::from_secs(1 << 30))
    }
}
