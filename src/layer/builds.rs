//! `clBuildProgram` and `clCompileProgram`.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

use opencl_sys::*;

use super::arguments::{BuildArguments, Callback};
use super::built::{self, Built};
use super::call::Call;
use super::driver::InPlace;
use super::released::Released;
use super::table::{self, FollowedProgram, MadeFrom};
use super::{api, array, aside, binaries, programs, retreat, session};
use crate::cache::Provenance;
use crate::drivers;
use crate::drivers::real::ClDriver;
use crate::opencl::handle::{RawContext, RawDevice, RawKernel, RawProgram};
use crate::recipe::includes::EmbeddedHeader;
use crate::recipe::{Code, Recipe, Step};
use crate::sys::signals::QuietWrites;

/// A build, which can be made with another callback and data.
type Building<'a> = Call<'a, (Callback, *mut c_void), cl_int>;

/// Where a build goes.
enum Route {
    /// To the driver, unreported: the program is not followed, or the call is likely to be refused.
    Driver,
    /// To the driver, as a bypass of this program on these devices for this reason.
    Bypass(RawProgram, Vec<RawDevice>, &'static str),
    /// To the driver, which is sure to refuse it and leave the program as it is.
    Refusal,
    /// To the entry that the program's binary came from, or else to the driver.
    Entry(Provenance, RawProgram, RawContext, RawDevice),
    /// Through the cache.
    Cache(Box<Cacheable>),
}

/// A build that the cache can serve.
struct Cacheable {
    program: RawProgram,
    context: RawContext,
    devices: Vec<RawDevice>,
    recipe: Recipe,
    is_rebuild: bool,
}

pub fn build(call: &Building, program: cl_program, request: &BuildArguments) -> cl_int {
    serve(call, program, request, Ok(Step::Build))
}

pub unsafe fn compile(
    call: &Building,
    program: cl_program,
    request: &BuildArguments,
    count: cl_uint,
    headers: *const cl_program,
    names: *const *const c_char,
) -> cl_int {
    // SAFETY: the application gives both arrays with their length.
    let step = match unsafe { embedded(count, headers, names) } {
        Some(headers) => Ok(Step::Compile(headers)),
        None => Err("an embedded header is not a program made from plain source"),
    };
    serve(call, program, request, step)
}

/// # Safety
/// Each array is null or has `count` items, and each name is null or ends in a NUL.
unsafe fn embedded(
    count: cl_uint,
    headers: *const cl_program,
    names: *const *const c_char,
) -> Option<Vec<EmbeddedHeader>> {
    // SAFETY: the caller vouches for the arrays.
    let pairs = unsafe { array(headers, count)?.iter().zip(array(names, count)?) };
    let mut embedded = Vec::new();
    for (&header, &name) in pairs {
        let origin = table::with(|table| Some(table.program(header)?.origin.clone()))?;
        let MadeFrom::Code(code) = origin else { return None };
        let Code::Source(text) = &*code else { return None };
        if name.is_null() {
            return None;
        }
        // SAFETY: the caller vouches for the name.
        let name = unsafe { CStr::from_ptr(name) }.to_bytes().to_vec();
        embedded.push(EmbeddedHeader { name, text: text.clone() });
    }
    Some(embedded)
}

fn serve(
    call: &Building,
    program: cl_program,
    request: &BuildArguments,
    step: Result<Step, &'static str>,
) -> cl_int {
    match route(program, request, step) {
        Route::Driver => by_driver(call, program),
        Route::Bypass(held, devices, why) => {
            let quiet = QuietWrites::start();
            session::passed_over(&programs::name(&held), &devices, why);
            drop((held, quiet));
            by_driver(call, program)
        }
        Route::Refusal => call.make(),
        Route::Entry(provenance, held, context, device) => {
            if !binaries::load_entry(provenance, held, context, device, request) {
                return by_driver(call, program);
            }
            request.notify(program);
            CL_SUCCESS
        }
        Route::Cache(build) => match through_cache(call, request, *build) {
            Some(status) => {
                request.notify(program);
                status
            }
            None => by_driver(call, program),
        },
    }
}

fn route(handle: cl_program, request: &BuildArguments, step: Result<Step, &'static str>) -> Route {
    let known = table::with(|table| table.program(handle).cloned());
    // After a retreat, a program that is not followed may be from the unknown function.
    if known.is_none() && (retreat::reason().is_none() || aside::is_on()) {
        return Route::Driver;
    }
    let known = known.unwrap_or_default();
    let Some((program, context, devices)) = look_at(handle, request) else { return Route::Driver };
    // Most drivers refuse to build a program that has kernels, but AMD's doesn't.
    if known.kernels > 0 {
        return Route::Driver;
    }
    if known.references > 1
        && matches!(step, Ok(Step::Compile(_)))
        && drivers::of_device(devices[0]).is_ok_and(|it| !it.facts().compiles_retained_programs)
    {
        return Route::Refusal;
    }
    if let Some(why) = retreat::reason() {
        return Route::Bypass(program, devices, why);
    }

    let asked_for = note_devices(handle, &known, &devices);
    let code = match known.origin {
        MadeFrom::Code(code) => Code::clone(&code),
        MadeFrom::Uncacheable(why) => return Route::Bypass(program, devices, why),
        MadeFrom::HandedOut(provenance) if matches!(step, Ok(Step::Build)) => {
            return Route::Entry(provenance, program, context, devices[0]);
        }
        MadeFrom::HandedOut(_) | MadeFrom::Link => return Route::Driver,
    };
    if asked_for > devices.len() {
        // Whether those keep their executables is up to the driver.
        return Route::Bypass(program, devices, "the program was built before, for other devices");
    }
    let mut recipe = match step {
        Ok(step) => Recipe::new(code, step, request.options()),
        Err(why) => return Route::Bypass(program, devices, why),
    };
    recipe.ensure_name();
    let is_rebuild = !known.asked_for.is_empty();
    Route::Cache(Box::new(Cacheable { program, context, devices, recipe, is_rebuild }))
}

/// The program, its context and the devices that are asked for, unless any may be invalid.
fn look_at(
    handle: cl_program,
    request: &BuildArguments,
) -> Option<(RawProgram, RawContext, Vec<RawDevice>)> {
    // SAFETY: the driver checks the handle, as it would in the application's call.
    let program = unsafe { RawProgram::retain(api(), handle) }.ok()?;
    let context = program.context().ok()?;
    let devices = request.devices(&program, &program.devices().ok()?)?;
    Some((program, context, devices))
}

/// Adds `devices` to those that a program's builds have asked for, and gives how many those are.
fn note_devices(handle: cl_program, known: &FollowedProgram, devices: &[RawDevice]) -> usize {
    let new = devices.iter().filter(|it| built::place(&known.asked_for, **it).is_none());
    let asked_for: Vec<_> = known.asked_for.iter().chain(new).copied().collect();
    let count = asked_for.len();
    table::with(|table| table.program(handle).map(|it| it.asked_for = asked_for));
    count
}

/// The status of the build, or none if it is left to the driver after all.
fn through_cache(call: &Building, request: &BuildArguments, build: Cacheable) -> Option<cl_int> {
    let _quiet = QuietWrites::start();
    let Cacheable { program, context, devices, recipe, is_rebuild } = build;
    let handle = program.id();
    let no_options = request.no_options();

    let drivers_status = Cell::new(None);
    let compile = || {
        let last = table::built(handle);
        let hidden = last.as_ref().and_then(|built| built.hidden.as_ref());
        let held = [&program].into_iter().chain(hidden.map(|it| &it.original));
        // SAFETY: the program has no kernels, so the application has a reference. With no callback,
        // it can't release that meanwhile.
        let released: Vec<_> = held.map(|it| unsafe { Released::new(it) }).collect();
        // SAFETY: a build needs no callback.
        let status = unsafe { call.make_with((None, null_mut())) };
        drop(released);
        drivers_status.set(Some(status));
        program.built("the build", status, &devices)?;
        program.share()
    };
    let driver = InPlace {
        inner: ClDriver { no_options, ..ClDriver::new(context) },
        count: devices.len(),
        is_rebuild,
        call: &compile,
    };
    if let Ok(build) = session::build(&driver, recipe, &devices)? {
        Built::new(build, devices, context, program, no_options).attach_to(handle);
        return Some(CL_SUCCESS);
    }
    match drivers_status.get()? {
        status @ (CL_BUILD_PROGRAM_FAILURE | CL_COMPILE_PROGRAM_FAILURE) => {
            table::set_built(handle, None);
            Some(status)
        }
        // Any other came before the compiler ran, and may leave the last build in force.
        _ => None,
    }
}

/// Makes the call on a program that is just as it would be without the layer.
fn by_driver(call: &Building, program: cl_program) -> cl_int {
    let Some(built) = table::built(program) else { return call.make() };
    // SAFETY: the application's call is for this program.
    unsafe { built.replay_in_call() };
    let has_kernels = table::with(|table| table.program(program).is_some_and(|it| it.kernels > 0));
    let _kernel = if has_kernels { any_kernel_of_the_original(&built) } else { None };

    // The driver is likely to refuse these, which leaves the last build in force. A linked program
    // that was loaded is its own stand-in, and can't be replayed.
    let may_stay = has_kernels || matches!(built.recipe.code, Code::Link(_));
    // It may hold a reference to the program, which the driver is not to count.
    drop(built);
    if !may_stay {
        table::set_built(program, None);
    }
    let status = call.make();
    // With these, AMD's driver has discarded the last build in spite of its kernels.
    let has_failed = matches!(status, CL_BUILD_PROGRAM_FAILURE | CL_INVALID_COMPILER_OPTIONS);
    if may_stay && (status == CL_SUCCESS || (has_kernels && has_failed)) {
        table::set_built(program, None);
    }
    status
}

/// A kernel that shows the driver that the application's program is in use, if the real ones are
/// a hidden program's.
fn any_kernel_of_the_original(built: &Built) -> Option<RawKernel> {
    let original = &built.hidden.as_ref()?.original;
    original.kernel(original.kernel_names().ok()?.first()?).ok()
}
