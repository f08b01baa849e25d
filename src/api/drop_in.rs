//! The replacement for opencl3's `Program::create_and_build_from_source`.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::OnceLock;

use opencl_sys::CL_SUCCESS;
use opencl3::context::Context;
use opencl3::program::Program;

use super::through::Caching;
use crate::base::error::{Error, Result};
use crate::base::outcome::BypassReason;
use crate::base::text::without_bom;
use crate::cache::Cache;
use crate::config::Config;
use crate::drivers::driver::{Driver, Extraction};
use crate::drivers::load::{self, Creator, NoOptions};
use crate::drivers::real::ClDriver;
use crate::object::entry::{Artifact, State, Verified};
use crate::opencl::entry_points::{self, Api};
use crate::opencl::handle::{RawDevice, RawProgram, c_string};
use crate::opencl::{in_context, raw_context};
use crate::recipe::identity::Identity;
use crate::recipe::{Code, Options, Recipe, Step};

/// Replaces opencl3's `Program::create_and_build_from_source`, with the same signature, using one
/// [`Cache::from_env`] for the whole process.
///
/// opencl3 can't load binaries for several devices safely, so in such a context this builds from
/// source, and [`Cache::program`] is the way to a cached build. A loaded `Program` has lost its
/// source and, on some drivers, its build log; the builder keeps the log.
///
/// A wrong setting gives one warning on stderr, and source builds.
///
/// # Errors
/// The text of an [`Error`], with the compiler's log if the build failed.
pub fn create_and_build_from_source(
    context: &Context,
    source: &str,
    options: &str,
) -> Result<Program, String> {
    static CACHE: OnceLock<Cache> = OnceLock::new();
    let cache = CACHE.get_or_init(Cache::from_env_or_off);
    cache.create_and_build_from_source(context, source, options).map_err(|it| it.to_string())
}

impl Cache {
    /// As [`create_and_build_from_source`], with this cache and a typed error.
    ///
    /// # Errors
    /// As for [`ProgramBuilder::build`](crate::ProgramBuilder::build).
    pub fn create_and_build_from_source(
        &self,
        context: &Context,
        source: &str,
        options: &str,
    ) -> Result<Program> {
        c_string("options", options.as_bytes())?;
        let devices = in_context(context, context.devices())?;
        let code = Code::Source(without_bom(source.as_bytes()).to_vec());
        let recipe = Recipe::new(code, Step::Build, Options::new(options));
        let driver = Opencl3Driver { context, raw: ClDriver::new(raw_context(context)?) };
        let caching = if devices.len() == 1 { Caching::On } else { Caching::Off };
        Ok(super::through::build(self, &driver, recipe, &devices, caching)?.program)
    }
}

/// opencl3's `Program` can't wrap a handle, so opencl3 has to create it.
struct Opencl3Driver<'a> {
    context: &'a Context,
    raw: ClDriver<'a>,
}

impl Creator for Opencl3Driver<'_> {
    type Program = Program;

    fn create(&self, binaries: &[(RawDevice, Verified)]) -> Result<Program> {
        let [(device, binary)] = binaries else {
            return Err(Error::invalid("binaries", "opencl3 can load only one"));
        };
        // SAFETY: the binary is verified, and with one of them opencl3's cast is harmless.
        let created =
            unsafe { Program::create_from_binary(self.context, &[device.id()], &[binary.bytes()]) };
        created.map_err(|error| entry_points::failure("clCreateProgramWithBinary", error.0))
    }

    /// Only opencl3's own build fills in `Program::kernel_names`.
    fn build(program: &mut Program, devices: &[RawDevice], options: Option<&CStr>) -> Result<()> {
        let ids = Vec::from_iter(devices.iter().map(|device| device.id()));
        let built = program.build(&ids, &options.unwrap_or_default().to_string_lossy());
        let status = built.err().map_or(CL_SUCCESS, |error| error.0);
        raw(program)?.built("clBuildProgram", status, devices)
    }
}

fn raw(program: &Program) -> Result<RawProgram> {
    // SAFETY: `program` keeps its handle alive, and opencl3 uses the system's loader.
    unsafe { RawProgram::retain(Api::system()?, program.get()) }
}

impl Driver for Opencl3Driver<'_> {
    type Device = RawDevice;
    type Program = Program;

    fn identify(&self, device: RawDevice, config: &Config) -> Result<Identity, BypassReason> {
        self.raw.identify(device, config)
    }

    fn compile(&self, recipe: &Recipe, devices: &[RawDevice]) -> Result<Program> {
        let Code::Source(source) = &recipe.code else {
            return Err(Error::invalid("program", "it has no source"));
        };
        // opencl3 reads past the end of an empty string.
        let source = String::from_utf8_lossy(if source.is_empty() { b"\n" } else { source });
        let mut program = Program::create_from_source(self.context, &source)
            .map_err(|error| entry_points::failure("clCreateProgramWithSource", error.0))?;
        let options = c_string("options", recipe.options.as_bytes())?;
        Self::build(&mut program, devices, Some(&options))?;
        Ok(program)
    }

    fn extract(
        &self,
        program: &Program,
        device: RawDevice,
        extraction: &Extraction,
    ) -> Result<Option<(State, Artifact)>> {
        self.raw.extract(&raw(program)?, device, extraction)
    }

    fn load(
        &self,
        recipe: &Recipe,
        binaries: &[(RawDevice, Verified)],
        config: &Config,
    ) -> Result<Program> {
        load::load(self, recipe, NoOptions::Empty, binaries, config)
    }
}
