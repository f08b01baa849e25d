//! The arguments that building, compiling and linking share.

use std::ffi::{CStr, c_char, c_void};

use opencl_sys::*;

use super::{array, built};
use crate::drivers::load::NoOptions;
use crate::opencl::handle::{RawDevice, RawProgram};
use crate::recipe::Options;

pub type Callback = Option<unsafe extern "C" fn(cl_program, *mut c_void)>;

/// Each is as the application gave it.
pub struct BuildArguments {
    pub device_count: cl_uint,
    pub devices: *const cl_device_id,
    pub options: *const c_char,
    pub callback: Callback,
    pub user_data: *mut c_void,
}

impl BuildArguments {
    /// Whether it has data for a callback that it lacks, which the driver is to refuse.
    pub fn has_stray_data(&self) -> bool {
        self.callback.is_none() && !self.user_data.is_null()
    }

    /// Those of `all` that are asked for, unless the driver may find fault with the arguments.
    /// `program` is one that has them all.
    pub fn devices(&self, program: &RawProgram, all: &[RawDevice]) -> Option<Vec<RawDevice>> {
        // SAFETY: the application gives the list with its length.
        let listed = unsafe { array(self.devices, self.device_count) }?;
        if all.is_empty() || self.has_stray_data() {
            return None;
        }
        if listed.is_empty() {
            return Some(all.to_vec());
        }
        let mut chosen = Vec::new();
        for &id in listed {
            let place = built::place(all, built::device_of(program.id(), id)?)?;
            if !chosen.contains(&place) {
                chosen.push(place);
            }
        }
        Some(chosen.into_iter().map(|place| all[place]).collect())
    }

    pub fn options(&self) -> Options {
        if self.options.is_null() {
            return Options::default();
        }
        // SAFETY: the options end in a NUL.
        Options::new(unsafe { CStr::from_ptr(self.options) }.to_bytes())
    }

    /// How it says so, if it has no options.
    pub fn no_options(&self) -> NoOptions {
        if self.options.is_null() { NoOptions::Null } else { NoOptions::Empty }
    }

    /// Tells the application that `program`'s build has ended.
    pub fn notify(&self, program: cl_program) {
        if let Some(callback) = self.callback {
            // SAFETY: this is the call that the application asked for.
            unsafe { callback(program, self.user_data) };
        }
    }
}
