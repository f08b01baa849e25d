//! The OpenCL loader layer, which caches an application that knows nothing of clstash.
//!
//! An application has its program's handle before it gives the options, so on a hit that program
//! stays unbuilt and a hidden one, loaded from the entry, stands in for it. Whatever the layer is
//! unsure of goes to the driver, after the skipped build has been made up for.
//!
//! `hooks` lists the functions that the layer stands in for. Each hook has the safety contract of
//! its OpenCL function.
#![allow(unsafe_code)]

mod addresses;
mod arguments;
mod aside;
mod binaries;
mod builds;
mod built;
mod call;
mod contexts;
mod copies;
mod driver;
mod embedded;
mod exports;
mod hooks;
mod kernels;
mod launches;
mod links;
mod programs;
mod queries;
mod released;
mod retreat;
mod session;
mod table;

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use opencl_sys::{CL_INVALID_VALUE, CL_SUCCESS, cl_int, cl_uint};

use crate::object::entry::Answer;
use crate::opencl::entry_points::Api;

/// Where the layer's own calls go: the next layer's entry points, or the first loader's.
static BELOW: OnceLock<Api> = OnceLock::new();

fn api() -> &'static Api {
    BELOW.get().expect("hooks are handed out only once the table below is known")
}

/// The entry point below a hook, which is installed only where there is one.
macro_rules! below {
    ($name:ident) => {
        $crate::layer::api().0.$name.expect("a hook has an entry point below it")
    };
}
use below;

/// Runs the layer's own work. If that panics, the caller goes on as if there were no layer.
fn guarded<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok().flatten()
}

/// An array that a caller gave with its length, unless the two contradict each other.
///
/// # Safety
/// `start` is null, or leads to `count` items that outlive the result.
unsafe fn array<'a, T>(start: *const T, count: cl_uint) -> Option<&'a [T]> {
    match (start.is_null(), count) {
        (true, 0) => Some(&[]),
        (true, _) | (_, 0) => None,
        // SAFETY: the caller vouches for the items.
        _ => Some(unsafe { std::slice::from_raw_parts(start, count as usize) }),
    }
}

/// Where the caller of a `clGet...Info` function wants its answer.
#[derive(Clone, Copy)]
struct Reply {
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
}

impl Reply {
    /// # Safety
    /// `value` is null or has room for `size` bytes, and `size_ret` is null or can be written.
    unsafe fn new(size: usize, value: *mut c_void, size_ret: *mut usize) -> Self {
        Self { size, value, size_ret }
    }

    /// Answers as OpenCL prescribes.
    fn give(self, answer: &[u8]) -> cl_int {
        if !self.value.is_null() {
            if self.size < answer.len() {
                return CL_INVALID_VALUE;
            }
            // SAFETY: there is room, and the caller's buffer is not the layer's.
            unsafe { self.value.cast::<u8>().copy_from(answer.as_ptr(), answer.len()) };
        }
        self.give_size(answer.len())
    }

    fn give_size(self, size: usize) -> cl_int {
        if !self.size_ret.is_null() {
            // SAFETY: as promised to `new`.
            unsafe { self.size_ret.write(size) };
        }
        CL_SUCCESS
    }

    fn give_text(self, text: &[u8]) -> cl_int {
        self.give(&[text, b"\0"].concat())
    }

    /// Repeats what a source build answered, be it an error.
    fn repeat(self, answer: &Answer) -> cl_int {
        match answer {
            Ok(bytes) => self.give(bytes),
            Err(status) => *status,
        }
    }
}
