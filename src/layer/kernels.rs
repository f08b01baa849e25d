//! Kernels, which on a hit are the hidden program's but answer as the application's program's would.

use std::ffi::{CStr, c_char, c_void};

use opencl_sys::*;

use super::built::Built;
use super::call::Call;
use super::table::{self, FollowedKernel};
use super::{Reply, api, below, launches, programs};
use crate::object::entry::{Answer, Query};
use crate::opencl::entry_points::{number, query, text};
use crate::opencl::handle::RawDevice;

pub unsafe fn create(call: &Call<cl_program, cl_kernel>, name: *const c_char) -> cl_kernel {
    let kernel = programs::where_the_code_is(call);
    if !kernel.is_null() {
        // SAFETY: the driver has accepted the name.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into();
        table::with(|table| table.add_kernel(kernel, call.own, name));
    }
    kernel
}

pub unsafe fn create_all(
    call: &Call<(cl_program, *mut cl_uint), cl_int>,
    room: cl_uint,
    kernels: *mut cl_kernel,
) -> cl_int {
    let (program, count_ret) = call.own;
    let built = table::built(program);
    let hidden = built.as_ref().and_then(|built| built.hidden.as_ref());
    let compiled = hidden.map_or(program, |hidden| hidden.take_into_use());
    let mut own_count = 0;
    let needs_count = count_ret.is_null() && !kernels.is_null();
    let count = if needs_count { &raw mut own_count } else { count_ret };
    // SAFETY: `built` keeps a hidden program alive, and the count can be written.
    let status = unsafe { call.make_with((compiled, count)) };
    if status != CL_SUCCESS || kernels.is_null() {
        return status;
    }

    // SAFETY: the driver has filled this many.
    let kernels = unsafe { std::slice::from_raw_parts_mut(kernels, room.min(*count) as usize) };
    let mut named: Vec<_> = kernels.iter().map(|&kernel| (name_of(kernel), kernel)).collect();
    // Applications pick kernels by position, and a binary may list them in another order.
    if let Some(built) = &built
        && let Some(Ok(names)) = built.answer(0, Query::Program(CL_PROGRAM_KERNEL_NAMES))
    {
        let names = text(names);
        named.sort_by_cached_key(|(name, _)| names.split(';').position(|it| it == name));
    }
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

pub fn clone(call: &Call<(), cl_kernel>, kernel: cl_kernel) -> cl_kernel {
    let copy = call.make();
    if !copy.is_null()
        && let Some(FollowedKernel { program, name, .. }) = table::kernel(kernel)
    {
        table::with(|table| table.add_kernel(copy, program as cl_program, name));
    }
    copy
}

pub fn retain(call: &Call<(), cl_int>, kernel: cl_kernel) -> cl_int {
    let status = call.make();
    if status == CL_SUCCESS {
        table::with(|table| table.retain_kernel(kernel));
    }
    status
}

pub fn release(call: &Call<(), cl_int>, kernel: cl_kernel) -> cl_int {
    let unused = table::with(|table| table.release_kernel(kernel));
    if unused.as_ref().is_some_and(|(kernel, _)| kernel.built.is_some()) {
        launches::forget_handles();
    }
    call.make()
}

/// Repeats the source build's answer, if `kernel` is from a program that was loaded.
fn repeat(kernel: cl_kernel, query: Query, reply: Reply) -> Option<cl_int> {
    let FollowedKernel { name, built, .. } = table::kernel(kernel)?;
    let built = built?;
    let only_the_driver_knows = matches!(query, Query::Argument(..))
        && built.quirks().null_options_give_argument_info
        && built.recipe.options.keyed().is_empty();
    if only_the_driver_knows {
        return None;
    }
    Some(reply.repeat(built.kernel_answer(0, &name, query)?))
}

pub fn info(
    call: &Call<(), cl_int>,
    kernel: cl_kernel,
    name: cl_kernel_info,
    reply: Reply,
) -> cl_int {
    let answered = match name {
        CL_KERNEL_PROGRAM => table::kernel(kernel).map(|it| reply.give(&it.program.to_ne_bytes())),
        CL_KERNEL_ATTRIBUTES => repeat(kernel, Query::Kernel(name), reply),
        _ => None,
    };
    answered.unwrap_or_else(|| call.make())
}

pub fn argument_info(
    call: &Call<(), cl_int>,
    kernel: cl_kernel,
    index: cl_uint,
    name: cl_kernel_arg_info,
    reply: Reply,
) -> cl_int {
    repeat(kernel, Query::Argument(index, name), reply).unwrap_or_else(|| call.make())
}

/// A query, whose answer can go to another buffer.
type WorkGroupQuery<'a> = Call<'a, (usize, *mut c_void, *mut usize), cl_int>;

pub unsafe fn work_group_info(
    call: &WorkGroupQuery,
    kernel: cl_kernel,
    device: cl_device_id,
    name: cl_kernel_work_group_info,
) -> cl_int {
    // The largest work-group size depends on the machine, as the entry's key does not.
    let fixed = CL_KERNEL_COMPILE_WORK_GROUP_SIZE..=CL_KERNEL_PRIVATE_MEM_SIZE;
    if fixed.contains(&name)
        && let Some(answer) = stored_work_group_info(call, kernel, device, name)
    {
        let (size, value, size_ret) = call.own;
        // SAFETY: the application gives a buffer with its size.
        return unsafe { Reply::new(size, value, size_ret) }.repeat(&answer);
    }
    call.make()
}

/// The source build's answer, if `kernel` is from a program that was loaded.
fn stored_work_group_info(
    call: &WorkGroupQuery,
    kernel: cl_kernel,
    device: cl_device_id,
    name: cl_kernel_work_group_info,
) -> Option<Answer> {
    let kernel = table::kernel(kernel)?;
    let built = kernel.built.filter(|built| built.loaded)?;
    // SAFETY: `query` passes a buffer with its size.
    let ask = |size, value, ret| unsafe { call.make_with((size, value, ret)) };
    let now = query("clGetKernelWorkGroupInfo", ask).ok()?;
    let place = if device.is_null() {
        0
    } else {
        // SAFETY: the driver has just accepted the device.
        built.place(unsafe { RawDevice::new(api(), device) })?
    };
    let is_the_models_own =
        matches!(name, CL_KERNEL_WORK_GROUP_SIZE | CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE);
    let maker = built.entry(place)?.meta().description.identity.device();
    if is_the_models_own && maker != built.devices[place].name() {
        return None;
    }
    let stored = built.kernel_answer(place, &kernel.name, Query::WorkGroup(name))?;
    if name != CL_KERNEL_LOCAL_MEM_SIZE {
        return Some(stored.clone());
    }
    let size = local_memory(&built, place, &kernel.name, stored, number(&now))?;
    Some(Ok(size.to_ne_bytes().to_vec().into()))
}

/// What the source build's kernel used, and what arguments have added to this one's `now`.
fn local_memory(built: &Built, place: usize, name: &str, stored: &Answer, now: u64) -> Option<u64> {
    // Only machine code counts otherwise than the source build.
    built.entry(place)?.fallback()?;
    let fresh = built.hidden.as_ref()?.program.kernel(name).ok()?;
    let fresh = fresh.work_group_info(built.devices[place], CL_KERNEL_LOCAL_MEM_SIZE).ok()?;
    Some(number(stored.as_ref().ok()?) + now.saturating_sub(number(&fresh)))
}
