//! One key's dealings with the driver.

use std::sync::Arc;
use std::time::Duration;

use super::Served;
use crate::base::error::Result;
use crate::base::key::Key;
use crate::base::outcome::{BypassReason, MissReason, Outcome, Tier};
use crate::config::Config;
use crate::drivers::driver::Driver;
use crate::object::entry::{Artifact, Entry, Meta, State, Verified};
use crate::recipe::Recipe;
use crate::recipe::explain::Description;
use crate::recipe::identity::Identity;

/// One recipe on identical devices: what one key stands for.
pub(super) struct Job<'a, D: Driver> {
    pub config: &'a Config,
    pub driver: &'a D,
    pub recipe: &'a Recipe,
    pub recipe_key: Key,
    pub identity: &'a Identity,
    pub key: Key,
    pub devices: Vec<D::Device>,
}

impl<D: Driver> Job<'_, D> {
    pub fn description(&self) -> Description {
        Description::new(self.recipe, self.recipe_key, self.identity)
    }

    pub fn served(&self, outcome: Outcome) -> Served {
        Served::new(self.identity, Some(self.recipe_key), outcome)
    }

    pub fn compile(&self) -> Result<D::Program> {
        self.driver.compile(self.recipe, &self.devices)
    }

    /// Hands a verified entry to the driver. Gives the hit, or else the miss or the bypass.
    pub fn load(&self, entry: Arc<Entry>, tier: Tier) -> Result<(D::Program, Served), Outcome> {
        if let State::Unloadable(why) = &entry.meta().state {
            return Err(not_reloadable(why));
        }
        match self.load_binaries(&entry) {
            Ok(program) => {
                Ok((program, Served { entry: Some(entry), ..self.served(Outcome::Hit(tier)) }))
            }
            Err(error) => Err(Outcome::Miss(MissReason::Refused(error.to_string()))),
        }
    }

    /// Tries each of the entry's binaries, and gives the last error if none loads.
    fn load_binaries(&self, entry: &Entry) -> Result<D::Program> {
        let load = |binary: &Verified| {
            let each: Vec<_> = self.devices.iter().map(|it| (*it, binary.clone())).collect();
            self.driver.load(self.recipe, &each, self.config)
        };
        let binaries = entry.binaries(self.config);
        let (last, preferred) = binaries.split_last().expect("an entry has a binary");
        preferred.iter().find_map(|binary| load(binary).ok()).map_or_else(|| load(last), Ok)
    }

    /// Makes the entry for a program just compiled. Where the driver `refused` the last one, and
    /// refuses this too, the entry says so, and later builds don't try again.
    pub fn take_entry(
        &self,
        program: &D::Program,
        build_time: Duration,
        refused: bool,
    ) -> Result<Arc<Entry>, String> {
        let artifact =
            self.driver.extract(program, self.devices[0]).map_err(|it| it.to_string())?;
        let seal = |state, artifact: &Artifact| {
            let launches = Default::default();
            let meta = Meta { description: self.description(), build_time, state, launches };
            Entry::new(&meta, artifact).map(Arc::new).map_err(|it| it.to_string())
        };
        let entry = seal(State::Plain, &artifact)?;
        if refused && let Err(error) = self.load_binaries(&entry) {
            return seal(State::Unloadable(error.to_string()), &Artifact::default());
        }
        Ok(entry)
    }
}

pub(super) fn not_reloadable(why: &str) -> Outcome {
    Outcome::Bypass(BypassReason::NotReloadable(why.to_owned()))
}
