//! The application's live programs and kernels.
//!
//! The lock is never held across a call to the driver, which may call back into the application.
//! So whatever owns a driver's object leaves the table as a value, to be dropped after the lock.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, MutexGuard};

use opencl_sys::{cl_kernel, cl_program};

use super::built::Built;
use crate::base::sync::locked;
use crate::cache::Provenance;
use crate::opencl::handle::RawDevice;
use crate::recipe::Code;

/// A program that the application made from source, IL or a known binary, or linked from such.
#[derive(Clone, Default)]
pub struct FollowedProgram {
    /// How many references the application has.
    pub references: usize,
    /// How many of its kernels the application has.
    pub kernels: usize,
    /// What it was made from.
    pub origin: MadeFrom,
    /// Every device that a build has been asked for.
    pub asked_for: Vec<RawDevice>,
    /// Its last build, if that went through the cache.
    pub built: Option<Arc<Built>>,
}

/// What a [`FollowedProgram`] was made from.
#[derive(Clone, Default)]
pub enum MadeFrom {
    /// Source or IL.
    Code(Arc<Code>),
    /// Source or IL that can't be cached, for this reason.
    Uncacheable(&'static str),
    /// A binary that the layer has handed out.
    HandedOut(Provenance),
    /// Other programs.
    #[default]
    Link,
}

/// A kernel of a [`FollowedProgram`].
#[derive(Clone)]
pub struct FollowedKernel {
    references: usize,
    /// The application's handle of its program.
    pub program: usize,
    /// Its name.
    pub name: Arc<str>,
    /// The build that it is from, if that went through the cache.
    pub built: Option<Arc<Built>>,
}

/// Programs and kernels by handle. One leaves before the driver frees it, and reuses its handle.
pub struct Table {
    programs: BTreeMap<usize, FollowedProgram>,
    kernels: BTreeMap<usize, FollowedKernel>,
}

static TABLE: Mutex<Table> =
    Mutex::new(Table { programs: BTreeMap::new(), kernels: BTreeMap::new() });

fn lock() -> MutexGuard<'static, Table> {
    locked(&TABLE)
}

/// Looks at or changes the table.
pub fn with<T>(work: impl FnOnce(&mut Table) -> T) -> T {
    work(&mut lock())
}

/// The last build of `program`, if that went through the cache.
pub fn built(program: cl_program) -> Option<Arc<Built>> {
    with(|table| table.program(program)?.built.clone())
}

/// Sets the last build of `program`.
pub fn set_built(program: cl_program, built: Option<Arc<Built>>) {
    let _earlier = with(|table| std::mem::replace(&mut table.program(program)?.built, built));
}

/// Every program whose last build went through the cache.
pub fn builds() -> Vec<(cl_program, Arc<Built>)> {
    let with_build = |(handle, program): (&usize, &FollowedProgram)| {
        Some((*handle as cl_program, program.built.clone()?))
    };
    with(|table| table.programs.iter().filter_map(with_build).collect())
}

/// What is known of `kernel`.
pub fn kernel(kernel: cl_kernel) -> Option<FollowedKernel> {
    with(|table| table.kernels.get(&(kernel as usize)).cloned())
}

impl Table {
    pub fn program(&mut self, program: cl_program) -> Option<&mut FollowedProgram> {
        self.programs.get_mut(&(program as usize))
    }

    pub fn add_program(&mut self, handle: cl_program, program: FollowedProgram) {
        self.programs.insert(handle as usize, FollowedProgram { references: 1, ..program });
    }

    /// Gives the program if that was the last use of it.
    pub fn release_program(&mut self, handle: cl_program) -> Option<FollowedProgram> {
        let program = self.program(handle)?;
        program.references = program.references.saturating_sub(1);
        self.remove_if_unused(handle)
    }

    fn remove_if_unused(&mut self, handle: cl_program) -> Option<FollowedProgram> {
        let program = self.program(handle)?;
        if program.references > 0 || program.kernels > 0 {
            return None;
        }
        self.programs.remove(&(handle as usize))
    }

    /// Does nothing if the program is not in the table.
    pub fn add_kernel(&mut self, handle: cl_kernel, program: cl_program, name: Arc<str>) {
        let Some(owner) = self.program(program) else { return };
        owner.kernels += 1;
        let built = owner.built.clone();
        let kernel = FollowedKernel { references: 1, program: program as usize, name, built };
        self.kernels.insert(handle as usize, kernel);
    }

    pub fn retain_kernel(&mut self, handle: cl_kernel) {
        self.kernels.entry(handle as usize).and_modify(|kernel| kernel.references += 1);
    }

    /// Gives the kernel if that was the last use of it, and its program likewise.
    pub fn release_kernel(
        &mut self,
        handle: cl_kernel,
    ) -> Option<(FollowedKernel, Option<FollowedProgram>)> {
        let kernel = self.kernels.get_mut(&(handle as usize))?;
        kernel.references -= 1;
        if kernel.references > 0 {
            return None;
        }
        let kernel = self.kernels.remove(&(handle as usize))?;
        let owner = kernel.program as cl_program;
        self.programs.entry(kernel.program).and_modify(|program| program.kernels -= 1);
        Some((kernel, self.remove_if_unused(owner)))
    }
}

/// Has `fork` wait for the lock, which a child could otherwise inherit from a thread that it lacks.
pub fn guard_forks() {
    // With no destructor, this is still there while a thread exits.
    type Held = Option<ManuallyDrop<MutexGuard<'static, Table>>>;
    thread_local!(static HELD: Cell<Held> = const { Cell::new(None) });
    extern "C" fn before() {
        HELD.set(Some(ManuallyDrop::new(lock())));
    }
    extern "C" fn after() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }
    crate::sys::library::around_forks(before, after);
}
