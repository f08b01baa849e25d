//! OpenCL itself, whoever's driver it is: entry points, handles and devices.
#![allow(unsafe_code)]

pub mod answers;
pub mod aside;
mod devices;
pub mod entry_points;
pub mod environment;
pub mod handle;

pub use devices::{DeviceInfo, DeviceType, Selector, context_for, devices};
use opencl3::context::Context;
use opencl3::types::cl_device_id;

use self::entry_points::Api;
use self::handle::{RawContext, RawDevice};
use crate::base::error::{Error, Result};

/// The handle of `context`, for use while `context` lives.
pub fn raw_context(context: &Context) -> Result<RawContext> {
    // SAFETY: opencl3 uses the system's loader, and callers borrow `context` throughout.
    Ok(unsafe { RawContext::new(Api::system()?, context.get()) })
}

/// `devices` in `context`'s order and without repeats, once they are known to be some of its own.
pub fn in_context(context: &Context, devices: &[cl_device_id]) -> Result<Vec<RawDevice>> {
    chosen_from(&devices_of(context)?, devices)
}

/// `context`'s devices, for use while it lives.
pub fn devices_of(context: &Context) -> Result<Vec<RawDevice>> {
    let api = Api::system()?;
    // SAFETY: opencl3 takes a context's devices to live as long as the context.
    Ok(context.devices().iter().map(|id| unsafe { RawDevice::new(api, *id) }).collect())
}

/// Those of a context's devices, `all`, that are `wanted`, in the context's order. PoCL pairs
/// binaries with a build's list of devices, and others with the context's.
pub fn chosen_from(all: &[RawDevice], wanted: &[cl_device_id]) -> Result<Vec<RawDevice>> {
    let is_known = |id: &cl_device_id| all.iter().any(|device| device.id() == *id);
    if wanted.is_empty() || !wanted.iter().all(is_known) {
        return Err(Error::invalid("devices", "give one or more of the context's devices"));
    }
    Ok(all.iter().filter(|device| wanted.contains(&device.id())).copied().collect())
}
