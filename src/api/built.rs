//! A built program.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::fmt;

use opencl_sys::{
    CL_INVALID_BINARY, CL_INVALID_KERNEL_NAME, CL_INVALID_PROGRAM_EXECUTABLE, CL_PROGRAM_DEVICES,
};
use opencl3::context::Context;
use opencl3::kernel::Kernel;
use opencl3::types::{cl_device_id, cl_program};

use super::Explainer;
use crate::base::error::{DeviceLog, Error, Result};
use crate::base::key::Key;
use crate::base::outcome::{BypassReason, Outcome};
use crate::cache::{Build, Cache, Served};
use crate::config::Config;
use crate::drivers::driver::Driver;
use crate::drivers::real::ClDriver;
use crate::object::entry::Verified;
use crate::opencl::entry_points::{self, failure};
use crate::opencl::handle::{HeldDevice, RawContext, RawDevice, RawProgram};
use crate::opencl::{in_context, raw_context};
use crate::recipe::explain::{Explanation, Texts};
use crate::recipe::{Code, Options, Recipe, Step};
use crate::sys::signals::QuietWrites;

/// An OpenCL program, built for one or more devices. It may outlive its context and devices,
/// and kernels made from it may outlive it.
pub struct BuiltProgram {
    cache: Option<Cache>,
    build: Build<RawProgram>,
    devices: Vec<RawDevice>,
    /// Keeps `devices` valid, and so is dropped after the program.
    _sub_devices: Vec<HeldDevice>,
}

impl BuiltProgram {
    pub(super) fn new(
        cache: Option<Cache>,
        build: Build<RawProgram>,
        devices: Vec<RawDevice>,
    ) -> Self {
        let _sub_devices = devices.iter().copied().filter_map(HeldDevice::new).collect();
        Self { cache, build, devices, _sub_devices }
    }

    /// Builds a program from a binary for each device, with no cache involved.
    ///
    /// # Safety
    /// Each binary must be whole, as [`BuiltProgram::binaries`] gave it. Drivers crash on damage.
    ///
    /// # Errors
    /// A device is not the context's, or the driver refuses its binary.
    pub unsafe fn from_binaries(
        context: &Context,
        binaries: &[(cl_device_id, &[u8])],
        options: &str,
    ) -> Result<Self> {
        let devices = in_context(context, &binaries.iter().map(|it| it.0).collect::<Vec<_>>())?;
        if devices.len() != binaries.len() || binaries.iter().any(|it| it.1.is_empty()) {
            return Err(Error::invalid("binaries", "each device needs exactly one, not empty"));
        }
        let mut pairs = Vec::new();
        for device in &devices {
            let own = binaries.iter().filter(|(id, _)| *id == device.id());
            // SAFETY: the caller vouches for the binaries.
            pairs.extend(own.map(|(_, binary)| (*device, unsafe { Verified::new(*binary) })));
        }
        let recipe = Recipe::new(Code::Source(Vec::new()), Step::Build, Options::new(options));
        let program =
            ClDriver::new(raw_context(context)?).load(&recipe, &pairs, &Config::default())?;

        let served =
            Served::new(&Default::default(), None, Outcome::Bypass(BypassReason::CallerBinaries));
        let build = Build { program, loaded: false, recipe, devices: vec![served; devices.len()] };
        Ok(Self::new(None, build, devices))
    }

    pub(super) fn raw(&self) -> &RawProgram {
        &self.build.program
    }

    /// Checks what not every driver does before it links this program in `context` for `devices`.
    pub(super) fn check_linkable(&self, context: RawContext, devices: &[RawDevice]) -> Result<()> {
        let refuse = |problem| Err(Error::invalid("link", problem));
        if self.raw().context()?.id() != context.id() {
            return refuse("an object is from another context");
        }
        if self.is_executable() {
            return refuse("only objects and libraries can be linked");
        }
        let own = self.devices();
        if !devices.iter().all(|device| own.contains(&device.id())) {
            return refuse("an object was not compiled for all of the devices");
        }
        Ok(())
    }

    fn is_executable(&self) -> bool {
        let recipe = self.recipe();
        let is_library = recipe.options.words().iter().any(|option| option == b"-create-library");
        matches!(recipe.step, Step::Build) && !is_library
    }

    /// The program, for its kernels. Some drivers would hand out an object's, which have no code.
    fn executable(&self, call: &'static str) -> Result<&RawProgram> {
        if self.is_executable() {
            Ok(self.raw())
        } else {
            Err(failure(call, CL_INVALID_PROGRAM_EXECUTABLE))
        }
    }

    pub(super) fn recipe(&self) -> &Recipe {
        &self.build.recipe
    }

    /// The handle, valid while this value lives.
    pub fn get(&self) -> cl_program {
        self.raw().id()
    }

    /// The devices that it was built for, in the context's order, which the other methods follow.
    pub fn devices(&self) -> Vec<cl_device_id> {
        self.devices.iter().map(|device| device.id()).collect()
    }

    fn least_served(&self) -> &Served {
        let devices = &self.build.devices;
        devices.iter().find(|it| !it.outcome.is_hit()).unwrap_or(&devices[0])
    }

    /// How the build went. It is a hit only if it was one on every device.
    pub fn outcome(&self) -> &Outcome {
        &self.least_served().outcome
    }

    /// How the build went on each device.
    pub fn outcomes(&self) -> Vec<&Outcome> {
        self.build.devices.iter().map(|served| &served.outcome).collect()
    }

    /// Each device's key, unless the program has none.
    pub fn keys(&self) -> Vec<Option<Key>> {
        self.build.devices.iter().map(Served::key).collect()
    }

    /// Why the build was not a hit, as `clstash explain` would say. An absent entry is compared with
    /// the nearest that is cached. Print the result with `{:#}` to see the lines that differ.
    pub fn explain(&self) -> Option<Explanation> {
        let _quiet = QuietWrites::start();
        let served = self.least_served();
        match served.absent(self.recipe()).zip(self.cache.as_ref()) {
            Some((absent, cache)) => {
                let explainer = Explainer::new(cache);
                let cached = explainer.related(&absent, |_| true);
                Some(explainer.compare(&absent, &cached, || Some(Texts::of(self.recipe()))))
            }
            None => served.outcome.reason().map(Explanation::plain),
        }
    }

    /// Each device's build log. On a hit it is the log of the build that was stored.
    pub fn logs(&self) -> Vec<DeviceLog> {
        let log = |(device, served): (&RawDevice, &Served)| match &served.entry {
            Some(entry) => {
                DeviceLog { device: device.name(), log: entry_points::text(entry.log()) }
            }
            None => self.raw().log(*device),
        };
        self.devices.iter().zip(&self.build.devices).map(log).collect()
    }

    /// Each device's binary.
    ///
    /// # Errors
    /// The driver gives none.
    pub fn binaries(&self) -> Result<Vec<Vec<u8>>> {
        let slots = self.raw().binaries()?;
        let owners = entry_points::sizes(&self.raw().info(CL_PROGRAM_DEVICES)?);
        let filled: Vec<_> = slots.iter().filter(|slot| !slot.is_empty()).collect();
        let binary = |(index, device): (usize, &RawDevice)| {
            // By the specification, slots pair with the program's devices. PoCL fills them in the
            // order of the build's own list, which shows when that is shorter.
            let own = owners.iter().position(|owner| *owner == device.id() as usize);
            let slot = match own.and_then(|at| slots.get(at)) {
                Some(slot) if !slot.is_empty() && slots.len() == owners.len() => Some(slot),
                _ => filled.get(index).or(filled.first()).copied(),
            };
            slot.cloned().ok_or_else(|| failure("clGetProgramInfo", CL_INVALID_BINARY))
        };
        self.devices.iter().enumerate().map(binary).collect()
    }

    /// The names of its kernels.
    ///
    /// # Errors
    /// It is an object or a library.
    pub fn kernel_names(&self) -> Result<Vec<String>> {
        self.executable("clGetProgramInfo")?.kernel_names()
    }

    /// A new instance of the kernel `name`.
    ///
    /// # Errors
    /// [`Error::NoKernel`], which lists the kernels there are.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        match self.executable("clCreateKernel")?.kernel(name) {
            Ok(kernel) => Ok(Kernel::new(kernel.into_id())),
            Err(error) if error.code().is_some_and(|code| code.value == CL_INVALID_KERNEL_NAME) => {
                Err(Error::NoKernel { name: name.to_owned(), available: self.kernel_names()? })
            }
            Err(error) => Err(error),
        }
    }

    /// A new instance of every kernel, by name.
    ///
    /// # Errors
    /// It is an object or a library.
    pub fn kernels(&self) -> Result<HashMap<String, Kernel>> {
        self.kernel_names()?
            .into_iter()
            .map(|name| Ok((name.clone(), self.kernel(&name)?)))
            .collect()
    }
}

impl fmt::Debug for BuiltProgram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("BuiltProgram");
        fields.field("name", &self.recipe().name).field("outcomes", &self.outcomes()).finish()
    }
}
