//! Contexts, and the ways to create a program in one.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use opencl_sys::*;

use super::device::{devices_in, ids};
use super::{RawDevice, RawProgram};
use crate::base::error::Result;
use crate::object::entry::Verified;
use crate::opencl::entry_points::{Api, check, entry, failure, query};

/// A context handle, which its owner keeps alive.
#[derive(Clone, Copy)]
pub struct RawContext {
    pub(super) api: &'static Api,
    pub(super) id: cl_context,
}

// SAFETY: a context handle may be used from any thread.
unsafe impl Send for RawContext {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawContext {}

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

    fn create_program(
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
        self.create_program("clCreateProgramWithSource", |status| unsafe {
            create(self.id, 1, &raw mut text, &source.len(), status)
        })
    }

    /// `clCreateProgramWithIL`.
    pub fn program_from_il(self, module: &[u8]) -> Result<RawProgram> {
        let create = entry!(self.api, clCreateProgramWithIL);
        // SAFETY: the module comes with its length.
        self.create_program("clCreateProgramWithIL", |status| unsafe {
            create(self.id, module.as_ptr().cast(), module.len(), status)
        })
    }

    /// `clCreateProgramWithBinary`.
    pub fn program_from_binaries(self, binaries: &[(RawDevice, Verified)]) -> Result<RawProgram> {
        const CALL: &str = "clCreateProgramWithBinary";
        let create = entry!(self.api, clCreateProgramWithBinary);
        let devices: Vec<_> = binaries.iter().map(|(device, _)| device.id).collect();
        let lengths: Vec<_> = binaries.iter().map(|(_, binary)| binary.bytes().len()).collect();
        let mut starts: Vec<_> =
            binaries.iter().map(|(_, binary)| binary.bytes().as_ptr()).collect();
        let mut statuses = vec![CL_SUCCESS; binaries.len()];
        // SAFETY: the four arrays have one item for each device, and the binaries are whole.
        let program = self.create_program(CALL, |status| unsafe {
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
