//! The few calls into `libcuda` that turn PTX into machine code. It comes with the driver.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

use libloading::Library;

use crate::sys::library;

const INPUT_PTX: c_int = 1;

/// A `CUjit_option` that takes a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JitOption {
    MaxRegisters = 0,
    OptimisationLevel = 7,
}

/// The CUDA driver, with one device's context current on this thread until the process ends.
pub struct Cuda(&'static Library);

/// Calls a CUDA function with arguments of the given types, and turns its status into a result.
macro_rules! call {
    ($cuda:expr, $name:ident($($value:expr => $type:ty),*)) => {{
        let name = stringify!($name);
        match $cuda.0.get::<unsafe extern "C" fn($($type),*) -> c_int>(name) {
            Ok(function) => $cuda.check(name, function($($value),*)),
            Err(_) => Err(format!("{} has no {name}", library::CUDA)),
        }
    }};
}

impl Cuda {
    /// Opens the device with this UUID. Indices differ between CUDA and OpenCL.
    pub fn open(uuid: &[u8]) -> Result<Self, String> {
        // SAFETY: this is the driver that OpenCL has already loaded.
        let library = unsafe { Library::new(library::CUDA) };
        let library = library.map_err(|_| format!("{} can't be opened", library::CUDA))?;
        // It starts threads, so it must never be unloaded.
        let cuda = Self(Box::leak(Box::new(library)));
        let (mut count, mut device, mut found, mut context) = (0, 0, [0_u8; 16], null_mut());
        // SAFETY: the signatures are cuda.h's, and each pointer leads to a local of its type.
        unsafe {
            call!(cuda, cuInit(0 => c_uint))?;
            call!(cuda, cuDeviceGetCount(&raw mut count => *mut c_int))?;
            for index in 0..count {
                call!(cuda, cuDeviceGet(&raw mut device => *mut c_int, index => c_int))?;
                call!(cuda, cuDeviceGetUuid_v2(&raw mut found => *mut [u8; 16], device => c_int))?;
                if found == uuid {
                    call!(cuda, cuDevicePrimaryCtxRetain(&raw mut context => *mut *mut c_void, device => c_int))?;
                    call!(cuda, cuCtxSetCurrent(context => *mut c_void))?;
                    return Ok(cuda);
                }
            }
        }
        Err("no CUDA device has this device's UUID".to_owned())
    }

    fn check(&self, function: &str, status: c_int) -> Result<(), String> {
        type GetName = unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int;
        if status == 0 {
            return Ok(());
        }
        let mut name = null();
        // SAFETY: the signature is cuda.h's, and on success it gives a static string.
        let name = unsafe {
            let known = self
                .0
                .get::<GetName>("cuGetErrorName")
                .is_ok_and(|get| get(status, &raw mut name) == 0);
            if known { CStr::from_ptr(name) } else { c"an unknown error" }
        };
        Err(format!("{function} gave {} ({status})", name.to_string_lossy()))
    }

    /// The ELF that the driver's assembler makes of `ptx`.
    pub fn assemble(&self, ptx: &CStr, options: &[(JitOption, usize)]) -> Result<Vec<u8>, String> {
        let (mut names, mut values): (Vec<_>, Vec<_>) =
            options.iter().map(|it| (it.0 as c_int, it.1)).unzip();
        let (count, names, values) =
            (names.len() as c_uint, names.as_mut_ptr(), values.as_mut_ptr());
        let (mut link, mut elf, mut size) = (null_mut(), null(), 0);
        // SAFETY: the signatures are cuda.h's; the options outlive the link, which owns the ELF and
        // is destroyed only once that has been copied.
        unsafe {
            call!(self, cuLinkCreate_v2(
                count => c_uint, names => *mut c_int, values => *mut usize, &raw mut link => *mut *mut c_void
            ))?;
            let elf = call!(self, cuLinkAddData_v2(
                link => *mut c_void, INPUT_PTX => c_int, ptx.as_ptr() => *const c_char,
                ptx.count_bytes() + 1 => usize, c"program".as_ptr() => *const c_char,
                0 => c_uint, null_mut() => *mut c_int, null_mut() => *mut usize
            ))
            .and_then(|()| {
                call!(self, cuLinkComplete(
                    link => *mut c_void, &raw mut elf => *mut *const u8, &raw mut size => *mut usize
                ))
            })
            .map(|()| std::slice::from_raw_parts(elf, size).to_vec());
            call!(self, cuLinkDestroy(link => *mut c_void)).and(elf)
        }
    }
}
