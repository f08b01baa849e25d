//! Everything that talks to OpenCL: the public builder, the driver, identities and finishing.
#![allow(unsafe_code)]

mod answers;
pub mod api;
mod builder;
mod built;
mod devices;
pub mod driver;
mod drop_in;
#[cfg(feature = "cli")]
pub mod finish;
pub mod handle;
mod identity;
pub mod platform;
pub mod vendor;

pub use builder::ProgramBuilder;
pub use built::BuiltProgram;
pub use devices::{DeviceInfo, DeviceType, Selector, devices};
pub use drop_in::create_and_build_from_source;
use opencl3::context::Context;
use opencl3::types::cl_device_id;

use self::api::Api;
use self::handle::{RawContext, RawDevice};
use crate::error::{Error, Result};
use crate::identity::Identity;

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

/// The identity of one of the machine's devices. Needs no context.
pub fn identify(device: &DeviceInfo) -> Result<Identity> {
    // SAFETY: a platform's own devices live as long as the process.
    identity::identify(unsafe { RawDevice::new(Api::system()?, device.device.id()) })
}
