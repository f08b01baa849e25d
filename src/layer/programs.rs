//! Programs' creation and lifetime. Those made from the application's binaries are not followed.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use opencl_sys::*;

use super::table::{self, Program};
use super::{Reply, api, array, below, guarded};
use crate::opencl::entry_points::number;
use crate::opencl::handle::RawContext;
use crate::recipe::Code;

pub unsafe extern "C" fn create_with_source(
    context: cl_context,
    count: cl_uint,
    strings: *mut *const c_char,
    lengths: *const usize,
    status: *mut cl_int,
) -> cl_program {
    // SAFETY: the application's own call.
    let program =
        unsafe { below!(clCreateProgramWithSource)(context, count, strings, lengths, status) };
    follow(program, || {
        // SAFETY: the driver has accepted these, so there are `count` of each.
        let (strings, lengths) = unsafe { (array(strings, count)?, array(lengths, count)) };
        let mut text = Vec::new();
        for (index, &start) in strings.iter().enumerate() {
            // SAFETY: a string has its length, or else ends in a NUL.
            text.extend(unsafe {
                match lengths.map_or(0, |lengths| lengths[index]) {
                    _ if start.is_null() => return None,
                    0 => CStr::from_ptr(start).to_bytes(),
                    length => std::slice::from_raw_parts(start.cast(), length),
                }
            });
        }
        Some(objection(&text).map_or(Ok(Code::Source(text)), Err))
    });
    program
}

/// Why `source` is not worth caching, or not safe to.
fn objection(source: &[u8]) -> Option<&'static str> {
    if memchr::memchr(0, source).is_some_and(|at| source[at..].iter().any(|byte| *byte != 0)) {
        // Some drivers end the string there, and some the whole program.
        return Some("the source goes on after a NUL byte, which drivers read in different ways");
    }
    memchr::memmem::rfind(source, b"__constant int pyopencl_defeat_cache_")
        .map(|_| "PyOpenCL made the source unique; set PYOPENCL_NO_CACHE=1")
}

pub unsafe extern "C" fn create_with_il(
    context: cl_context,
    module: *const c_void,
    length: usize,
    status: *mut cl_int,
) -> cl_program {
    // SAFETY: the application's own call.
    let program = unsafe { below!(clCreateProgramWithIL)(context, module, length, status) };
    follow(program, || {
        // SAFETY: the driver has accepted the module with this length.
        let module = unsafe { std::slice::from_raw_parts(module.cast(), length) }.to_vec();
        Some(Ok(Code::Il { module, constants: Default::default() }))
    });
    program
}

fn follow(program: cl_program, code: impl FnOnce() -> Option<Result<Code, &'static str>>) {
    if !program.is_null()
        && let Some(code) = guarded(code)
    {
        let code = Some(code.map(Arc::new));
        table::with(|table| table.add_program(program, Program { code, ..Program::default() }));
    }
}

pub unsafe extern "C" fn set_constant(
    program: cl_program,
    id: cl_uint,
    size: usize,
    value: *const c_void,
) -> cl_int {
    // SAFETY: the application's own call.
    let status = unsafe { below!(clSetProgramSpecializationConstant)(program, id, size, value) };
    if status == CL_SUCCESS && !value.is_null() {
        // SAFETY: the driver has accepted the value with this size.
        let value = unsafe { std::slice::from_raw_parts(value.cast::<u8>(), size) }.to_vec();
        table::with(|table| {
            if let Some(Program { code: Some(Ok(code)), .. }) = table.program(program)
                && let Code::Il { constants, .. } = Arc::make_mut(code)
            {
                constants.insert(id, value.into());
            }
        });
    }
    status
}

pub unsafe extern "C" fn retain(program: cl_program) -> cl_int {
    // SAFETY: the application's own call.
    let status = unsafe { below!(clRetainProgram)(program) };
    if status == CL_SUCCESS {
        table::with(|table| table.program(program).map(|it| it.references += 1));
    }
    status
}

pub unsafe extern "C" fn release(program: cl_program) -> cl_int {
    let _unused = table::with(|table| table.release_program(program));
    // SAFETY: the application's own call.
    unsafe { below!(clReleaseProgram)(program) }
}

pub unsafe extern "C" fn context_info(
    context: cl_context,
    name: cl_context_info,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    // SAFETY: the application gives a buffer with its size.
    let reply = unsafe { Reply::new(size, value, size_ret) };
    let count = (name == CL_CONTEXT_REFERENCE_COUNT).then(|| guarded(|| references(context)));
    match count.flatten() {
        Some(count) => reply.give(&count.to_ne_bytes()),
        // SAFETY: the application's own call.
        None => unsafe { below!(clGetContextInfo)(context, name, size, value, size_ret) },
    }
}

/// The reference count that `context` would have without its hidden programs, if it has any.
fn references(context: cl_context) -> Option<cl_uint> {
    let hidden = table::with(|table| {
        let hidden = table.programs().filter_map(|it| it.built.as_ref()?.hidden.as_ref());
        hidden.filter(|it| it.context.id() == context).count() as u64
    });
    // SAFETY: those programs keep the context alive.
    let context = (hidden > 0).then(|| unsafe { RawContext::new(api(), context) })?;
    let count = || context.info(CL_CONTEXT_REFERENCE_COUNT).ok().map(|it| number(&it));
    // Only some drivers count a context's programs.
    let (before, _probe) = (count()?, context.program_from_source(b" ").ok()?);
    let each = u64::from(count()? > before);
    Some(before.saturating_sub(each * hidden) as cl_uint)
}
