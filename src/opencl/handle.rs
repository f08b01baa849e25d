//! Devices, programs and kernels as raw handles, with the calls that clstash makes on them.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};

use opencl_sys::*;

use super::api::{self, Api, check, entry, failure, query};
use crate::error::{Error, Result};

/// A device handle, which its context or platform keeps alive.
#[derive(Clone, Copy)]
pub struct RawDevice {
    api: &'static Api,
    id: cl_device_id,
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
        let platform = api::number(&self.info(CL_DEVICE_PLATFORM)?) as usize as cl_platform_id;
        let get = entry!(self.api, clGetPlatformInfo);
        // SAFETY: the driver gave the platform, and `query` passes a buffer with its size.
        query("clGetPlatformInfo", |size, value, ret| unsafe {
            get(platform, name, size, value, ret)
        })
    }

    /// The device's name, or "" if it gives none.
    pub fn name(self) -> String {
        api::text(&self.info(CL_DEVICE_NAME).unwrap_or_default()).trim().to_owned()
    }

    /// An address within the driver's own library.
    pub(super) fn driver_address(self) -> usize {
        // SAFETY: under cl_khr_icd, an object starts with a pointer to its driver's dispatch table.
        let table = unsafe { *self.id.cast::<*const cl_icd::cl_icd_dispatch>() };
        // SAFETY: the loader calls through this very slot.
        unsafe { (*table).clGetDeviceInfo }.map_or(0, |function| function as usize)
    }
}

fn ids(devices: &[RawDevice]) -> Vec<cl_device_id> {
    devices.iter().map(|device| device.id).collect()
}

/// `text` as a C string. `what` names it if it holds a NUL.
pub fn c_string(what: &str, text: &[u8]) -> Result<CString> {
    CString::new(text).map_err(|_| Error::invalid(what, "OpenCL can't take a NUL byte here"))
}

/// A context handle, which its owner keeps alive.
#[derive(Clone, Copy)]
pub struct RawContext {
    api: &'static Api,
    id: cl_context,
}

// SAFETY: a context handle may be used from any thread.
unsafe impl Send for RawContext {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawContext {}

/// The devices in a driver's answer, which the object that was asked keeps alive.
fn devices_in(api: &'static Api, answer: &[u8]) -> Vec<RawDevice> {
    api::sizes(answer).into_iter().map(|id| RawDevice { api, id: id as cl_device_id }).collect()
}

impl RawContext {
    /// # Safety
    /// `id` is a context of `api` for as long as the result is used.
    pub unsafe fn new(api: &'static Api, id: cl_context) -> Self {
        Self { api, id }
    }

    /// The handle.
    pub fn id(self) -> cl_context {
        self.id
    }

    /// `clGetContextInfo`.
    pub fn info(self, name: cl_context_info) -> Result<Vec<u8>> {
        let get = entry!(self.api, clGetContextInfo);
        // SAFETY: the context is live, and `query` passes a buffer with its size.
        query("clGetContextInfo", |size, value, ret| unsafe {
            get(self.id, name, size, value, ret)
        })
    }

    /// Its devices.
    pub fn devices(self) -> Result<Vec<RawDevice>> {
        Ok(devices_in(self.api, &self.info(CL_CONTEXT_DEVICES)?))
    }

    fn create(
        self,
        call: &'static str,
        create: impl FnOnce(*mut cl_int) -> cl_program,
    ) -> Result<RawProgram> {
        let mut status = CL_SUCCESS;
        let id = create(&raw mut status);
        let program = (!id.is_null()).then(|| RawProgram { api: self.api, id });
        check(call, status)?;
        program.ok_or_else(|| failure(call, CL_INVALID_PROGRAM))
    }

    /// `clCreateProgramWithSource`.
    pub fn program_from_source(self, source: &[u8]) -> Result<RawProgram> {
        let create = entry!(self.api, clCreateProgramWithSource);
        // A length of zero means "up to the NUL".
        let mut text = if source.is_empty() { c"".as_ptr() } else { source.as_ptr().cast() };
        // SAFETY: there is one string, with its length.
        self.create("clCreateProgramWithSource", |status| unsafe {
            create(self.id, 1, &raw mut text, &source.len(), status)
        })
    }

    /// `clCreateProgramWithIL`.
    pub fn program_from_il(self, module: &[u8]) -> Result<RawProgram> {
        let create = entry!(self.api, clCreateProgramWithIL);
        // SAFETY: the module comes with its length.
        self.create("clCreateProgramWithIL", |status| unsafe {
            create(self.id, module.as_ptr().cast(), module.len(), status)
        })
    }

    /// `clCreateProgramWithBinary`.
    ///
    /// # Safety
    /// Each binary is whole, as a driver gave it. Drivers crash on damaged ones.
    pub unsafe fn program_from_binaries(
        self,
        binaries: &[(RawDevice, &[u8])],
    ) -> Result<RawProgram> {
        const CALL: &str = "clCreateProgramWithBinary";
        let create = entry!(self.api, clCreateProgramWithBinary);
        let devices: Vec<_> = binaries.iter().map(|(device, _)| device.id).collect();
        let lengths: Vec<_> = binaries.iter().map(|(_, binary)| binary.len()).collect();
        let mut starts: Vec<_> = binaries.iter().map(|(_, binary)| binary.as_ptr()).collect();
        let mut statuses = vec![CL_SUCCESS; binaries.len()];
        // SAFETY: the four arrays have one item for each device.
        let program = self.create(CALL, |status| unsafe {
            let (count, each) = (devices.len() as cl_uint, statuses.as_mut_ptr());
            create(
                self.id,
                count,
                devices.as_ptr(),
                lengths.as_ptr(),
                starts.as_mut_ptr(),
                each,
                status,
            )
        })?;
        statuses.into_iter().try_for_each(|status| check(CALL, status)).map(|()| program)
    }

    /// `clLinkProgram`. A link that fails may still give a program, which has the logs.
    pub fn link(
        self,
        devices: &[RawDevice],
        options: Option<&CStr>,
        objects: &[&RawProgram],
    ) -> Result<RawProgram> {
        let link = entry!(self.api, clLinkProgram);
        let (list, inputs): (_, Vec<_>) = (ids(devices), objects.iter().map(|it| it.id).collect());
        let mut status = CL_SUCCESS;
        // SAFETY: both arrays come with their lengths, and there is no callback.
        let id = unsafe {
            let (count, options) = (list.len() as cl_uint, options.map_or(null(), CStr::as_ptr));
            let (objects, status) = (inputs.len() as cl_uint, &raw mut status);
            link(
                self.id,
                count,
                list.as_ptr(),
                options,
                objects,
                inputs.as_ptr(),
                None,
                null_mut(),
                status,
            )
        };
        match (!id.is_null()).then(|| RawProgram { api: self.api, id }) {
            Some(program) => program.built("clLinkProgram", status, devices).map(|()| program),
            None => {
                Err(failure("clLinkProgram", if status == 0 { CL_INVALID_PROGRAM } else { status }))
            }
        }
    }
}

/// One reference to a program, released when dropped.
pub struct RawProgram {
    api: &'static Api,
    id: cl_program,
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
        let id = api::number(&self.info(CL_PROGRAM_CONTEXT)?) as usize as cl_context;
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
        options: &CStr,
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
                options.as_ptr(),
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
        let objections = [
            CL_BUILD_PROGRAM_FAILURE,
            CL_COMPILE_PROGRAM_FAILURE,
            CL_LINK_PROGRAM_FAILURE,
            CL_INVALID_BUILD_OPTIONS,
            CL_INVALID_COMPILER_OPTIONS,
            CL_INVALID_LINKER_OPTIONS,
        ];
        if !objections.contains(&status) {
            return check(call, status);
        }
        Err(Error::Build {
            code: api::error_code(status),
            logs: devices.iter().map(|it| self.log(*it)).collect(),
        })
    }

    /// The build log for `device`, empty if the driver gives none.
    pub fn log(&self, device: RawDevice) -> crate::DeviceLog {
        let log = self.build_info(device, CL_PROGRAM_BUILD_LOG).unwrap_or_default();
        crate::DeviceLog { device: device.name(), log: api::text(&log) }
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
        let sizes = api::sizes(&self.info(CL_PROGRAM_BINARY_SIZES)?);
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

    /// The names of the kernels.
    pub fn kernel_names(&self) -> Result<Vec<String>> {
        let names = api::text(&self.info(CL_PROGRAM_KERNEL_NAMES)?);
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

/// One reference to a kernel, released when dropped.
pub struct RawKernel {
    api: &'static Api,
    id: cl_kernel,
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
