//! What the cache needs from an OpenCL driver.

use crate::base::error::Result;
use crate::base::error::{Error, ErrorCode};
use crate::base::outcome::BypassReason;
use crate::config::Config;
use crate::object::entry::{Artifact, State, Verified};
use crate::recipe::Recipe;
use crate::recipe::identity::Identity;

/// Builds programs within one context.
pub trait Driver {
    /// A device of the context.
    type Device: Copy;
    /// A built program, released when dropped.
    type Program;

    /// What makes this device's compiler output what it is, or why that can't be known.
    fn identify(&self, device: Self::Device, config: &Config) -> Result<Identity, BypassReason>;

    /// Builds `recipe` from its code.
    fn compile(&self, recipe: &Recipe, devices: &[Self::Device]) -> Result<Self::Program>;

    /// Takes the binary, log and metadata from a program that has just been compiled, only for
    /// `device` and devices identical to it. Gives none if that is safe only in a worker.
    fn extract(
        &self,
        program: &Self::Program,
        device: Self::Device,
        extraction: &Extraction,
    ) -> Result<Option<(State, Artifact)>>;

    /// Builds `recipe` from a verified binary for each device.
    fn load(
        &self,
        recipe: &Recipe,
        binaries: &[(Self::Device, Verified)],
        config: &Config,
    ) -> Result<Self::Program>;
}

/// What a program was compiled from, and for whom its binary is extracted.
pub struct Extraction<'a> {
    /// Its recipe.
    pub recipe: &'a Recipe,
    /// Its device's identity.
    pub identity: &'a Identity,
    /// The settings in force.
    pub config: &'a Config,
    /// Whether this process is a worker, whose crash harms no application.
    pub is_in_worker: bool,
}

/// Whether `error` says nothing about the program or its binary: a lack of memory, say, or a full disk.
pub fn is_transient(error: &Error) -> bool {
    // From `CL_DEVICE_NOT_FOUND` to `CL_OUT_OF_HOST_MEMORY`, and NVIDIA's code for CUDA's faults.
    let is_about_resources = |code: ErrorCode| matches!(code.value, -6..=-1 | -9999);
    matches!(error, Error::Io { .. }) || error.code().is_some_and(is_about_resources)
}
