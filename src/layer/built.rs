//! A build that went through the cache.

use std::collections::BTreeSet;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use opencl_sys::*;

use super::released::Released;
use super::{api, retreat, table};
use crate::cache::{Build, Served};
use crate::drivers::load::NoOptions;
use crate::drivers::real::ClDriver;
use crate::drivers::vendor::Quirks;
use crate::object::entry::{Answer, Answers, Entry, Query};
use crate::opencl::entry_points::number;
use crate::opencl::handle::{RawContext, RawDevice, RawProgram};
use crate::recipe::{Launch, Recipe, Step};

/// What the layer keeps of a build, for as long as its program or a kernel of it lives.
pub struct Built {
    /// What was built.
    pub recipe: Recipe,
    /// The devices that it was built for.
    pub devices: Vec<RawDevice>,
    /// How each was served.
    pub served: Vec<Served>,
    /// Whether the driver was given binaries, and so lacks what only the entries can answer.
    pub loaded: bool,
    /// The program that stands in for the application's, if any.
    pub hidden: Option<Hidden>,
    /// The launches that have been seen.
    pub launches: Mutex<BTreeSet<Launch>>,
    answers: Vec<OnceLock<Option<Answers>>>,
}

/// A program loaded from binaries, in place of the application's.
pub struct Hidden {
    /// The loaded program.
    pub program: RawProgram,
    /// The application's, which must outlive the loaded one's kernels as it would its own.
    pub original: RawProgram,
    /// The context of both.
    pub context: RawContext,
    no_options: NoOptions,
    /// Whether the skipped build succeeded, once it has been made.
    replayed: OnceLock<bool>,
    is_in_use: AtomicBool,
}

impl Hidden {
    /// The loaded program, to make a kernel of or to reach the variables of.
    pub fn take_into_use(&self) -> cl_program {
        self.is_in_use.store(true, Ordering::SeqCst);
        self.program.id()
    }

    /// Whether its program-scope variables may hold the application's data.
    pub fn is_in_use(&self) -> bool {
        self.is_in_use.load(Ordering::SeqCst)
    }
}

impl Built {
    /// For a program of `context` that the application has, which may or may not be `build`'s.
    pub fn new(
        build: Build<RawProgram>,
        devices: Vec<RawDevice>,
        context: RawContext,
        original: RawProgram,
        no_options: NoOptions,
    ) -> Self {
        let Build { program, loaded, recipe, devices: served } = build;
        let hidden = (program.id() != original.id()).then(|| Hidden {
            program,
            original,
            context,
            no_options,
            replayed: OnceLock::new(),
            is_in_use: false.into(),
        });
        let answers = served.iter().map(|_| OnceLock::new()).collect();
        Self { recipe, devices, served, loaded, hidden, launches: Mutex::default(), answers }
    }

    /// Makes this the last build of the application's `program`.
    pub fn attach_to(self, program: cl_program) {
        let built = Arc::new(self);
        table::set_built(program, Some(built.clone()));
        // Another thread may have begun a retreat during this build, and missed it.
        if retreat::reason().is_some() {
            retreat::hand_back(program, &built);
        }
    }

    /// Makes the build that a hit skipped, if any, so that the driver can take over. Says whether
    /// that succeeded; if not, the driver's answers to the next call say so too.
    pub fn replay(&self) -> bool {
        let Some(hidden) = &self.hidden else { return true };
        *hidden.replayed.get_or_init(|| {
            let no_options = hidden.no_options;
            let driver = ClDriver { no_options, ..ClDriver::new(hidden.context) };
            driver.run_step(&hidden.original, &self.recipe, &self.devices).is_ok()
        })
    }

    /// As [`Built::replay`], in a way that every driver accepts for an object too.
    ///
    /// # Safety
    /// The application has given its program to the call that is under way.
    pub unsafe fn replay_in_call(&self) {
        let _released = match (&self.hidden, &self.recipe.step) {
            // SAFETY: an object has no kernels, so only a reference can make its handle valid.
            (Some(hidden), Step::Compile(_)) => Some(unsafe { Released::new(&hidden.original) }),
            _ => None,
        };
        self.replay();
    }

    /// Its recipe as an input to a link.
    pub fn to_object(&self) -> Recipe {
        self.recipe.to_object(self.served.iter().map(|served| &served.outcome))
    }

    /// The handle of the program that stands in for the application's, if any.
    pub fn stand_in(&self) -> Option<cl_program> {
        self.hidden.as_ref().map(|hidden| hidden.program.id())
    }

    /// How the driver's source builds depart from the specification.
    pub fn quirks(&self) -> Quirks {
        let identity = &self.served[0].identity;
        crate::drivers::of(identity).quirks(identity)
    }

    /// The place among the build's devices of `device`, which is valid, or of its parent.
    pub fn place(&self, device: RawDevice) -> Option<usize> {
        place(&self.devices, device)
    }

    /// The entry that was loaded for the device at `place`.
    pub fn entry(&self, place: usize) -> Option<&Entry> {
        if self.loaded { self.served[place].entry.as_deref() } else { None }
    }

    fn answers(&self, place: usize) -> Option<&Answers> {
        let entry = self.entry(place)?;
        self.answers[place].get_or_init(|| entry.answers().ok()).as_ref()
    }

    /// What the source build said of itself, if the driver has only binaries.
    pub fn answer(&self, place: usize, query: Query) -> Option<&Answer> {
        self.answers(place)?.program.get(&query)
    }

    /// What the source build said of a kernel, if the driver has only binaries.
    pub fn kernel_answer(&self, place: usize, kernel: &str, query: Query) -> Option<&Answer> {
        self.answers(place)?.kernels.get(kernel)?.get(&query)
    }
}

/// The device `id`, if the driver takes it for one of the live `program`'s.
pub fn device_of(program: cl_program, id: cl_device_id) -> Option<RawDevice> {
    if id.is_null() {
        return None;
    }
    let get = api().0.clGetProgramBuildInfo?;
    let mut size = 0;
    // SAFETY: the driver checks the device, as it would in the application's call.
    let status = unsafe { get(program, id, CL_PROGRAM_BUILD_STATUS, 0, null_mut(), &raw mut size) };
    // SAFETY: the driver has just accepted it.
    (status == CL_SUCCESS).then(|| unsafe { RawDevice::new(api(), id) })
}

/// The place among `devices` of `device`, which is valid. PoCL builds for a sub-device's parent.
pub fn place(devices: &[RawDevice], device: RawDevice) -> Option<usize> {
    if let Some(place) = devices.iter().position(|it| it.id() == device.id()) {
        return Some(place);
    }
    let parent = number(&device.info(CL_DEVICE_PARENT_DEVICE).ok()?) as usize as cl_device_id;
    if parent.is_null() {
        return None;
    }
    // SAFETY: a sub-device keeps its parent alive.
    place(devices, unsafe { RawDevice::new(api(), parent) })
}
