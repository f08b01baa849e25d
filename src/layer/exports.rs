//! What loaders look up in the layer's library.

use std::ffi::c_void;
use std::sync::Mutex;

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::cl_layer::{CL_LAYER_API_VERSION, CL_LAYER_API_VERSION_100, CL_LAYER_NAME};
use opencl_sys::{CL_INVALID_VALUE, CL_SUCCESS, cl_int, cl_uint};

use super::{BELOW, Reply, copies, guarded, hooks, session, table};
use crate::base::sync::locked;
use crate::finish::spool::LAYER_NAME;
use crate::opencl::entry_points::Api;
use crate::opencl::environment;
use crate::sys::signals::QuietWrites;

const SLOTS: usize = size_of::<cl_icd_dispatch>() / size_of::<usize>();

/// The tables that loaders were given, which they may use for as long as the process lives. Listed
/// here, they are no leak to a sanitizer.
static TABLES: Mutex<Vec<&Api>> = Mutex::new(Vec::new());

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
    if target.is_null() || slots_ret.is_null() || table_ret.is_null() {
        return CL_INVALID_VALUE;
    }
    let slots = SLOTS.min(slots as usize);
    // SAFETY: every slot is an optional function pointer, and the loader's table has `slots` of them.
    let below = unsafe {
        let mut table: cl_icd_dispatch = std::mem::zeroed();
        (&raw mut table).cast::<usize>().copy_from(target.cast(), slots);
        table
    };
    let table: &Api = Box::leak(Box::new(Api(guarded(|| hooked(below)).unwrap_or(below))));
    locked(&TABLES).push(table);
    // SAFETY: both can be written.
    unsafe {
        slots_ret.write(slots as cl_uint);
        table_ret.write(&raw const table.0);
    }
    CL_SUCCESS
}

/// `below` with the layer's hooks in it, unless the layer is switched off, or another copy acts.
///
/// A process may have several loaders, as when a Python package bundles one. Each gets hooks that
/// lead back to itself. The layer's own calls all go through the first, which does for any object,
/// since an object names its driver.
fn hooked(below: cl_icd_dispatch) -> Option<cl_icd_dispatch> {
    let _quiet = QuietWrites::start();
    if !copies::is_this_one() || !session::begin() {
        return None;
    }
    environment::note_within_loader();
    if BELOW.set(Api(below)).is_ok() {
        table::guard_forks();
    }
    let mut table = below;
    hooks::install(&mut table);
    Some(table)
}
