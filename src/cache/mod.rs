//! Look up, load, else compile and store. This is the only place that decides.

mod tiers;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use tiers::Tiers;

use crate::config::{Config, Mode};
use crate::driver::Driver;
use crate::entry::{Artifact, Entry, Meta, State};
use crate::error::{Error, Result};
use crate::explain::Description;
use crate::identity::Identity;
use crate::journal::Event;
use crate::key::Key;
use crate::outcome::{BypassReason, MissReason, Outcome, Tier};
use crate::recipe::Recipe;
use crate::store::Hold;

/// A cache of compiled OpenCL programs. Clones are cheap, and share one in-memory tier.
#[derive(Clone)]
pub struct Cache(Arc<Tiers>);

/// What a build does with a program that it compiles.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storing {
    /// Takes its binary and stores it.
    Now,
    /// Only records its recipe, for another process to finish; unless someone is waiting for it.
    Later,
    /// Leaves the cache out.
    Never,
}

/// A built program, and how it came about.
#[doc(hidden)]
pub struct Build<P> {
    /// The program.
    pub program: P,
    /// Whether it was loaded from binaries, and so lacks what only the entries can answer.
    pub loaded: bool,
    /// What it was built from.
    pub recipe: Recipe,
    /// One for each device, in the order given.
    pub devices: Vec<Served>,
}

/// How one device was served.
#[doc(hidden)]
#[derive(Clone)]
pub struct Served {
    /// The device, as far as it could be identified.
    pub identity: Identity,
    /// The recipe's key, unless it has none.
    pub recipe: Option<Key>,
    /// Hit, miss or bypass.
    pub outcome: Outcome,
    /// The entry that was loaded or made.
    pub entry: Option<Arc<Entry>>,
    /// Why a miss was not stored, other than by choice.
    pub fault: Option<String>,
}

impl Served {
    pub(crate) fn new(identity: &Identity, recipe: Option<Key>, outcome: Outcome) -> Self {
        Self { identity: identity.clone(), recipe, outcome, entry: None, fault: None }
    }

    /// The entry's key, unless the recipe has none.
    pub fn key(&self) -> Option<Key> {
        self.recipe.map(|recipe| self.identity.key(recipe))
    }
}

/// One recipe on identical devices: what one key stands for.
struct Job<'a, D: Driver> {
    driver: &'a D,
    recipe: &'a Recipe,
    recipe_key: Key,
    identity: &'a Identity,
    devices: Vec<D::Device>,
}

impl<D: Driver> Job<'_, D> {
    fn key(&self) -> Key {
        self.identity.key(self.recipe_key)
    }

    fn served(&self, outcome: Outcome) -> Served {
        Served::new(self.identity, Some(self.recipe_key), outcome)
    }

    fn load(&self, binary: &[u8]) -> Result<D::Program> {
        let binaries: Vec<_> = self.devices.iter().map(|device| (*device, binary)).collect();
        self.driver.load(self.recipe, &binaries)
    }
}

impl Cache {
    /// Opens the cache that the configuration file and the `CLSTASH_*` variables describe.
    ///
    /// # Errors
    /// Only a wrong setting is an error. A cache that can't be read or written makes builds miss.
    pub fn from_env() -> Result<Self> {
        Self::new(Config::from_env()?)
    }

    /// Opens the cache in `dir`, with default settings whatever the environment says. The directory
    /// is made when there is something to store.
    ///
    /// # Errors
    /// As for [`Cache::new`].
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::new(Config { dir: Some(dir.as_ref().to_owned()), ..Config::default() })
    }

    /// Opens the cache that `config` describes.
    ///
    /// # Errors
    /// The remote's URL or a key file is wrong.
    pub fn new(config: Config) -> Result<Self> {
        Tiers::open(config).map(|tiers| Self(Arc::new(tiers)))
    }

    /// The settings in force.
    pub fn config(&self) -> &Config {
        self.0.config()
    }

    /// The first fault that the cache has worked around, such as a full disk, if any.
    pub fn fault(&self) -> Option<&str> {
        self.0.fault()
    }

    /// Keeps a `sled` store open until the result is dropped, for an application that owns its
    /// cache. Otherwise it is opened for each build, so that processes can take turns.
    ///
    /// # Errors
    /// The database is damaged, or another process holds it.
    pub fn hold(&self) -> Result<Hold> {
        self.0.local().map_or(Ok(Hold::NOTHING), |store| store.hold())
    }

    #[doc(hidden)]
    pub fn tiers(&self) -> &Tiers {
        &self.0
    }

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
            Ok(key) => self.build_keyed(driver, &recipe, key, devices, &identities, storing)?,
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
        let identity = &identities[0];
        match recipe_key {
            Ok(recipe_key) => {
                let job = Job { driver, recipe, recipe_key, identity, devices: vec![device] };
                let found = self.0.find(job.key(), recipe_key).map_err(Outcome::Miss);
                match found.and_then(|(entry, tier)| self.load(&job, entry, tier)) {
                    Ok((_, served)) => served,
                    Err(outcome) => job.served(outcome),
                }
            }
            Err(reason) => Served::new(identity, None, Outcome::Bypass(reason)),
        }
    }

    /// Identifies the devices and keys the recipe.
    fn resolve<D: Driver>(
        &self,
        driver: &D,
        recipe: &mut Recipe,
        devices: &[D::Device],
        off: bool,
    ) -> (Vec<Identity>, Result<Key, BypassReason>) {
        recipe.ensure_name();
        let mut bypass = (off || self.config().mode == Mode::Off).then_some(BypassReason::Off);
        let mut identify = |device| {
            driver.identify(device).unwrap_or_else(|error| {
                bypass.get_or_insert(BypassReason::UnknownDevice(error.to_string()));
                Identity::default()
            })
        };
        let identities: Vec<_> = devices.iter().map(|device| identify(*device)).collect();
        // The devices of a context share a platform, and so its variables.
        let key = bypass.map_or_else(|| recipe.resolve(&identities[0].driver_options), Err);
        (identities, key)
    }

    /// Serves each distinct device, then joins the results if there are several.
    fn build_keyed<D: Driver>(
        &self,
        driver: &D,
        recipe: &Recipe,
        recipe_key: Key,
        devices: &[D::Device],
        identities: &[Identity],
        storing: Storing,
    ) -> Result<(D::Program, bool, Vec<Served>)> {
        let job = |identity| {
            let alike = devices.iter().zip(identities).filter(|(_, other)| *other == identity);
            Job { driver, recipe, recipe_key, identity, devices: alike.map(|it| *it.0).collect() }
        };
        if identities.iter().all(|identity| *identity == identities[0]) {
            let (program, served) = self.serve(&job(&identities[0]), storing, false)?;
            return Ok((program, served.outcome.is_hit(), vec![served; devices.len()]));
        }

        let (mut served, mut failure) = (Vec::<Served>::new(), None);
        for (index, identity) in identities.iter().enumerate() {
            if identities[..index].contains(identity) {
                served.extend(served.iter().find(|it| it.identity == *identity).cloned());
                continue;
            }
            match (self.serve(&job(identity), Storing::Now, true), &mut failure) {
                (Ok((_, one)), _) => served.push(one),
                (Err(Error::Build { logs: more, .. }), Some(Error::Build { logs, .. })) => {
                    logs.extend(more)
                }
                (Err(error), _) => drop(failure.get_or_insert(error)),
            }
        }
        if let Some(error) = failure {
            return Err(error);
        }
        let binaries: Option<Vec<_>> = (devices.iter().zip(&served))
            .map(|(device, one)| Some((*device, self.binaries(one.entry.as_ref()?).next()?)))
            .collect();
        let refusal = match binaries.map(|binaries| driver.load(recipe, &binaries)) {
            Some(Ok(program)) => return Ok((program, true, served)),
            Some(Err(error)) => error.to_string(),
            None => "another device has no binary".to_owned(),
        };
        for one in served.iter_mut().filter(|one| one.outcome.is_hit()) {
            one.outcome = Outcome::Bypass(BypassReason::NotReloadable(refusal.clone()));
        }
        Ok((driver.compile(recipe, devices)?, false, served))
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
        let mut event = Event::now(&job.recipe.name, Some(job.key()), served.outcome.clone());
        match (&served.outcome, &served.entry) {
            (Outcome::Hit(_), Some(entry)) => {
                event.saved = entry.meta().build_time.saturating_sub(start.elapsed());
                if !job.recipe.launches.is_subset(&entry.meta().launches) {
                    self.0.record(job.recipe, job.recipe_key);
                }
            }
            _ => {
                event.description = Some(Description::new(job.recipe, job.recipe_key, job.identity))
            }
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
        let (mut found, mut refused) = (self.0.find(job.key(), job.recipe_key), None);
        let (reason, lock) = loop {
            let reason = match found {
                Err(reason) => reason,
                Ok((entry, tier)) => match self.load(job, entry.clone(), tier) {
                    Ok(hit) => return Ok(hit),
                    Err(Outcome::Miss(reason)) if refused.is_none() => {
                        refused = Some(entry);
                        reason
                    }
                    Err(Outcome::Miss(reason)) => break (reason, Ok(None)),
                    Err(bypass) => {
                        return Ok((
                            job.driver.compile(job.recipe, &job.devices)?,
                            job.served(bypass),
                        ));
                    }
                },
            };
            // Whoever held the lock may have stored the entry.
            let lock = self.0.lock(job.key());
            match self.0.find_again(job.key()) {
                Some(new) if refused.as_ref().is_none_or(|old| old.bytes() != new.bytes()) => {
                    found = Ok((new, Tier::Local));
                }
                _ => break (reason, lock),
            }
        };

        let start = Instant::now();
        let program = job.driver.compile(job.recipe, &job.devices)?;
        let build_time = start.elapsed();
        if let Some(header) = job.recipe.changed_header() {
            return Ok((
                program,
                job.served(Outcome::Bypass(BypassReason::ChangedDuringBuild(header))),
            ));
        }

        // Taking a binary can cost more than the build, so it is taken only for a use.
        let mut served = job.served(Outcome::Miss(reason.clone()));
        let writable = lock.is_ok() && !matches!(reason, MissReason::NewerFormat(_));
        let recorded = writable && self.0.record(job.recipe, job.recipe_key);
        let alone = matches!(&lock, Ok(Some(lock)) if !lock.has_waiters());
        let deferred =
            storing == Storing::Later && recorded && alone && reason == MissReason::Absent;
        served.fault = lock.as_ref().err().cloned();
        if joining || (writable && !deferred) {
            match self.take_entry(job, &program, build_time, refused.is_some()) {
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

    /// An entry's binaries, in the order to try them.
    fn binaries<'a>(&self, entry: &'a Entry) -> impl Iterator<Item = &'a [u8]> {
        let wanted = self.config().machine_code || entry.fallback().is_none();
        wanted.then(|| entry.binary()).into_iter().chain(entry.fallback())
    }

    /// Hands a verified entry to the driver.
    fn load<D: Driver>(
        &self,
        job: &Job<D>,
        entry: Arc<Entry>,
        tier: Tier,
    ) -> Result<(D::Program, Served), Outcome> {
        if let State::Unloadable(why) = &entry.meta().state {
            return Err(not_reloadable(why));
        }
        let mut refusal = String::new();
        let attempt = |binary| job.load(binary).map_err(|error| refusal = error.to_string()).ok();
        let program = self.binaries(&entry).find_map(attempt);
        let program = program.ok_or(Outcome::Miss(MissReason::Refused(refusal)))?;
        Ok((program, Served { entry: Some(entry), ..job.served(Outcome::Hit(tier)) }))
    }

    /// Makes the entry for a program just compiled. Where the driver `refused` the last one, and
    /// refuses this too, the entry says so, and later builds don't try again.
    fn take_entry<D: Driver>(
        &self,
        job: &Job<D>,
        program: &D::Program,
        build_time: Duration,
        refused: bool,
    ) -> Result<Arc<Entry>, String> {
        let mut artifact =
            job.driver.extract(program, job.devices[0]).map_err(|it| it.to_string())?;
        let mut state = State::Plain;
        if refused && let Err(error) = job.load(&artifact.binary) {
            (state, artifact) = (State::Unloadable(error.to_string()), Artifact::default());
        }
        let description = Description::new(job.recipe, job.recipe_key, job.identity);
        let meta = Meta { description, build_time, state, launches: Default::default() };
        Entry::new(&meta, &artifact).map(Arc::new).map_err(|it| it.to_string())
    }
}

fn not_reloadable(why: &str) -> Outcome {
    Outcome::Bypass(BypassReason::NotReloadable(why.to_owned()))
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cache").field(self.config()).finish()
    }
}
