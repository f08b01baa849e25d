//! Devices.

use opencl_sys::*;

use crate::base::error::Result;
use crate::opencl::entry_points;
use crate::opencl::entry_points::{Api, entry, query};

/// A device handle, which its context or platform keeps alive.
#[derive(Clone, Copy)]
pub struct RawDevice {
    pub(super) api: &'static Api,
    pub(super) id: cl_device_id,
}

// SAFETY: a device handle may be used from any thread.
unsafe impl Send for RawDevice {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawDevice {}

impl RawDevice {
    /// # Safety
    /// `id` is a device of `api` for as long as the result is used.
    pub unsafe fn new(api: &'static Api, id: cl_device_id) -> Self {
        Self { api, id }
    }

    /// The handle.
    pub fn id(self) -> cl_device_id {
        self.id
    }

    /// `clGetDeviceInfo`.
    pub fn info(self, name: cl_device_info) -> Result<Vec<u8>> {
        let get = entry!(self.api, clGetDeviceInfo);
        // SAFETY: the device is live, and `query` passes a buffer with its size.
        query("clGetDeviceInfo", |size, value, ret| unsafe { get(self.id, name, size, value, ret) })
    }

    /// `clGetPlatformInfo` for the device's platform.
    pub fn platform_info(self, name: cl_platform_info) -> Result<Vec<u8>> {
        let platform =
            entry_points::number(&self.info(CL_DEVICE_PLATFORM)?) as usize as cl_platform_id;
        let get = entry!(self.api, clGetPlatformInfo);
        // SAFETY: the driver gave the platform, and `query` passes a buffer with its size.
        query("clGetPlatformInfo", |size, value, ret| unsafe {
            get(platform, name, size, value, ret)
        })
    }

    /// The device's name, or "" if it gives none.
    pub fn name(self) -> String {
        entry_points::text(&self.info(CL_DEVICE_NAME).unwrap_or_default()).trim().to_owned()
    }

    /// An address within the driver's own library.
    pub(crate) fn driver_address(self) -> usize {
        // SAFETY: under cl_khr_icd, an object starts with a pointer to its driver's dispatch table.
        let table = unsafe { *self.id.cast::<*const cl_icd::cl_icd_dispatch>() };
        // SAFETY: the loader calls through this very slot.
        unsafe { (*table).clGetDeviceInfo }.map_or(0, |function| function as usize)
    }
}

/// A reference to a sub-device, released when dropped. Not every driver's programs hold one.
pub struct HeldDevice(RawDevice);

impl HeldDevice {
    /// Gives none for a platform's own device, which lives as long as the process.
    pub fn new(device: RawDevice) -> Option<Self> {
        // A driver that is too old to have parents is too old to count references.
        if entry_points::number(&device.info(CL_DEVICE_PARENT_DEVICE).ok()?) == 0 {
            return None;
        }
        // SAFETY: the device is live.
        let status = unsafe { device.api.0.clRetainDevice?(device.id) };
        (status == CL_SUCCESS).then(|| Self(device))
    }
}

impl Drop for HeldDevice {
    fn drop(&mut self) {
        if let Some(release) = self.0.api.0.clReleaseDevice {
            // SAFETY: this value owns one reference.
            unsafe { release(self.0.id) };
        }
    }
}

pub(super) fn ids(devices: &[RawDevice]) -> Vec<cl_device_id> {
    devices.iter().map(|device| device.id).collect()
}

/// The devices in a driver's answer, which the object that was asked keeps alive.
pub(super) fn devices_in(api: &'static Api, answer: &[u8]) -> Vec<RawDevice> {
    entry_points::sizes(answer)
        .into_iter()
        .map(|id| RawDevice { api, id: id as cl_device_id })
        .collect()
}
