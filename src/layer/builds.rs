//! `clBuildProgram` and `clCompileProgram`.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Instant;

use opencl_sys::*;

use super::built::{self, Built};
use super::driver::InPlace;
use super::{api, array, below, guarded, session, table};
use crate::drivers::load::NoOptions;
use crate::drivers::real::ClDriver;
use crate::opencl::handle::{RawDevice, RawProgram};
use crate::recipe::includes::EmbeddedHeader;
use crate::recipe::{Code, Options, Recipe, Step};

pub type Callback = Option<unsafe extern "C" fn(cl_program, *mut c_void)>;

/// The arguments that building, compiling and linking share.
pub struct Request {
    pub device_count: cl_uint,
    pub devices: *const cl_device_id,
    pub options: *const c_char,
    pub callback: Callback,
    pub user_data: *mut c_void,
}

impl Request {
    /// Those of `all` that are asked for, unless the driver may find fault with the arguments.
    /// `program` is one that has them all.
    pub fn devices(&self, program: &RawProgram, all: &[RawDevice]) -> Option<Vec<RawDevice>> {
        // SAFETY: the application gives the list with its length.
        let listed = unsafe { array(self.devices, self.device_count) }?;
        if all.is_empty() || (self.callback.is_none() && !self.user_data.is_null()) {
            return None;
        }
        if listed.is_empty() {
            return Some(all.to_vec());
        }
        let mut chosen = Vec::new();
        for &id in listed {
            let place = built::place(all, built::device_of(program.id(), id)?)?;
            if !chosen.contains(&place) {
                chosen.push(place);
            }
        }
        Some(chosen.into_iter().map(|place| all[place]).collect())
    }

    pub fn options(&self) -> Options {
        // SAFETY: the options are null, or end in a NUL.
        let text = (!self.options.is_null()).then(|| unsafe { CStr::from_ptr(self.options) });
        Options::new(text.unwrap_or_default().to_bytes())
    }

    /// How it says so, if it has no options.
    pub fn no_options(&self) -> NoOptions {
        if self.options.is_null() { NoOptions::Null } else { NoOptions::Empty }
    }

    /// Tells the application that `program`'s build has ended.
    pub fn notify(&self, program: cl_program) {
        if let Some(callback) = self.callback {
            // SAFETY: this is the call that the application asked for.
            unsafe { callback(program, self.user_data) };
        }
    }
}

/// The application's call, with a callback and its data in place of its own.
type Native<'a> = &'a dyn Fn(Callback, *mut c_void) -> cl_int;

pub unsafe extern "C" fn build(
    program: cl_program,
    device_count: cl_uint,
    devices: *const cl_device_id,
    options: *const c_char,
    callback: Callback,
    user_data: *mut c_void,
) -> cl_int {
    let request = Request { device_count, devices, options, callback, user_data };
    // SAFETY: the application's own call.
    let native = |callback, data| unsafe {
        below!(clBuildProgram)(program, device_count, devices, options, callback, data)
    };
    serve(program, &request, Some(Step::Build), &native)
}

pub unsafe extern "C" fn compile(
    program: cl_program,
    device_count: cl_uint,
    devices: *const cl_device_id,
    options: *const c_char,
    count: cl_uint,
    headers: *const cl_program,
    names: *mut *const c_char,
    callback: Callback,
    user_data: *mut c_void,
) -> cl_int {
    let request = Request { device_count, devices, options, callback, user_data };
    let step = guarded(|| {
        // SAFETY: the application gives both arrays with their length.
        let (headers, names) = unsafe { (array(headers, count)?, array(names, count)?) };
        let embedded = headers.iter().zip(names).map(|(&header, &name)| {
            let code = table::with(|table| table.program(header)?.code.clone()?.ok())?;
            let Code::Source(text) = &*code else { return None };
            // SAFETY: a name ends in a NUL.
            let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?;
            Some(EmbeddedHeader { name: name.to_bytes().to_vec(), text: text.clone() })
        });
        embedded.collect::<Option<_>>().map(Step::Compile)
    });
    // SAFETY: the application's own call.
    let native = |callback, data| unsafe {
        let compile = below!(clCompileProgram);
        compile(program, device_count, devices, options, count, headers, names, callback, data)
    };
    serve(program, &request, step, &native)
}

fn serve(program: cl_program, request: &Request, step: Option<Step>, native: Native) -> cl_int {
    match guarded(|| through_cache(program, request, step, native)) {
        Some(status) => {
            request.notify(program);
            status
        }
        None => by_driver(program, || native(request.callback, request.user_data)),
    }
}

/// The status of a build that has ended, or none if it is left to the driver.
fn through_cache(
    program: cl_program,
    request: &Request,
    step: Option<Step>,
    native: Native,
) -> Option<cl_int> {
    let (code, earlier, kernels) = table::with(|table| {
        table.program(program).map(|it| (it.code.clone(), it.asked_for.clone(), it.kernels))
    })?;
    // SAFETY: a program in the table is live.
    let original = unsafe { RawProgram::retain(api(), program) }.ok()?;
    let context = original.context().ok()?;
    let devices = request.devices(&original, &original.devices().ok()?)?;
    if kernels > 0 {
        // Drivers differ on whether a refusal calls the callback.
        let is_hidden = table::built(program).is_some_and(|built| built.hidden.is_some());
        return (is_hidden && request.callback.is_none()).then_some(CL_INVALID_OPERATION);
    }
    let new = devices.iter().filter(|it| built::place(&earlier, **it).is_none());
    let asked_for: Vec<_> = earlier.iter().chain(new).copied().collect();
    let code = code?.and_then(|code| match asked_for.len() == devices.len() {
        true => Ok(code),
        // Whether those keep their executables is up to the driver.
        false => Err("the program was built before, for other devices"),
    });
    table::with(|table| table.program(program).map(|it| it.asked_for = asked_for));
    let step = step.ok_or("an embedded header is not a program made from plain source");
    let (code, step) = code
        .and_then(|code| Ok((code, step?)))
        .map_err(|why| session::passed_over(&devices, why))
        .ok()?;

    let mut recipe = Recipe::new(Code::clone(&code), step, request.options());
    recipe.ensure_name();
    let (name, start) = (recipe.name.clone(), Instant::now());
    let status = Cell::new(None);
    let no_options = request.no_options();
    let rebuild = (!earlier.is_empty()).then(Default::default);
    let call = || {
        let given = native(None, null_mut());
        status.set(Some(given));
        original.built("the build", given, &devices).and_then(|()| original.share())
    };
    let driver = InPlace {
        inner: ClDriver { no_options, ..ClDriver::new(context) },
        count: devices.len(),
        rebuild,
        call: &call,
    };
    match session::build(&driver, recipe, &devices)? {
        Ok(build) => {
            let built = Built::new(build, devices, context, original, no_options);
            session::served(&built, start.elapsed());
            set_built(program, Some(Arc::new(built)));
            Some(CL_SUCCESS)
        }
        Err(error) => {
            session::failed(&name, &devices, &error, start.elapsed());
            // Any other error came before the compiler ran, and may leave the last build in force.
            let status = status.get().filter(|status| {
                [CL_BUILD_PROGRAM_FAILURE, CL_COMPILE_PROGRAM_FAILURE].contains(status)
            })?;
            set_built(program, None);
            Some(status)
        }
    }
}

fn set_built(program: cl_program, built: Option<Arc<Built>>) {
    let _earlier = table::with(|table| {
        table.program(program).map(|it| std::mem::replace(&mut it.built, built))
    });
}

/// Makes the `call` on a program that is just as it would be without the layer.
fn by_driver(program: cl_program, call: impl FnOnce() -> cl_int) -> cl_int {
    let Some(built) = table::built(program) else { return call() };
    let has_kernels = table::with(|table| table.program(program).is_some_and(|it| it.kernels > 0));
    let _stand_in = guarded(|| {
        built.replay();
        let original = &built.hidden.as_ref().filter(|_| has_kernels)?.original;
        original.kernel(original.kernel_names().ok()?.first()?).ok()
    });
    // A linked program that was loaded is its own stand-in, and can't be replayed.
    let stays = has_kernels || matches!(built.recipe.code, Code::Link(_));
    if !stays {
        set_built(program, None);
    }
    let status = call();
    if stays && status == CL_SUCCESS {
        set_built(program, None);
    }
    status
}
