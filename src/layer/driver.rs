//! The [`Driver`] for one call of the application's.

use crate::base::error::Result;
use crate::base::outcome::BypassReason;
use crate::config::Config;
use crate::drivers::driver::{Driver, Extraction};
use crate::drivers::real::ClDriver;
use crate::object::entry::{Artifact, State, Verified};
use crate::opencl::handle::{RawDevice, RawProgram};
use crate::recipe::Recipe;
use crate::recipe::identity::Identity;

/// Compiles by making the application's own call, so that a miss leaves nothing to disguise.
pub struct InPlace<'a> {
    /// Does everything else.
    pub inner: ClDriver<'a>,
    /// How many devices the application asked for.
    pub count: usize,
    /// Whether the program has been built before. rusticl's goes on listing the earlier build's
    /// kernels, so an entry is taken from a new program instead.
    pub is_rebuild: bool,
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
        (self.call)()
    }

    fn extract(
        &self,
        program: &RawProgram,
        device: RawDevice,
        extraction: &Extraction,
    ) -> Result<Option<(State, Artifact)>> {
        if !self.is_rebuild {
            return self.inner.extract(program, device, extraction);
        }
        let new = self.inner.compile(extraction.recipe, &[device])?;
        self.inner.extract(&new, device, extraction)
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
