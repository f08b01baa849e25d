//! The [`Driver`] for a real OpenCL context.
#![allow(unsafe_code)]

use opencl_sys::{CL_INVALID_BINARY, CL_PROGRAM_BUILD_LOG};

use super::{identify, pocl};
use crate::base::error::Result;
use crate::drivers::driver::Driver;
use crate::object::entry::Artifact;
use crate::opencl::answers;
use crate::opencl::entry_points::{failure, until_nul};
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
}

impl ClDriver<'_> {
    /// A driver for `context`, with no objects at hand.
    pub fn new(context: RawContext) -> Self {
        Self { context, objects: &[] }
    }

    /// Builds or compiles `program`, which was created from `recipe`'s source or IL.
    pub fn run_step(
        &self,
        program: &RawProgram,
        recipe: &Recipe,
        devices: &[RawDevice],
    ) -> Result<()> {
        let options = c_string("options", recipe.options.as_bytes())?;
        let Step::Compile(embedded) = &recipe.step else {
            return program.build(devices, Some(&options));
        };
        let headers = embedded.iter().map(|header| {
            Ok((
                c_string("header name", &header.name)?,
                self.context.program_from_source(&header.text)?,
            ))
        });
        program.compile(devices, &options, &headers.collect::<Result<Vec<_>>>()?)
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

    fn identify(&self, device: RawDevice) -> Result<Identity> {
        identify::of_handle(device)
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

    fn extract(&self, program: &RawProgram, device: RawDevice) -> Result<Artifact> {
        // Drivers disagree on which slot is whose, but only this kind of device has filled any.
        let binary = program.binaries()?.into_iter().find(|binary| !binary.is_empty());
        Ok(Artifact {
            binary: binary.ok_or_else(|| failure("clGetProgramInfo", CL_INVALID_BINARY))?,
            fallback: Vec::new(),
            log: until_nul(&program.build_info(device, CL_PROGRAM_BUILD_LOG)?).to_vec(),
            answers: answers::collect(program, device)?,
        })
    }

    fn load(&self, recipe: &Recipe, binaries: &[(RawDevice, &[u8])]) -> Result<RawProgram> {
        binaries.iter().for_each(|(_, binary)| pocl::unpack::ahead_of_load(binary));
        // SAFETY: the trait's contract is that the binaries have been verified.
        let program = unsafe { self.context.program_from_binaries(binaries) }?;
        let devices: Vec<_> = binaries.iter().map(|(device, _)| *device).collect();
        match (&recipe.code, &recipe.step) {
            // Objects and libraries go to the linker as they are.
            (_, Step::Compile(_)) => {}
            (Code::Link(_), _)
                if recipe.options.keyed().iter().any(|it| it == b"-create-library") => {}
            (Code::Link(_), _) => program.build(&devices, Some(c""))?,
            _ => program.build(&devices, Some(&c_string("options", recipe.options.as_bytes())?))?,
        }
        Ok(program)
    }
}
