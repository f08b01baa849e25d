//! The one way that a binary becomes a program.

use std::ffi::{CStr, CString};

use crate::base::error::Result;
use crate::config::Config;
use crate::object::entry::Verified;
use crate::opencl::handle::{RawDevice, c_string};
use crate::recipe::{Code, Recipe, Step};

/// How a caller that has no options says so. PoCL tells the two apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoOptions {
    /// By an empty string.
    Empty,
    /// By a null pointer.
    Null,
}

impl NoOptions {
    /// `options` as the driver is to get them.
    pub fn spell(self, options: &[u8]) -> Result<Option<CString>> {
        match self {
            Self::Null if options.is_empty() => Ok(None),
            _ => c_string("options", options).map(Some),
        }
    }
}

/// Creates programs from binaries. opencl3's `Program` can't wrap a handle, so it has its own.
pub trait Creator {
    /// What it creates.
    type Program;

    /// `clCreateProgramWithBinary`.
    fn create(&self, binaries: &[(RawDevice, Verified)]) -> Result<Self::Program>;

    /// `clBuildProgram`.
    fn build(
        program: &mut Self::Program,
        devices: &[RawDevice],
        options: Option<&CStr>,
    ) -> Result<()>;
}

/// Builds `recipe` from a binary for each device.
pub fn load<C: Creator>(
    creator: &C,
    recipe: &Recipe,
    no_options: NoOptions,
    binaries: &[(RawDevice, Verified)],
    config: &Config,
) -> Result<C::Program> {
    let devices: Vec<_> = binaries.iter().map(|(device, _)| *device).collect();
    // The devices of a context share a platform.
    let vendor = super::of_device(devices[0])?;

    let mut prepared = Vec::new();
    for (device, binary) in binaries {
        prepared.push((*device, vendor.before_load(binary.clone(), config)?));
    }
    let mut program = creator.create(&prepared)?;
    for (_, binary) in &prepared {
        vendor.after_load(binary, config)?;
    }

    if let Some(options) = build_options(recipe) {
        C::build(&mut program, &devices, no_options.spell(options)?.as_deref())?;
    }
    Ok(program)
}

/// The options to build a loaded program with. Objects and libraries go to the linker unbuilt.
fn build_options(recipe: &Recipe) -> Option<&[u8]> {
    let is_library = || recipe.options.words().iter().any(|option| option == b"-create-library");
    match (&recipe.code, &recipe.step) {
        (_, Step::Compile(_)) => None,
        (Code::Link(_), _) if is_library() => None,
        (Code::Link(_), _) => Some(b""),
        _ => Some(recipe.options.as_bytes()),
    }
}
