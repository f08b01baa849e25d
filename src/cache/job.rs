//! One key's dealings with the driver.

use std::sync::Arc;
use std::time::Duration;

use super::Served;
use crate::base::error::Result;
use crate::base::key::Key;
use crate::base::outcome::{BypassReason, MissReason, Outcome, Tier};
use crate::config::Config;
use crate::drivers::driver::Driver;
use crate::object::entry::{Artifact, Entry, Meta, State};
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
        let mut refusal = String::new();
        let attempt = |binary| self.load_binary(binary).map_err(|it| refusal = it.to_string()).ok();
        let program = binaries(&entry, self.config).find_map(attempt);
        let program = program.ok_or(Outcome::Miss(MissReason::Refused(refusal)))?;
        Ok((program, Served { entry: Some(entry), ..self.served(Outcome::Hit(tier)) }))
    }

    fn load_binary(&self, binary: &[u8]) -> Result<D::Program> {
        let binaries: Vec<_> = self.devices.iter().map(|device| (*device, binary)).collect();
        self.driver.load(self.recipe, &binaries)
    }

    /// Makes the entry for a program just compiled. Where the driver `refused` the last one, and
    /// refuses this too, the entry says so, and later builds don't try again.
    pub fn take_entry(
        &self,
        program: &D::Program,
        build_time: Duration,
        refused: bool,
    ) -> Result<Arc<Entry>, String> {
        let mut artifact =
            self.driver.extract(program, self.devices[0]).map_err(|it| it.to_string())?;
        let mut state = State::Plain;
        if refused && let Err(error) = self.load_binary(&artifact.binary) {
            (state, artifact) = (State::Unloadable(error.to_string()), Artifact::default());
        }
        let meta = Meta {
            description: self.description(),
            build_time,
            state,
            launches: Default::default(),
        };
        Entry::new(&meta, &artifact).map(Arc::new).map_err(|it| it.to_string())
    }
}

/// An entry's binaries, in the order to try them.
pub(super) fn binaries<'a>(
    entry: &'a Entry,
    config: &Config,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let wanted = config.machine_code || entry.fallback().is_none();
    wanted.then(|| entry.binary()).into_iter().chain(entry.fallback())
}

pub(super) fn not_reloadable(why: &str) -> Outcome {
    Outcome::Bypass(BypassReason::NotReloadable(why.to_owned()))
}
