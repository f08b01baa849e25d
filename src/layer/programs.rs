//! Programs' creation from source or IL, and their lifetime.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use opencl_sys::*;

use super::call::Call;
use super::table::{self, FollowedProgram, MadeFrom};
use super::{Reply, api, array, aside};
use crate::opencl::entry_points::number;
use crate::opencl::handle::{RawContext, RawProgram};
use crate::recipe::{Code, Options, Recipe, Step};

pub unsafe fn create_with_source(
    call: &Call<(), cl_program>,
    count: cl_uint,
    strings: *const *const c_char,
    lengths: *const usize,
) -> cl_program {
    create(call, || {
        // SAFETY: the driver has accepted these.
        let text = unsafe { joined(count, strings, lengths) }?;
        Some(match unsupported(&text) {
            Some(why) => MadeFrom::Uncacheable(why),
            None => MadeFrom::Code(Arc::new(Code::Source(text))),
        })
    })
}

/// # Safety
/// There are `count` strings, and as many lengths or none. A string without one ends in a NUL.
unsafe fn joined(
    count: cl_uint,
    strings: *const *const c_char,
    lengths: *const usize,
) -> Option<Vec<u8>> {
    // SAFETY: the caller vouches for the array.
    let strings = unsafe { array(strings, count) }?;
    // SAFETY: likewise.
    let lengths = unsafe { array(lengths, count) };
    let mut text = Vec::new();
    for (index, &start) in strings.iter().enumerate() {
        if start.is_null() {
            return None;
        }
        // SAFETY: the caller vouches for the string.
        text.extend(unsafe {
            match lengths.map_or(0, |lengths| lengths[index]) {
                0 => CStr::from_ptr(start).to_bytes(),
                length => std::slice::from_raw_parts(start.cast(), length),
            }
        });
    }
    Some(text)
}

/// Why `source` is not safe to cache.
fn unsupported(source: &[u8]) -> Option<&'static str> {
    let after_nul = &source[memchr::memchr(0, source)?..];
    // Some drivers end the string there, and some the whole program.
    let goes_on = after_nul.iter().any(|byte| *byte != 0);
    goes_on.then_some("the source goes on after a NUL byte, which drivers read in different ways")
}

pub unsafe fn create_with_il(
    call: &Call<(), cl_program>,
    context: cl_context,
    module: *const c_void,
    length: usize,
) -> cl_program {
    create(call, || {
        // SAFETY: the driver has accepted the context.
        if !has_il_in_its_core(unsafe { RawContext::new(api(), context) })? {
            return Some(MadeFrom::Uncacheable("the driver takes IL only through an extension"));
        }
        // SAFETY: the driver has accepted the module with this length.
        let module = unsafe { std::slice::from_raw_parts(module.cast(), length) }.to_vec();
        Some(MadeFrom::Code(Arc::new(Code::Il { module, constants: Default::default() })))
    })
}

/// Recipes are compiled by `clCreateProgramWithIL`, which came with OpenCL 2.1.
fn has_il_in_its_core(context: RawContext) -> Option<bool> {
    let version = context.devices().ok()?.first()?.platform_info(CL_PLATFORM_VERSION).ok()?;
    Some(!version.starts_with(b"OpenCL 1.") && !version.starts_with(b"OpenCL 2.0"))
}

/// What to call a program that has no recipe, from what the driver knows of it.
pub fn name(program: &RawProgram) -> String {
    let source = program.info(CL_PROGRAM_SOURCE).unwrap_or_default();
    if source.iter().all(|byte| *byte == 0) {
        // AMD's driver crashes if asked for the names where it can't give their number.
        let names = program.info(CL_PROGRAM_NUM_KERNELS).and_then(|_| program.kernel_names());
        let kernel = names.unwrap_or_default().into_iter().next();
        return kernel.unwrap_or_else(|| "a program without source".to_owned());
    }
    let mut recipe = Recipe::new(Code::Source(source), Step::Build, Options::default());
    recipe.ensure_name();
    recipe.name
}

/// Makes the call, and follows the program if it gives one.
fn create(call: &Call<(), cl_program>, origin: impl FnOnce() -> Option<MadeFrom>) -> cl_program {
    let program = call.make();
    if !program.is_null()
        && !aside::is_on()
        && let Some(origin) = origin()
    {
        table::with(|table| {
            table.add_program(program, FollowedProgram { origin, ..FollowedProgram::default() })
        });
    }
    program
}

pub unsafe fn set_constant(
    call: &Call<(), cl_int>,
    program: cl_program,
    id: cl_uint,
    size: usize,
    value: *const c_void,
) -> cl_int {
    let status = call.make();
    if status == CL_SUCCESS && !value.is_null() {
        // SAFETY: the driver has accepted the value with this size.
        let value = unsafe { std::slice::from_raw_parts(value.cast::<u8>(), size) }.to_vec();
        table::with(|table| {
            if let Some(FollowedProgram { origin: MadeFrom::Code(code), .. }) =
                table.program(program)
                && let Code::Il { constants, .. } = Arc::make_mut(code)
            {
                constants.insert(id, value.into());
            }
        });
    }
    status
}

/// Makes a call that needs a program's code or variables. On a hit, the hidden program has those.
pub fn where_the_code_is<R: Copy>(call: &Call<cl_program, R>) -> R {
    let built = table::built(call.own);
    match built.as_ref().and_then(|built| built.hidden.as_ref()) {
        // SAFETY: `built` keeps the hidden program alive.
        Some(hidden) => unsafe { call.make_with(hidden.take_into_use()) },
        None => call.make(),
    }
}

pub fn retain(call: &Call<(), cl_int>, program: cl_program) -> cl_int {
    let status = call.make();
    if status == CL_SUCCESS {
        table::with(|table| table.program(program).map(|it| it.references += 1));
    }
    status
}

pub fn release(call: &Call<(), cl_int>, program: cl_program) -> cl_int {
    let _unused = table::with(|table| table.release_program(program));
    call.make()
}

pub fn context_info(
    call: &Call<(), cl_int>,
    context: cl_context,
    name: cl_context_info,
    reply: Reply,
) -> cl_int {
    if name == CL_CONTEXT_REFERENCE_COUNT
        && let Some(count) = references(context)
    {
        return reply.give(&count.to_ne_bytes());
    }
    call.make()
}

/// The reference count that `context` would have without its hidden programs, if it has any.
fn references(context: cl_context) -> Option<cl_uint> {
    let builds = table::builds();
    let hidden = builds.iter().filter_map(|(_, built)| built.hidden.as_ref());
    let hidden: Vec<_> = hidden.filter(|it| it.context.id() == context).collect();
    let context = hidden.first()?.context;
    let count = || context.info(CL_CONTEXT_REFERENCE_COUNT).ok().map(|it| number(&it));

    let references = count()?;
    let _probe = context.program_from_source(b" ").ok()?;
    let driver_counts_programs = count()? > references;
    let ours = if driver_counts_programs { hidden.len() as u64 } else { 0 };
    Some(references.saturating_sub(ours) as cl_uint)
}
