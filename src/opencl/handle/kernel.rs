//! Kernels.

use opencl_sys::*;

use super::RawDevice;
use crate::base::error::Result;
use crate::opencl::entry_points::{Api, entry, query};

/// One reference to a kernel, released when dropped.
pub struct RawKernel {
    pub(super) api: &'static Api,
    pub(super) id: cl_kernel,
}

impl RawKernel {
    /// Gives up the reference without releasing it.
    pub fn into_id(self) -> cl_kernel {
        std::mem::ManuallyDrop::new(self).id
    }

    /// `clGetKernelInfo`.
    pub fn info(&self, name: cl_kernel_info) -> Result<Vec<u8>> {
        let get = entry!(self.api, clGetKernelInfo);
        // SAFETY: the kernel is live, and `query` passes a buffer with its size.
        query("clGetKernelInfo", |size, value, ret| unsafe { get(self.id, name, size, value, ret) })
    }

    /// `clGetKernelArgInfo`.
    pub fn argument_info(&self, index: u32, name: cl_kernel_arg_info) -> Result<Vec<u8>> {
        let get = entry!(self.api, clGetKernelArgInfo);
        // SAFETY: the kernel is live, and `query` passes a buffer with its size.
        query("clGetKernelArgInfo", |size, value, ret| unsafe {
            get(self.id, index, name, size, value, ret)
        })
    }

    /// `clGetKernelWorkGroupInfo`.
    pub fn work_group_info(
        &self,
        device: RawDevice,
        name: cl_kernel_work_group_info,
    ) -> Result<Vec<u8>> {
        let get = entry!(self.api, clGetKernelWorkGroupInfo);
        // SAFETY: both handles are live, and `query` passes a buffer with its size.
        query("clGetKernelWorkGroupInfo", |size, value, ret| unsafe {
            get(self.id, device.id, name, size, value, ret)
        })
    }
}

impl Drop for RawKernel {
    fn drop(&mut self) {
        if let Some(release) = self.api.0.clReleaseKernel {
            // SAFETY: this value owns one reference.
            unsafe { release(self.id) };
        }
    }
}
