//! Gives up the layer's reference to a program for a while.
//!
//! AMD's driver refuses to compile a program that has more than one.

use super::below;
use crate::opencl::handle::RawProgram;

/// A reference that is released until this is dropped.
pub struct Released<'a>(&'a RawProgram);

impl<'a> Released<'a> {
    /// # Safety
    /// The application keeps a reference of its own to `program` meanwhile.
    pub unsafe fn new(program: &'a RawProgram) -> Self {
        // SAFETY: the layer owns this reference, and takes it again before `program` is dropped.
        unsafe { below!(clReleaseProgram)(program.id()) };
        Self(program)
    }
}

impl Drop for Released<'_> {
    fn drop(&mut self) {
        // SAFETY: the application's reference has kept the program alive.
        unsafe { below!(clRetainProgram)(self.0.id()) };
    }
}
