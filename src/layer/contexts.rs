//! Gives a driver its start-up files before it makes a context.

use std::ptr::null_mut;

use opencl_sys::*;

use super::call::Call;
use super::{api, array, session};
use crate::drivers;
use crate::opencl::handle::RawDevice;
use crate::sys::signals::QuietWrites;

pub unsafe fn create(
    call: &Call<(), cl_context>,
    count: cl_uint,
    devices: *const cl_device_id,
) -> cl_context {
    // SAFETY: the application vouches for the array.
    if let Some(&[first, ..]) = unsafe { array(devices, count) } {
        // SAFETY: and for its devices.
        unsafe { prepare(first) };
    }
    call.make()
}

pub unsafe fn create_from_type(
    call: &Call<(), cl_context>,
    properties: *const cl_context_properties,
    kind: cl_device_type,
) -> cl_context {
    let mut first = null_mut();
    if let Some(list) = api().0.clGetDeviceIDs {
        // SAFETY: the application vouches for the properties, and there is room for one device.
        unsafe {
            list(platform_in(properties), kind, 1, &raw mut first, null_mut());
            prepare(first);
        }
    }
    call.make()
}

/// The platform that `properties` name, or null for the loader's choice.
///
/// # Safety
/// They are null, or pairs of a name and a value that end in a name of 0.
unsafe fn platform_in(mut properties: *const cl_context_properties) -> cl_platform_id {
    // SAFETY: the caller vouches for the list.
    unsafe {
        while !properties.is_null() && *properties != 0 {
            if *properties == CL_CONTEXT_PLATFORM {
                return *properties.add(1) as cl_platform_id;
            }
            properties = properties.add(2);
        }
    }
    null_mut()
}

/// # Safety
/// `device` is null, or live.
unsafe fn prepare(device: cl_device_id) {
    if device.is_null() {
        return;
    }
    // SAFETY: the caller vouches for it.
    let device = unsafe { RawDevice::new(api(), device) };
    drivers::note_variables(device);
    if drivers::unused_startup_dir(device).is_some() {
        let _quiet = QuietWrites::start();
        if let Ok(cache) = session::cache() {
            cache.restore_startup_files(device);
        }
    }
}
