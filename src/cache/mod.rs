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
mod handed_out;
mod launches;
mod miss;
mod open;
mod request;
mod served;
mod startup;
mod tiers;

use std::sync::Arc;
use std::time::Instant;

pub use handed_out::{HANDED_OUT, Provenance};
pub use launches::SET_ASIDE;
pub use served::{Build, Served, Storing};

use self::miss::Miss;
use self::request::{NotLoaded, Request};
use self::tiers::Tiers;
use crate::base::error::Result;
use crate::base::outcome::{BypassReason, MissReason, Outcome, Tier};
use crate::drivers::driver::Driver;
use crate::object::entry::Entry;
use crate::recipe::Recipe;
use crate::store::journal::Event;

/// A cache of compiled OpenCL programs. Clones are cheap, and share one in-memory tier.
#[derive(Clone)]
pub struct Cache(Arc<Tiers>);

/// What came of offering the driver what a search has found.
enum Attempt<P> {
    /// It is a hit.
    Loaded(P, Served),
    /// The entry is to be made, for this reason. With it, the entry that the driver refused.
    Missed(MissReason, Option<Arc<Entry>>),
    /// The entry is to stay as it is, and this build does without it.
    Skipped(Outcome),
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
        let request =
            self.request(driver, (recipe, recipe_key), (vec![device], identity), Storing::Now);
        match self.find(&request).map(|(entry, tier)| request.hit(&entry, tier)) {
            Ok(Ok((_, served))) => served,
            Ok(Err(why)) => request.served(why.into()),
            Err(reason) => request.served(Outcome::Miss(reason)),
        }
    }

    /// Serves one key, and notes how that went.
    fn serve<D: Driver>(&self, request: &Request<D>) -> Result<(D::Program, Served)> {
        let start = Instant::now();
        let (program, served) = self.load_or_compile(request)?;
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
        if request.storing.is_counted() {
            self.0.note(&event);
        }
        if request.storing == Storing::InApplication {
            self.note_in_profile(request.recipe_key, &served, start.elapsed());
        }
        Ok((program, served))
    }

    fn load_or_compile<D: Driver>(&self, request: &Request<D>) -> Result<(D::Program, Served)> {
        let mut attempt = match self.find(request) {
            Ok((entry, tier)) => self.load(request, entry, tier),
            Err(reason) => Attempt::Missed(reason, None),
        };

        // Whoever has the key's lock is compiling it, and may have stored it by the time it is free.
        let mut lock = Ok(None);
        if let Attempt::Missed(_, refused) = &attempt {
            lock = self.0.lock(request.key(), self.config().lock_timeout);
            if let Some(entry) = self.stored_meanwhile(request, refused.as_deref()) {
                // Others that wait need not wait for this load too.
                lock = lock.map(|_released| None);
                attempt = self.load(request, entry, Tier::Local);
            }
        }

        match attempt {
            Attempt::Loaded(program, served) => Ok((program, served)),
            Attempt::Skipped(outcome) => Ok((request.compile()?, request.served(outcome))),
            Attempt::Missed(reason, _) => self.compile_and_keep(request, Miss { reason, lock }),
        }
    }

    fn find<D: Driver>(&self, request: &Request<D>) -> Result<(Arc<Entry>, Tier), MissReason> {
        let Request { recipe_key, identity, storing, .. } = *request;
        let key = request.key();
        match storing {
            Storing::InApplication => self.0.find_and_fetch_ahead(key, recipe_key, identity),
            _ => self.0.find(key, recipe_key),
        }
    }

    fn load<D: Driver>(
        &self,
        request: &Request<D>,
        entry: Arc<Entry>,
        tier: Tier,
    ) -> Attempt<D::Program> {
        let entry = self.with_stray_launch_code(entry);
        match request.hit(&entry, tier) {
            Ok((program, served)) => Attempt::Loaded(program, served),
            Err(NotLoaded::Refused(why)) => Attempt::Missed(MissReason::Refused(why), Some(entry)),
            // What made the driver refuse its own binary may have passed since.
            Err(NotLoaded::Unloadable(why)) if request.storing == Storing::Warming => {
                Attempt::Missed(MissReason::Refused(why), Some(entry))
            }
            Err(other) => Attempt::Skipped(other.into()),
        }
    }

    /// The entry that somebody else has stored since the search, unless it is the `refused` one.
    fn stored_meanwhile<D: Driver>(
        &self,
        request: &Request<D>,
        refused: Option<&Entry>,
    ) -> Option<Arc<Entry>> {
        let stored = self.0.find_again(request.key())?;
        let is_refused = refused.is_some_and(|refused| refused.bytes() == stored.bytes());
        (!is_refused).then_some(stored)
    }
}
