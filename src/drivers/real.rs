//! The [`Driver`] for a real OpenCL context.

use std::ffi::CStr;

use opencl_sys::CL_PROGRAM_BUILD_LOG;

use super::load::{self, Creator, NoOptions};
use super::vendor::Target;
use crate::base::error::Result;
use crate::base::outcome::BypassReason;
use crate::config::Config;
use crate::drivers::driver::{Driver, Extraction};
use crate::object::entry::{Artifact, State, Verified};
use crate::opencl::answers;
use crate::opencl::entry_points::until_nul;
use crate::opencl::handle::{RawContext, RawDevice, RawProgram, c_string};
use crate::recipe::identity::Identity;
use crate::recipe::{Code, Recipe, Step};

/// Builds in one context.
#[derive(Clone, Copy)]
pub struct ClDriver<'a> {
    /// The context.
    pub context: RawContext,
    /// For a link, the programs that its recipe's objects have already been built into, if any.
    pub objects: &'a [&'a RawProgram],
    /// How the caller says that it has no options.
    pub no_options: NoOptions,
}

impl ClDriver<'_> {
    /// A driver for `context`, with no objects at hand.
    pub fn new(context: RawContext) -> Self {
        Self { context, objects: &[], no_options: NoOptions::Empty }
    }

    /// Builds or compiles `program`, which was created from `recipe`'s source or IL.
    pub fn run_step(
        &self,
        program: &RawProgram,
        recipe: &Recipe,
        devices: &[RawDevice],
    ) -> Result<()> {
        let options = self.no_options.spell(recipe.options.as_bytes())?;
        let Step::Compile(embedded) = &recipe.step else {
            return program.build(devices, options.as_deref());
        };
        let headers = embedded.iter().map(|header| {
            Ok((
                c_string("header name", &header.name)?,
                self.context.program_from_source(&header.text)?,
            ))
        });
        program.compile(devices, options.as_deref(), &headers.collect::<Result<Vec<_>>>()?)
    }

    fn link(
        &self,
        recipe: &Recipe,
        objects: &[Recipe],
        devices: &[RawDevice],
    ) -> Result<RawProgram> {
        let options = c_string("options", recipe.options.as_bytes())?;
        if !self.objects.is_empty() {
            let linked = self.context.link(devices, Some(&options), self.objects);
            // Objects that were loaded may be what the linker objects to.
            if linked.is_ok() || objects.iter().any(|object| object.headers().is_none()) {
                return linked;
            }
        }
        let compile = |object| Self::new(self.context).compile(object, devices);
        let programs = objects.iter().map(compile).collect::<Result<Vec<_>>>()?;
        self.context.link(devices, Some(&options), &programs.iter().collect::<Vec<_>>())
    }
}

impl Driver for ClDriver<'_> {
    type Device = RawDevice;
    type Program = RawProgram;

    fn identify(&self, device: RawDevice, config: &Config) -> Result<Identity, BypassReason> {
        super::identity_for_build(device, config)
    }

    fn compile(&self, recipe: &Recipe, devices: &[RawDevice]) -> Result<RawProgram> {
        let recipe = recipe.for_driver()?;
        let program = match &recipe.code {
            Code::Source(text) => self.context.program_from_source(text)?,
            Code::Il { module, constants } => {
                let program = self.context.program_from_il(module)?;
                constants.iter().try_for_each(|(id, value)| program.specialise(*id, value))?;
                program
            }
            Code::Link(objects) => return self.link(recipe, objects, devices),
        };
        self.run_step(&program, recipe, devices).map(|()| program)
    }

    fn extract(
        &self,
        program: &RawProgram,
        device: RawDevice,
        extraction: &Extraction,
    ) -> Result<Option<(State, Artifact)>> {
        let Extraction { recipe, identity, config, is_in_worker } = *extraction;
        let vendor = super::of(identity);
        if !is_in_worker && vendor.may_crash_on_kernels(program, recipe) {
            return Ok(None);
        }
        // Some drivers compile when a kernel is created, so the binary is taken after that.
        let answers = answers::collect(program, device)?;
        let log = until_nul(&program.build_info(device, CL_PROGRAM_BUILD_LOG)?).to_vec();
        let target = Target { driver: *self, device, recipe, identity, config };
        vendor.extract(&target, program, Artifact { log, answers, ..Artifact::default() }).map(Some)
    }

    fn load(
        &self,
        recipe: &Recipe,
        binaries: &[(RawDevice, Verified)],
        config: &Config,
    ) -> Result<RawProgram> {
        load::load(&self.context, recipe, self.no_options, binaries, config)
    }
}

impl Creator for RawContext {
    type Program = RawProgram;

    fn create(&self, binaries: &[(RawDevice, Verified)]) -> Result<RawProgram> {
        self.program_from_binaries(binaries)
    }

    fn build(
        program: &mut RawProgram,
        devices: &[RawDevice],
        options: Option<&CStr>,
    ) -> Result<()> {
        program.build(devices, options)
    }
}
