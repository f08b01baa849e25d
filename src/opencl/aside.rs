//! Has clstash's layer, if this process has it, stand aside for the library's own calls.

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::sync::OnceLock;

use super::entry_points::Api;

/// The name by which the layer gives its [`Switch`]. No driver has this suffix.
pub const SWITCH: &CStr = c"clStandAsideCLSTASH";

/// Says whether the layer is to stand aside on this thread, and gives the state before.
pub type Switch = extern "C" fn(bool) -> bool;

/// While this lives, the layer neither serves nor reports programs that this thread creates.
pub struct LayerAside {
    was_on: bool,
    _this_thread: PhantomData<*const ()>,
}

impl LayerAside {
    /// Gives none if there is no layer.
    pub fn ask() -> Option<Self> {
        switch().map(|switch| Self { was_on: switch(true), _this_thread: PhantomData })
    }
}

impl Drop for LayerAside {
    fn drop(&mut self) {
        if let Some(switch) = switch() {
            switch(self.was_on);
        }
    }
}

fn switch() -> Option<Switch> {
    static FOUND: OnceLock<Option<Switch>> = OnceLock::new();
    *FOUND.get_or_init(|| {
        let fetch = Api::system().ok()?.0.clGetExtensionFunctionAddress?;
        // SAFETY: only the layer knows the name, and gives a function of this type; else it is null.
        unsafe { std::mem::transmute::<*mut c_void, Option<Switch>>(fetch(SWITCH.as_ptr())) }
    })
}
