//! Kernels, which on a hit are the hidden program's but answer as the application's program's would.

use std::ffi::{CStr, c_char, c_void};

use opencl_sys::*;

use super::built::Built;
use super::table::{self, Kernel};
use super::{Reply, api, below, guarded, launches};
use crate::object::entry::{Answer, Query};
use crate::opencl::entry_points::{number, query, text};
use crate::opencl::handle::RawDevice;

/// The program that has the code for `program`'s kernels.
fn compiled(program: cl_program, built: Option<&Built>) -> cl_program {
    built.and_then(|built| built.hidden.as_ref()).map_or(program, |hidden| hidden.program.id())
}

pub unsafe extern "C" fn create(
    program: cl_program,
    name: *const c_char,
    status: *mut cl_int,
) -> cl_kernel {
    let built = table::built(program);
    // SAFETY: the application's own call, or the same for the hidden program.
    let kernel =
        unsafe { below!(clCreateKernel)(compiled(program, built.as_deref()), name, status) };
    if !kernel.is_null() {
        // SAFETY: the driver has accepted the name.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into();
        table::with(|table| table.add_kernel(kernel, program, name));
    }
    kernel
}

pub unsafe extern "C" fn create_all(
    program: cl_program,
    room: cl_uint,
    kernels: *mut cl_kernel,
    count_ret: *mut cl_uint,
) -> cl_int {
    let (create, built) = (below!(clCreateKernelsInProgram), table::built(program));
    let compiled = compiled(program, built.as_deref());
    let mut own_count = 0;
    let count =
        if count_ret.is_null() && !kernels.is_null() { &raw mut own_count } else { count_ret };
    // SAFETY: the application's own call, or the same for the hidden program.
    let status = unsafe { create(compiled, room, kernels, count) };
    if status != CL_SUCCESS || kernels.is_null() {
        return status;
    }
    // SAFETY: the driver has filled this many.
    let kernels = unsafe { std::slice::from_raw_parts_mut(kernels, room.min(*count) as usize) };
    let mut named: Vec<_> = kernels.iter().map(|&kernel| (name_of(kernel), kernel)).collect();
    // Applications pick kernels by position, and a binary may list them in another order.
    guarded(|| {
        let listed = Query::Program(CL_PROGRAM_KERNEL_NAMES);
        let names = text(built.as_ref()?.answer(0, listed)?.as_ref().ok()?);
        named.sort_by_cached_key(|(name, _)| names.split(';').position(|it| it == name));
        Some(())
    });
    for (slot, (name, kernel)) in kernels.iter_mut().zip(named) {
        *slot = kernel;
        table::with(|table| table.add_kernel(kernel, program, name.into()));
    }
    status
}

fn name_of(kernel: cl_kernel) -> String {
    // SAFETY: the driver has just made the kernel, and `query` passes a buffer with its size.
    let ask = |size, value, ret| unsafe {
        below!(clGetKernelInfo)(kernel, CL_KERNEL_FUNCTION_NAME, size, value, ret)
    };
    text(&query("clGetKernelInfo", ask).unwrap_or_default())
}

pub unsafe extern "C" fn clone(kernel: cl_kernel, status: *mut cl_int) -> cl_kernel {
    // SAFETY: the application's own call.
    let copy = unsafe { below!(clCloneKernel)(kernel, status) };
    if !copy.is_null()
        && let Some(Kernel { program, name, .. }) = table::kernel(kernel)
    {
        table::with(|table| table.add_kernel(copy, program as cl_program, name));
    }
    copy
}

pub unsafe extern "C" fn retain(kernel: cl_kernel) -> cl_int {
    // SAFETY: the application's own call.
    let status = unsafe { below!(clRetainKernel)(kernel) };
    if status == CL_SUCCESS {
        table::with(|table| table.retain_kernel(kernel));
    }
    status
}

pub unsafe extern "C" fn release(kernel: cl_kernel) -> cl_int {
    let unused = table::with(|table| table.release_kernel(kernel));
    if unused.as_ref().is_some_and(|(kernel, _)| kernel.built.is_some()) {
        launches::forget_handles();
    }
    // SAFETY: the application's own call.
    unsafe { below!(clReleaseKernel)(kernel) }
}

/// Repeats the source build's answer, if `kernel` is from a program that was loaded.
fn repeat(kernel: cl_kernel, query: Query, reply: Reply) -> Option<cl_int> {
    let Kernel { name, built, .. } = table::kernel(kernel)?;
    let built = built?;
    let only_the_driver_knows = matches!(query, Query::Argument(..))
        && built.quirks().null_options_give_argument_info
        && built.recipe.options.keyed().is_empty();
    if only_the_driver_knows {
        return None;
    }
    Some(reply.repeat(built.kernel_answer(0, &name, query)?))
}

pub unsafe extern "C" fn info(
    kernel: cl_kernel,
    name: cl_kernel_info,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    // SAFETY: the application gives a buffer with its size.
    let reply = unsafe { Reply::new(size, value, size_ret) };
    let answered = guarded(|| match name {
        CL_KERNEL_PROGRAM => Some(reply.give(&table::kernel(kernel)?.program.to_ne_bytes())),
        CL_KERNEL_ATTRIBUTES => repeat(kernel, Query::Kernel(name), reply),
        _ => None,
    });
    // SAFETY: the application's own call.
    answered
        .unwrap_or_else(|| unsafe { below!(clGetKernelInfo)(kernel, name, size, value, size_ret) })
}

pub unsafe extern "C" fn argument_info(
    kernel: cl_kernel,
    index: cl_uint,
    name: cl_kernel_arg_info,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    // SAFETY: the application gives a buffer with its size.
    let reply = unsafe { Reply::new(size, value, size_ret) };
    // SAFETY: the application's own call.
    guarded(|| repeat(kernel, Query::Argument(index, name), reply)).unwrap_or_else(|| unsafe {
        below!(clGetKernelArgInfo)(kernel, index, name, size, value, size_ret)
    })
}

pub unsafe extern "C" fn work_group_info(
    kernel: cl_kernel,
    device: cl_device_id,
    name: cl_kernel_work_group_info,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    // SAFETY: the application's own call, or the same with a buffer that `query` passes.
    let ask = |size, value, ret| unsafe {
        below!(clGetKernelWorkGroupInfo)(kernel, device, name, size, value, ret)
    };
    // SAFETY: the application gives a buffer with its size.
    let reply = unsafe { Reply::new(size, value, size_ret) };
    // The largest work-group size depends on the machine, as the entry's key does not.
    let fixed = CL_KERNEL_COMPILE_WORK_GROUP_SIZE..=CL_KERNEL_PRIVATE_MEM_SIZE;
    let answered = guarded(|| {
        let known = fixed.contains(&name).then(|| table::kernel(kernel))??;
        let built = known.built.filter(|built| built.loaded)?;
        let now = query("clGetKernelWorkGroupInfo", ask).ok()?;
        // SAFETY: the driver has just accepted the device.
        let given = (!device.is_null()).then(|| unsafe { RawDevice::new(api(), device) });
        let place = given.map_or(Some(0), |device| built.place(device))?;
        let stored = built.kernel_answer(place, &known.name, Query::WorkGroup(name))?;
        Some(match name {
            CL_KERNEL_LOCAL_MEM_SIZE => {
                let size = local_memory(&built, place, &known.name, stored, number(&now))?;
                reply.give(&size.to_ne_bytes())
            }
            _ => reply.repeat(stored),
        })
    });
    answered.unwrap_or_else(|| ask(size, value, size_ret))
}

/// What the source build's kernel used, and what arguments have added to this one's `now`.
fn local_memory(built: &Built, place: usize, name: &str, stored: &Answer, now: u64) -> Option<u64> {
    // Only machine code counts otherwise than the source build.
    built.entry(place)?.fallback()?;
    let fresh = built.hidden.as_ref()?.program.kernel(name).ok()?;
    let fresh = fresh.work_group_info(built.devices[place], CL_KERNEL_LOCAL_MEM_SIZE).ok()?;
    Some(number(stored.as_ref().ok()?) + now.saturating_sub(number(&fresh)))
}
