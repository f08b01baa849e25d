//! OpenCL itself, whoever's driver it is: entry points, handles and devices.
#![allow(unsafe_code)]

pub mod answers;
mod devices;
pub mod entry_points;
pub mod handle;

pub use devices::{DeviceInfo, DeviceType, Selector, devices};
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
/// PoCL pairs binaries with a build's list of devices, and others with the context's.
pub fn in_context(context: &Context, devices: &[cl_device_id]) -> Result<Vec<RawDevice>> {
    if devices.is_empty() || !devices.iter().all(|device| context.devices().contains(device)) {
        return Err(Error::invalid("devices", "give one or more of the context's devices"));
    }
    let api = Api::system()?;
    let chosen = context.devices().iter().filter(|id| devices.contains(id));
    // SAFETY: the context keeps its devices alive, and a program keeps its context.
    Ok(chosen.map(|id| unsafe { RawDevice::new(api, *id) }).collect())
}
