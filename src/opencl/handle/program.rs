//! Programs.

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};

use opencl_sys::*;

use super::device::{devices_in, ids};
use super::{RawContext, RawDevice, RawKernel, c_string};
use crate::base::error::{Error, Result};
use crate::opencl::entry_points;
use crate::opencl::entry_points::{Api, check, entry, query};

/// One reference to a program, released when dropped.
pub struct RawProgram {
    pub(super) api: &'static Api,
    pub(super) id: cl_program,
}

// SAFETY: OpenCL's calls on programs are thread-safe.
unsafe impl Send for RawProgram {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawProgram {}

impl RawProgram {
    /// Takes a reference of its own to `id`.
    ///
    /// # Safety
    /// `id` is a live program of `api`.
    pub unsafe fn retain(api: &'static Api, id: cl_program) -> Result<Self> {
        let retain = entry!(api, clRetainProgram);
        // SAFETY: the caller vouches for the handle.
        check("clRetainProgram", unsafe { retain(id) }).map(|()| Self { api, id })
    }

    /// The handle.
    pub fn id(&self) -> cl_program {
        self.id
    }

    /// Another reference to the same program.
    pub fn share(&self) -> Result<Self> {
        // SAFETY: this value keeps the program alive.
        unsafe { Self::retain(self.api, self.id) }
    }

    /// Gives up the reference without releasing it.
    pub fn into_id(self) -> cl_program {
        std::mem::ManuallyDrop::new(self).id
    }

    /// Its context, for use while the program lives.
    pub fn context(&self) -> Result<RawContext> {
        let id = entry_points::number(&self.info(CL_PROGRAM_CONTEXT)?) as usize as cl_context;
        Ok(RawContext { api: self.api, id })
    }

    /// The devices that it can be built for.
    pub fn devices(&self) -> Result<Vec<RawDevice>> {
        Ok(devices_in(self.api, &self.info(CL_PROGRAM_DEVICES)?))
    }

    /// `clSetProgramSpecializationConstant`.
    pub fn specialise(&self, constant: u32, value: &[u8]) -> Result<()> {
        let set = entry!(self.api, clSetProgramSpecializationConstant);
        // SAFETY: the value comes with its length.
        let status = unsafe { set(self.id, constant, value.len(), value.as_ptr().cast()) };
        check("clSetProgramSpecializationConstant", status)
    }

    /// `clBuildProgram`.
    pub fn build(&self, devices: &[RawDevice], options: Option<&CStr>) -> Result<()> {
        let options = options.map_or(null(), CStr::as_ptr);
        let (build, list) = (entry!(self.api, clBuildProgram), ids(devices));
        // SAFETY: the list comes with its length, and there is no callback.
        let status = unsafe {
            build(self.id, list.len() as cl_uint, list.as_ptr(), options, None, null_mut())
        };
        self.built("clBuildProgram", status, devices)
    }

    /// `clCompileProgram`.
    pub fn compile(
        &self,
        devices: &[RawDevice],
        options: Option<&CStr>,
        headers: &[(CString, Self)],
    ) -> Result<()> {
        let (compile, list) = (entry!(self.api, clCompileProgram), ids(devices));
        let (mut names, programs): (Vec<_>, Vec<_>) =
            headers.iter().map(|(name, it)| (name.as_ptr(), it.id)).unzip();
        let (names, programs) = match headers {
            [] => (null_mut(), null()),
            _ => (names.as_mut_ptr(), programs.as_ptr()),
        };
        // SAFETY: the arrays come with their lengths, and there is no callback.
        let status = unsafe {
            let (count, headers) = (list.len() as cl_uint, headers.len() as cl_uint);
            compile(
                self.id,
                count,
                list.as_ptr(),
                options.map_or(null(), CStr::as_ptr),
                headers,
                programs,
                names,
                None,
                null_mut(),
            )
        };
        self.built("clCompileProgram", status, devices)
    }

    /// Turns a build's status into a result, with the logs if the compiler objected.
    pub fn built(&self, call: &'static str, status: cl_int, devices: &[RawDevice]) -> Result<()> {
        let rejections = [
            CL_BUILD_PROGRAM_FAILURE,
            CL_COMPILE_PROGRAM_FAILURE,
            CL_LINK_PROGRAM_FAILURE,
            CL_INVALID_BUILD_OPTIONS,
            CL_INVALID_COMPILER_OPTIONS,
            CL_INVALID_LINKER_OPTIONS,
        ];
        if !rejections.contains(&status) {
            return check(call, status);
        }
        Err(Error::Build {
            code: entry_points::error_code(status),
            logs: devices.iter().map(|it| self.log(*it)).collect(),
        })
    }

    /// The build log for `device`, empty if the driver gives none.
    pub fn log(&self, device: RawDevice) -> crate::base::error::DeviceLog {
        let log = self.build_info(device, CL_PROGRAM_BUILD_LOG).unwrap_or_default();
        crate::base::error::DeviceLog { device: device.name(), log: entry_points::text(&log) }
    }

    /// `clGetProgramInfo`, for any name but `CL_PROGRAM_BINARIES`.
    pub fn info(&self, name: cl_program_info) -> Result<Vec<u8>> {
        assert_ne!(name, CL_PROGRAM_BINARIES, "the driver would write through the buffer's bytes");
        let get = entry!(self.api, clGetProgramInfo);
        // SAFETY: the program is live, and `query` passes a buffer with its size.
        query("clGetProgramInfo", |size, value, ret| unsafe {
            get(self.id, name, size, value, ret)
        })
    }

    /// `clGetProgramBuildInfo`.
    pub fn build_info(&self, device: RawDevice, name: cl_program_build_info) -> Result<Vec<u8>> {
        let get = entry!(self.api, clGetProgramBuildInfo);
        // SAFETY: both handles are live, and `query` passes a buffer with its size.
        query("clGetProgramBuildInfo", |size, value, ret| unsafe {
            get(self.id, device.id, name, size, value, ret)
        })
    }

    /// The binaries, in the driver's order. A device that was not built for has an empty one.
    pub fn binaries(&self) -> Result<Vec<Vec<u8>>> {
        let get = entry!(self.api, clGetProgramInfo);
        let sizes = entry_points::sizes(&self.info(CL_PROGRAM_BINARY_SIZES)?);
        let mut binaries: Vec<_> = sizes.into_iter().map(|size| vec![0_u8; size]).collect();
        let start = |it: &mut Vec<u8>| if it.is_empty() { null_mut() } else { it.as_mut_ptr() };
        let mut starts: Vec<_> = binaries.iter_mut().map(start).collect();
        let (size, value) = (size_of_val(&*starts), starts.as_mut_ptr().cast::<c_void>());
        // SAFETY: each pointer is null, or leads to a buffer of the size that the driver asked for.
        check("clGetProgramInfo", unsafe {
            get(self.id, CL_PROGRAM_BINARIES, size, value, null_mut())
        })?;
        Ok(binaries)
    }

    /// The binary of a program that was built for one kind of device.
    pub fn binary(&self) -> Result<Vec<u8>> {
        // Drivers disagree on which slot is whose, but only that kind has filled any.
        let filled = self.binaries()?.into_iter().find(|binary| !binary.is_empty());
        filled.ok_or_else(|| entry_points::failure("clGetProgramInfo", CL_INVALID_BINARY))
    }

    /// The names of the kernels.
    pub fn kernel_names(&self) -> Result<Vec<String>> {
        let names = entry_points::text(&self.info(CL_PROGRAM_KERNEL_NAMES)?);
        Ok(names.split(';').filter(|name| !name.is_empty()).map(str::to_owned).collect())
    }

    /// `clCreateKernel`.
    pub fn kernel(&self, name: &str) -> Result<RawKernel> {
        let (create, name) =
            (entry!(self.api, clCreateKernel), c_string("kernel name", name.as_bytes())?);
        let mut status = CL_SUCCESS;
        // SAFETY: the program is live, and the name ends in a NUL.
        let id = unsafe { create(self.id, name.as_ptr(), &raw mut status) };
        check("clCreateKernel", status).map(|()| RawKernel { api: self.api, id })
    }
}

impl Drop for RawProgram {
    fn drop(&mut self) {
        if let Some(release) = self.api.0.clReleaseProgram {
            // SAFETY: this value owns one reference.
            unsafe { release(self.id) };
        }
    }
}
