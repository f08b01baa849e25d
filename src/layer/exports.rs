//! What loaders look up in the layer's library.

use std::ffi::c_void;
use std::sync::OnceLock;

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::cl_layer::{CL_LAYER_API_VERSION, CL_LAYER_API_VERSION_100, CL_LAYER_NAME};
use opencl_sys::{CL_INVALID_OPERATION, CL_INVALID_VALUE, CL_SUCCESS, cl_int, cl_uint};

use super::{
    BELOW, Reply, builds, guarded, kernels, launches, links, programs, queries, session, table,
};
use crate::finish::spool::LAYER_NAME;
use crate::opencl::entry_points::Api;

const SLOTS: usize = size_of::<cl_icd_dispatch>() / size_of::<usize>();

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(
    name: cl_uint,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    // SAFETY: the loader gives a buffer with its size.
    let reply = unsafe { Reply::new(size, value, size_ret) };
    match name {
        CL_LAYER_API_VERSION => reply.give(&CL_LAYER_API_VERSION_100.to_ne_bytes()),
        CL_LAYER_NAME => reply.give_text(LAYER_NAME.as_bytes()),
        _ => CL_INVALID_VALUE,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    slots: cl_uint,
    target: *const cl_icd_dispatch,
    slots_ret: *mut cl_uint,
    table_ret: *mut *const cl_icd_dispatch,
    _properties: *const u64,
) -> cl_int {
    // SAFETY: the contract is the same.
    unsafe { init(slots, target, slots_ret, table_ret) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    slots: cl_uint,
    target: *const cl_icd_dispatch,
    slots_ret: *mut cl_uint,
    table_ret: *mut *const cl_icd_dispatch,
) -> cl_int {
    // SAFETY: the contract is the same.
    unsafe { init(slots, target, slots_ret, table_ret) }
}

/// Exported names could bind to another layer's, so neither export calls the other.
unsafe fn init(
    slots: cl_uint,
    target: *const cl_icd_dispatch,
    slots_ret: *mut cl_uint,
    table_ret: *mut *const cl_icd_dispatch,
) -> cl_int {
    static OWN: OnceLock<Api> = OnceLock::new();
    if target.is_null() || slots_ret.is_null() || table_ret.is_null() {
        return CL_INVALID_VALUE;
    }
    let slots = SLOTS.min(slots as usize);
    // SAFETY: every slot is an optional function pointer, and the loader's table has `slots` of them.
    let mut table = unsafe {
        let mut table: cl_icd_dispatch = std::mem::zeroed();
        (&raw mut table).cast::<usize>().copy_from(target.cast(), slots);
        table
    };
    // Listed twice, or given to a second loader, the layer would call itself or the wrong one.
    if BELOW.set(Api(table)).is_err() {
        return CL_INVALID_OPERATION;
    }
    if guarded(|| session::begin().then(table::guard_forks)).is_some() {
        hook(&mut table);
    }
    // SAFETY: both can be written, and the table lives as long as the process.
    unsafe {
        slots_ret.write(slots as cl_uint);
        table_ret.write(&OWN.get_or_init(|| Api(table)).0);
    }
    CL_SUCCESS
}

fn hook(table: &mut cl_icd_dispatch) {
    macro_rules! hooks {
        ($($name:ident => $hook:path,)*) => {$(
            if table.$name.is_some() {
                table.$name = Some($hook);
            }
        )*};
    }
    hooks! {
        clCreateProgramWithSource => programs::create_with_source,
        clCreateProgramWithIL => programs::create_with_il,
        clSetProgramSpecializationConstant => programs::set_constant,
        clRetainProgram => programs::retain,
        clReleaseProgram => programs::release,
        clGetContextInfo => programs::context_info,
        clBuildProgram => builds::build,
        clCompileProgram => builds::compile,
        clLinkProgram => links::link,
        clGetProgramInfo => queries::program_info,
        clGetProgramBuildInfo => queries::build_info,
        clCreateKernel => kernels::create,
        clCreateKernelsInProgram => kernels::create_all,
        clCloneKernel => kernels::clone,
        clRetainKernel => kernels::retain,
        clReleaseKernel => kernels::release,
        clGetKernelInfo => kernels::info,
        clGetKernelArgInfo => kernels::argument_info,
        clGetKernelWorkGroupInfo => kernels::work_group_info,
        clEnqueueNDRangeKernel => launches::enqueue,
        clEnqueueTask => launches::enqueue_task,
    }
}
