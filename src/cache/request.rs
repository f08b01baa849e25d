//! One key's dealings with the driver.

use std::sync::Arc;
use std::time::Duration;

use super::{Served, Storing};
use crate::base::error::{Error, Result};
use crate::base::key::Key;
use crate::base::outcome::{BypassReason, MissReason, Outcome, Tier};
use crate::config::Config;
use crate::drivers;
use crate::drivers::driver::{Driver, Extraction, is_transient};
use crate::object::entry::{Artifact, Entry, Meta, State, Verified};
use crate::recipe::Recipe;
use crate::recipe::explain::Description;
use crate::recipe::identity::Identity;

/// One recipe on identical devices: what one key stands for.
pub(super) struct Request<'a, D: Driver> {
    pub config: &'a Config,
    pub driver: &'a D,
    pub recipe: &'a Recipe,
    pub recipe_key: Key,
    pub identity: &'a Identity,
    pub devices: Vec<D::Device>,
    pub storing: Storing,
    /// Whether the binary itself is needed, to join it with other devices'.
    pub needs_binary: bool,
}

/// Why a verified entry gave no program.
pub(super) enum NotLoaded {
    /// The driver would not take it.
    Refused(String),
    /// It says that the driver can't load what it makes of this program.
    Unloadable(String),
    /// Something else was wrong, such as no memory, and the entry may be as good as ever.
    TransientFault(String),
}

impl From<NotLoaded> for Outcome {
    fn from(why: NotLoaded) -> Self {
        match why {
            NotLoaded::Refused(why) => Self::Miss(MissReason::Refused(why)),
            NotLoaded::Unloadable(why) => not_reloadable(&why),
            NotLoaded::TransientFault(why) => Self::Miss(MissReason::Unavailable(why)),
        }
    }
}

impl<D: Driver> Request<'_, D> {
    pub fn key(&self) -> Key {
        self.identity.key(self.recipe_key)
    }

    pub fn description(&self) -> Description {
        Description::new(self.recipe, self.recipe_key, self.identity)
    }

    pub fn served(&self, outcome: Outcome) -> Served {
        Served::new(self.identity, Some(self.recipe_key), outcome)
    }

    pub fn compile(&self) -> Result<D::Program> {
        self.driver.compile(self.recipe, &self.devices)
    }

    /// Loads `entry`, which was found in `tier`, with all that spares the driver work.
    pub fn hit(&self, entry: &Arc<Entry>, tier: Tier) -> Result<(D::Program, Served), NotLoaded> {
        let mut served = self.served(Outcome::Hit(tier));
        if self.config.machine_code && !entry.shaders().is_empty() {
            served.unrestored = drivers::of(self.identity).restore_shaders(entry.shaders()).err();
        }
        served.entry = Some(entry.clone());
        Ok((self.load(entry)?, served))
    }

    /// Hands each of the entry's binaries to the driver, until one loads.
    fn load(&self, entry: &Entry) -> Result<D::Program, NotLoaded> {
        if let State::Unloadable(why) = &entry.meta().state {
            return Err(NotLoaded::Unloadable(why.clone()));
        }
        let mut failure = NotLoaded::Refused(String::new());
        for binary in entry.binaries(self.config) {
            failure = match self.load_binary(&binary) {
                Ok(program) => return Ok(program),
                Err(error) if is_transient(&error) => NotLoaded::TransientFault(error.to_string()),
                Err(error) => NotLoaded::Refused(error.to_string()),
            };
        }
        Err(failure)
    }

    fn load_binary(&self, binary: &Verified) -> Result<D::Program> {
        let each: Vec<_> = self.devices.iter().map(|device| (*device, binary.clone())).collect();
        self.driver.load(self.recipe, &each, self.config)
    }

    /// Makes the entry for a program just compiled, unless only a worker can.
    pub fn extract(
        &self,
        program: &D::Program,
        build_time: Duration,
    ) -> Result<Option<Arc<Entry>>> {
        let Self { recipe, identity, config, storing, .. } = *self;
        let extraction =
            Extraction { recipe, identity, config, is_in_worker: storing.is_in_worker() };
        let extracted = self.driver.extract(program, self.devices[0], &extraction)?;
        let Some((state, artifact)) = extracted else { return Ok(None) };
        let meta = Meta {
            description: self.description(),
            build_time,
            state,
            launches: Default::default(),
        };
        let entry =
            Entry::new(&meta, &artifact).map_err(|why| Error::invalid("its binary", why))?;
        Ok(Some(Arc::new(entry)))
    }

    /// `entry`, unless the driver refuses it. Then one that says so, and spares later builds the try.
    pub fn tried(&self, entry: Arc<Entry>) -> Arc<Entry> {
        let Err(NotLoaded::Refused(why)) = self.load(&entry) else { return entry };
        let meta = Meta { state: State::Unloadable(why), ..entry.meta().clone() };
        Entry::new(&meta, &Artifact::default()).map_or(entry, Arc::new)
    }
}

pub(super) fn not_reloadable(why: &str) -> Outcome {
    Outcome::Bypass(BypassReason::NotReloadable(why.to_owned()))
}
