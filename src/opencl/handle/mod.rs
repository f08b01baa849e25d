//! Raw handles, with the calls that clstash makes on them.
#![allow(unsafe_code)]

mod context;
mod device;
#[cfg(any(feature = "layer", all(test, feature = "cli")))]
mod event;
mod kernel;
mod program;

use std::ffi::CString;

pub use context::RawContext;
pub use device::{HeldDevice, RawDevice};
#[cfg(any(feature = "layer", all(test, feature = "cli")))]
pub use event::RawEvent;
pub use kernel::RawKernel;
pub use program::RawProgram;

use crate::base::error::{Error, Result};

/// `text` as a C string. `what` names it if it holds a NUL.
pub fn c_string(what: &str, text: &[u8]) -> Result<CString> {
    CString::new(text).map_err(|_| Error::invalid(what, "OpenCL can't take a NUL byte here"))
}
