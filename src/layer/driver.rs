//! The [`Driver`] for one call of the application's.

use std::cell::OnceCell;

use crate::base::error::{Error, Result};
use crate::base::outcome::BypassReason;
use crate::config::Config;
use crate::drivers::driver::Driver;
use crate::drivers::real::ClDriver;
use crate::object::entry::{Artifact, Verified};
use crate::opencl::handle::{RawDevice, RawProgram};
use crate::recipe::Recipe;
use crate::recipe::identity::Identity;

/// Compiles by making the application's own call, so that a miss leaves nothing to disguise.
pub struct InPlace<'a> {
    /// Does everything else.
    pub inner: ClDriver<'a>,
    /// How many devices the application asked for.
    pub count: usize,
    /// For a program that has been built before, a place to keep the recipe. rusticl's goes on
    /// listing the earlier build's kernels, so an entry is taken from a new program instead.
    pub rebuild: Option<OnceCell<Recipe>>,
    /// Makes its call.
    pub call: &'a dyn Fn() -> Result<RawProgram>,
}

impl Driver for InPlace<'_> {
    type Device = RawDevice;
    type Program = RawProgram;

    fn identify(&self, device: RawDevice, config: &Config) -> Result<Identity, BypassReason> {
        self.inner.identify(device, config)
    }

    fn compile(&self, recipe: &Recipe, devices: &[RawDevice]) -> Result<RawProgram> {
        if devices.len() < self.count {
            return self.inner.compile(recipe, devices);
        }
        if let Some(kept) = &self.rebuild {
            kept.get_or_init(|| recipe.clone());
        }
        (self.call)()
    }

    fn extract(&self, program: &RawProgram, device: RawDevice) -> Result<Artifact> {
        let Some(recipe) = self.rebuild.as_ref().and_then(OnceCell::get) else {
            return self.inner.extract(program, device);
        };
        let new = self.inner.compile(recipe, &[device])?;
        match recipe.changed_header() {
            Some(header) => Err(Error::invalid(header, "it changed during the build")),
            None => self.inner.extract(&new, device),
        }
    }

    fn load(
        &self,
        recipe: &Recipe,
        binaries: &[(RawDevice, Verified)],
        config: &Config,
    ) -> Result<RawProgram> {
        self.inner.load(recipe, binaries, config)
    }
}
