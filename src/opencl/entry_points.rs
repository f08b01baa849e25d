//! The OpenCL entry points, called raw.
//!
//! opencl3 crashes on several source strings or binaries, and a layer must call down through the
//! table that its loader gave it. So both the library and the layer call through one of these.
#![allow(unsafe_code)]

use std::ffi::{OsString, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use libloading::Library;
use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::{CL_SUCCESS, cl_int};

use crate::base::error::{Error, ErrorCode, Result};

/// A table of entry points, of which some may be missing.
pub struct Api(pub cl_icd_dispatch);

// SAFETY: the table holds only function pointers, and OpenCL's functions are thread-safe.
unsafe impl Send for Api {}
// SAFETY: as for `Send`.
unsafe impl Sync for Api {}

/// The entry point `$name` of an [`Api`], or an early return of `CL_INVALID_OPERATION`.
macro_rules! entry {
    ($api:expr, $name:ident) => {
        $api.0.$name.ok_or_else(|| {
            $crate::opencl::entry_points::failure(
                stringify!($name),
                opencl_sys::CL_INVALID_OPERATION,
            )
        })?
    };
}
pub(crate) use entry;

impl Api {
    /// The entry points of the system's loader: the same one that opencl3 opens.
    pub fn system() -> Result<&'static Self> {
        static SYSTEM: OnceLock<Result<(Api, Library), String>> = OnceLock::new();
        match SYSTEM.get_or_init(open_loader) {
            Ok((api, _)) => Ok(api),
            Err(why) => Err(Error::NoLoader(why.clone())),
        }
    }
}

/// The loader's lists as they were before it ran. Loaders split them in place, so a child process
/// would otherwise inherit only the first driver and the first layer.
pub fn loader_variables() -> impl Iterator<Item = (&'static str, &'static OsString)> {
    static WHOLE: OnceLock<[(&str, Option<OsString>); 2]> = OnceLock::new();
    let read = || ["OCL_ICD_FILENAMES", "OPENCL_LAYERS"].map(|name| (name, std::env::var_os(name)));
    WHOLE.get_or_init(read).iter().filter_map(|(name, value)| Some((*name, value.as_ref()?)))
}

/// One of the [`loader_variables`].
pub fn loader_variable(name: &str) -> Option<&'static OsString> {
    loader_variables().find(|it| it.0 == name).map(|it| it.1)
}

fn open_loader() -> Result<(Api, Library), String> {
    let _ = loader_variables();
    // SAFETY: opening an OpenCL loader runs only its own initialisers.
    let open = |name: &str| unsafe { Library::new(name) };
    let chosen = std::env::var("OPENCL_DYLIB_PATH").unwrap_or_default();
    let chosen = chosen.split(';').filter(|it| !it.is_empty()).find_map(|name| open(name).ok());
    let library =
        chosen.map_or_else(|| open(crate::sys::library::LOADER), Ok).map_err(|error| {
            std::error::Error::source(&error).map_or_else(|| error.to_string(), |it| it.to_string())
        })?;
    // SAFETY: every field is an optional function pointer or an integer.
    let mut table: cl_icd_dispatch = unsafe { std::mem::zeroed() };
    macro_rules! resolve {
        ($($name:ident)*) => {$(
            // SAFETY: the field has the function's type, and `library` is kept beside the table.
            table.$name = unsafe { library.get(stringify!($name)) }.ok().map(|symbol| *symbol);
        )*};
    }
    resolve! {
        clGetPlatformInfo clGetDeviceInfo clCreateProgramWithSource clCreateProgramWithIL
        clCreateProgramWithBinary clSetProgramSpecializationConstant clBuildProgram clCompileProgram
        clLinkProgram clGetProgramInfo clGetProgramBuildInfo clRetainProgram clReleaseProgram
        clCreateKernel clGetKernelInfo clGetKernelArgInfo clGetKernelWorkGroupInfo clReleaseKernel
        clGetContextInfo clGetExtensionFunctionAddress clRetainDevice clReleaseDevice
    }
    Ok((Api(table), library))
}

/// The code `value`, with its name.
pub fn error_code(value: cl_int) -> ErrorCode {
    ErrorCode { value, name: opencl3::error_codes::error_text(value) }
}

/// The error for a `call` that returned `status`.
pub fn failure(call: &'static str, status: cl_int) -> Error {
    Error::OpenCl { call, code: error_code(status) }
}

/// Turns the `status` of a `call` into a result.
pub fn check(call: &'static str, status: cl_int) -> Result<()> {
    if status == CL_SUCCESS { Ok(()) } else { Err(failure(call, status)) }
}

/// Runs a `clGet...Info` function twice: for the size, then for the value.
pub fn query(
    call: &'static str,
    ask: impl Fn(usize, *mut c_void, *mut usize) -> cl_int,
) -> Result<Vec<u8>> {
    let mut size = 0;
    check(call, ask(0, null_mut(), &raw mut size))?;
    let mut value = vec![0_u8; size];
    if size > 0 {
        check(call, ask(size, value.as_mut_ptr().cast(), null_mut()))?;
    }
    Ok(value)
}

/// A string answer, without its terminator.
pub fn until_nul(answer: &[u8]) -> &[u8] {
    &answer[..memchr::memchr(0, answer).unwrap_or(answer.len())]
}

/// A string answer as text.
pub fn text(answer: &[u8]) -> String {
    String::from_utf8_lossy(until_nul(answer)).into_owned()
}

/// An answer that is an array of `size_t` or of handles.
pub fn sizes(answer: &[u8]) -> Vec<usize> {
    answer.as_chunks().0.iter().map(|bytes| usize::from_ne_bytes(*bytes)).collect()
}

/// An answer that is one unsigned integer.
pub fn number(answer: &[u8]) -> u64 {
    match (answer.try_into(), answer.try_into()) {
        (Ok(eight), _) => u64::from_ne_bytes(eight),
        (_, Ok(four)) => u32::from_ne_bytes(four).into(),
        _ => 0,
    }
}
