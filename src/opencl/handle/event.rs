//! Events.

use opencl_sys::*;

use crate::opencl::entry_points::{Api, query};

/// One reference to an event, released when dropped.
pub struct RawEvent {
    api: &'static Api,
    id: cl_event,
}

// SAFETY: OpenCL's calls on events are thread-safe.
unsafe impl Send for RawEvent {}

impl RawEvent {
    /// Takes over the caller's reference.
    ///
    /// # Safety
    /// `id` is a live event of `api`.
    pub unsafe fn own(api: &'static Api, id: cl_event) -> Self {
        Self { api, id }
    }

    /// Takes a reference of its own.
    ///
    /// # Safety
    /// `id` is a live event of `api`.
    pub unsafe fn retain(api: &'static Api, id: cl_event) -> Option<Self> {
        // SAFETY: the caller vouches for the handle.
        let status = unsafe { api.0.clRetainEvent?(id) };
        (status == CL_SUCCESS).then(|| Self { api, id })
    }

    /// Whether its command has completed or failed. So it has, if the driver won't say.
    pub fn has_ended(&self) -> bool {
        let Some(get) = self.api.0.clGetEventInfo else { return true };
        // SAFETY: the event is live, and `query` passes a buffer with its size.
        let answer = query("clGetEventInfo", |size, value, ret| unsafe {
            get(self.id, CL_EVENT_COMMAND_EXECUTION_STATUS, size, value, ret)
        });
        let status = answer.ok().and_then(|bytes| bytes.try_into().ok()).map(cl_int::from_ne_bytes);
        status.is_none_or(|status| status <= CL_COMPLETE)
    }
}

impl Drop for RawEvent {
    fn drop(&mut self) {
        if let Some(release) = self.api.0.clReleaseEvent {
            // SAFETY: this value owns one reference.
            unsafe { release(self.id) };
        }
    }
}
