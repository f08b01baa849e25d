//! `clLinkProgram`. It makes its program, so on a hit the application gets the loaded one itself.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Instant;

use opencl_sys::*;

use super::builds::{Callback, Request};
use super::built::Built;
use super::driver::InPlace;
use super::table::{self, Program};
use super::{api, array, below, guarded, session};
use crate::drivers::real::ClDriver;
use crate::opencl::handle::{RawContext, RawProgram};
use crate::recipe::{Code, Recipe, Step};

/// A program to link, as the application names it, and its build if that went through the cache.
struct Input(cl_program, Option<Arc<Built>>);

impl Input {
    /// The program that has the code.
    fn compiled(&self) -> cl_program {
        let hidden = self.1.as_ref().and_then(|built| built.hidden.as_ref());
        hidden.map_or(self.0, |hidden| hidden.program.id())
    }
}

pub unsafe extern "C" fn link(
    context: cl_context,
    device_count: cl_uint,
    devices: *const cl_device_id,
    options: *const c_char,
    count: cl_uint,
    programs: *const cl_program,
    callback: Callback,
    user_data: *mut c_void,
    status: *mut cl_int,
) -> cl_program {
    let request = Request { device_count, devices, options, callback, user_data };
    // SAFETY: the application's own call, or one with as many other programs.
    let native = |programs, callback, data, status| unsafe {
        let link = below!(clLinkProgram);
        link(context, device_count, devices, options, count, programs, callback, data, status)
    };
    // SAFETY: the application gives the list with its length.
    let inputs = unsafe { array(programs, count) }.unwrap_or_default();
    let inputs: Vec<_> = inputs.iter().map(|&it| Input(it, table::built(it))).collect();

    let linked = guarded(|| through_cache(context, &request, &inputs)).or_else(|| {
        // Beside the application's own binaries, loaded objects still save their compiles.
        let compiled: Vec<_> = inputs.iter().map(Input::compiled).collect();
        let is_valid = callback.is_some() || user_data.is_null();
        let mut status = CL_SUCCESS;
        let program = (is_valid && inputs.iter().any(|it| it.compiled() != it.0))
            .then(|| native(compiled.as_ptr(), None, null_mut(), &raw mut status))
            .filter(|program| !program.is_null())?;
        if status != CL_SUCCESS {
            // SAFETY: nobody else has seen this program.
            unsafe { below!(clReleaseProgram)(program) };
        }
        (status == CL_SUCCESS).then(|| uncached(program))
    });
    let Some(program) = linked else {
        guarded(|| {
            inputs.iter().flat_map(|it| &it.1).for_each(|built| built.replay());
            Some(())
        });
        let program = native(programs, callback, user_data, status);
        return if inputs.iter().all(|it| it.1.is_some()) { program } else { uncached(program) };
    };
    if !status.is_null() {
        // SAFETY: the application gave this to be written.
        unsafe { status.write(CL_SUCCESS) };
    }
    request.notify(program);
    program
}

/// Reports a link that the driver made of inputs that the cache doesn't know.
fn uncached(program: cl_program) -> cl_program {
    guarded(|| {
        // SAFETY: the driver has just made the program, and has yet to be asked to release it.
        let linked = (!program.is_null()).then(|| unsafe { RawProgram::retain(api(), program) })?;
        let why = "it is linked from the application's binaries, or from what bypassed the cache";
        session::passed_over(&linked.ok()?.devices().ok()?, why);
        Some(())
    });
    program
}

/// The linked program, or none if the link fails or is left to the driver.
fn through_cache(context: cl_context, request: &Request, inputs: &[Input]) -> Option<cl_program> {
    let builds = inputs.iter().map(|it| it.1.as_deref()).collect::<Option<Vec<_>>>()?;
    // SAFETY: programs in the table are live, and so are their hidden ones.
    let retain = |input: &Input| unsafe { RawProgram::retain(api(), input.compiled()) }.ok();
    let objects = inputs.iter().map(retain).collect::<Option<Vec<_>>>()?;
    let contexts = objects.iter().map(|it| it.context().ok().filter(|it| it.id() == context));
    let context: RawContext = *contexts.collect::<Option<Vec<_>>>()?.first()?;
    let devices = request.devices(&objects[0], &context.devices().ok()?)?;
    if !builds.iter().all(|built| devices.iter().all(|device| built.place(*device).is_some())) {
        return None;
    }

    let code = Code::Link(builds.iter().map(|built| built.recipe.clone()).collect());
    let mut recipe = Recipe::new(code, Step::Build, request.options());
    recipe.ensure_name();
    let (name, start) = (recipe.name.clone(), Instant::now());
    let objects = Vec::from_iter(&objects);
    let no_options = request.no_options();
    let options = no_options.spell(recipe.options.as_bytes()).ok()?;
    let call = || context.link(&devices, options.as_deref(), &objects);
    let inner = ClDriver { context, objects: &objects, no_options };
    let driver = InPlace { inner, count: devices.len(), rebuild: None, call: &call };
    let build = session::build(&driver, recipe, &devices)?
        .map_err(|error| session::failed(&name, &devices, &error, start.elapsed()))
        .ok()?;
    let (given, same) = (build.program.share().ok()?, build.program.share().ok()?);
    let built = Built::new(build, devices, context, same, no_options);
    session::served(&built, start.elapsed());
    let program = Program { built: Some(Arc::new(built)), ..Program::default() };
    table::with(|table| table.add_program(given.id(), program));
    Some(given.into_id())
}
