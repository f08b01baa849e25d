//! Asks a device who it is.

use opencl_sys::*;

use crate::base::error::Result;
use crate::opencl::DeviceInfo;
use crate::opencl::entry_points::{number, text};
use crate::opencl::handle::RawDevice;
use crate::recipe::identity::Identity;
use crate::sys::library;

const TEXTS: [(&str, cl_device_info); 6] = [
    (Identity::DEVICE, CL_DEVICE_NAME),
    (Identity::DRIVER, CL_DRIVER_VERSION),
    ("device vendor", CL_DEVICE_VENDOR),
    ("device version", CL_DEVICE_VERSION),
    ("device profile", CL_DEVICE_PROFILE),
    ("the list of extensions", CL_DEVICE_EXTENSIONS),
];

/// Nothing that varies with a machine's size: a sub-device, or a node with more cores, matches.
/// Nor the vendor id, which PoCL 3.1 counts up from one device to the next.
const NUMBERS: [(&str, cl_device_info); 3] = [
    ("device address width", CL_DEVICE_ADDRESS_BITS),
    ("little-endian", CL_DEVICE_ENDIAN_LITTLE),
    ("image support", CL_DEVICE_IMAGE_SUPPORT),
];

/// The identity of one of the machine's devices. Needs no context.
pub fn identify(device: &DeviceInfo) -> Result<Identity> {
    of_handle(device.raw()?)
}

/// The identity of `device` in this process's environment.
pub fn of_handle(device: RawDevice) -> Result<Identity> {
    let mut identity = Identity::default();
    let mut add =
        |name: &str, value: String| identity.facts.insert(name.into(), value.trim().into());
    add(Identity::PLATFORM, text(&device.platform_info(CL_PLATFORM_NAME)?));
    add("platform version", text(&device.platform_info(CL_PLATFORM_VERSION)?));
    add("pointer width", usize::BITS.to_string());
    for (fact, name) in TEXTS {
        add(fact, text(&device.info(name)?));
    }
    for (fact, name) in NUMBERS {
        add(fact, number(&device.info(name)?).to_string());
    }
    if text(&device.platform_info(CL_PLATFORM_EXTENSIONS)?).contains("cl_khr_icd")
        && let Some(build) = library::library_build(device.driver_address())
    {
        add("driver build", build);
    }
    super::of(&identity).variables().add_to(&mut identity, std::env::vars_os());
    Ok(identity)
}
