//! `clLinkProgram`. It makes its program, so on a hit the application gets the loaded one itself.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use opencl_sys::*;

use super::arguments::{BuildArguments, Callback};
use super::built::Built;
use super::call::Call;
use super::driver::InPlace;
use super::table::{self, FollowedProgram};
use super::{api, array, aside, below, programs, retreat, session};
use crate::drivers::real::ClDriver;
use crate::opencl::handle::RawProgram;
use crate::recipe::{Code, Recipe, Step};
use crate::sys::signals::QuietWrites;

/// A link, which can be made with other inputs, callback, data and place for the status.
type Linking<'a> = Call<'a, (*const cl_program, Callback, *mut c_void, *mut cl_int), cl_program>;

/// A program to link.
struct Input {
    /// The application's handle.
    handle: cl_program,
    /// Its build, if that went through the cache.
    built: Option<Arc<Built>>,
}

impl Input {
    /// The program that has the code.
    fn compiled(&self) -> cl_program {
        self.built.as_deref().and_then(Built::stand_in).unwrap_or(self.handle)
    }
}

pub unsafe fn link(
    call: &Linking,
    context: cl_context,
    request: &BuildArguments,
    count: cl_uint,
) -> cl_program {
    let (handles, _, _, status) = call.own;
    // SAFETY: the application gives the list with its length.
    let handles = unsafe { array(handles, count) }.unwrap_or_default();
    let input = |&handle| Input { handle, built: table::built(handle) };
    let inputs: Vec<_> = handles.iter().map(input).collect();

    let linked = through_cache(context, request, &inputs);
    let Some(program) = linked.or_else(|| from_loaded_objects(call, request, &inputs)) else {
        return by_driver(call, &inputs);
    };
    if !status.is_null() {
        // SAFETY: the application gave this to be written.
        unsafe { status.write(CL_SUCCESS) };
    }
    request.notify(program);
    program
}

/// The linked program, or none if the link fails or is not for the cache.
fn through_cache(
    context: cl_context,
    request: &BuildArguments,
    inputs: &[Input],
) -> Option<cl_program> {
    if aside::is_on() || retreat::reason().is_some() {
        return None;
    }
    let _quiet = QuietWrites::start();
    let mut builds = Vec::new();
    let mut objects = Vec::new();
    for input in inputs {
        builds.push(input.built.as_deref()?);
        // SAFETY: programs in the table are live, and so are their hidden ones.
        let object = unsafe { RawProgram::retain(api(), input.compiled()) }.ok()?;
        if object.context().ok()?.id() != context {
            return None;
        }
        objects.push(object);
    }
    let context = objects.first()?.context().ok()?;
    let devices = request.devices(&objects[0], &context.devices().ok()?)?;
    if !builds.iter().all(|built| devices.iter().all(|device| built.place(*device).is_some())) {
        return None;
    }

    let code = Code::Link(builds.iter().map(|built| built.to_object()).collect());
    let mut recipe = Recipe::new(code, Step::Build, request.options());
    recipe.ensure_name();
    let objects = Vec::from_iter(&objects);
    let no_options = request.no_options();
    let options = no_options.spell(recipe.options.as_bytes()).ok()?;
    let link = || context.link(&devices, options.as_deref(), &objects);
    let inner = ClDriver { context, objects: &objects, no_options };
    let driver = InPlace { inner, count: devices.len(), is_rebuild: false, call: &link };
    let build = session::build(&driver, recipe, &devices)?.ok()?;

    let for_the_application = build.program.share().ok()?;
    let original = build.program.share().ok()?;
    let built = Built::new(build, devices, context, original, no_options);
    let program = FollowedProgram { built: Some(Arc::new(built)), ..FollowedProgram::default() };
    table::with(|table| table.add_program(for_the_application.id(), program));
    Some(for_the_application.into_id())
}

/// Links without the cache, but with the objects that were loaded, which saves their compiles.
fn from_loaded_objects(
    call: &Linking,
    request: &BuildArguments,
    inputs: &[Input],
) -> Option<cl_program> {
    let none_was_loaded = inputs.iter().all(|input| input.compiled() == input.handle);
    if none_was_loaded || request.has_stray_data() {
        return None;
    }
    let compiled: Vec<_> = inputs.iter().map(Input::compiled).collect();
    let mut status = CL_SUCCESS;
    // SAFETY: there are as many programs as the application gave, and `inputs` keeps them alive.
    let program = unsafe { call.make_with((compiled.as_ptr(), None, null_mut(), &raw mut status)) };
    if program.is_null() {
        return None;
    }
    if status != CL_SUCCESS {
        // SAFETY: nobody else has seen this program.
        unsafe { below!(clReleaseProgram)(program) };
        return None;
    }
    report_bypass(program);
    Some(program)
}

/// Makes the call on programs that are just as they would be without the layer.
fn by_driver(call: &Linking, inputs: &[Input]) -> cl_program {
    for built in inputs.iter().filter_map(|input| input.built.as_ref()) {
        // SAFETY: the program is an input of the application's call.
        unsafe { built.replay_in_call() };
    }
    let program = call.make();
    // Otherwise the link has been tried, and reported as a failure.
    let was_not_for_the_cache =
        retreat::reason().is_some() || inputs.iter().any(|input| input.built.is_none());
    if was_not_for_the_cache && !program.is_null() {
        report_bypass(program);
    }
    program
}

/// Reports a link that the driver has just made of inputs that the cache doesn't know.
fn report_bypass(program: cl_program) {
    const WHY: &str =
        "it is linked from the application's binaries, or from what bypassed the cache";
    if aside::is_on() {
        return;
    }
    let _quiet = QuietWrites::start();
    // SAFETY: the application has yet to be given the program, and so to release it.
    if let Ok(linked) = unsafe { RawProgram::retain(api(), program) }
        && let Ok(devices) = linked.devices()
    {
        session::passed_over(&programs::name(&linked), &devices, retreat::reason().unwrap_or(WHY));
    }
}
