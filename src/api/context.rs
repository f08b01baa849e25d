//! Contexts that are as quick to make on a new machine as on an old one.

use opencl3::context::Context;

use crate::base::error::Result;
use crate::cache::Cache;
use crate::drivers;
use crate::opencl::{self, DeviceInfo, Selector};

impl DeviceInfo {
    /// A context for this device alone, made as [`Selector::context`] makes one.
    ///
    /// # Errors
    /// The driver makes none.
    pub fn context(&self) -> Result<Context> {
        context_for(std::slice::from_ref(self))
    }
}

impl Selector {
    /// A context for the devices that it chooses. A context has one platform: the first device's.
    ///
    /// If NVIDIA's driver has yet to fill its own cache, it is first given its start-up files, from
    /// the cache that [`Cache::from_env`] opens.
    ///
    /// # Errors
    /// As for [`Selector::devices`], or the driver makes no context.
    pub fn context(&self) -> Result<Context> {
        context_for(&self.devices()?)
    }
}

fn context_for(devices: &[DeviceInfo]) -> Result<Context> {
    let first = devices[0].raw()?;
    // Most contexts need no cache to be opened. A wrong setting is for the first build to report.
    if drivers::unused_startup_dir(first).is_some()
        && let Ok(cache) = Cache::from_env()
    {
        cache.restore_startup_files(first);
    }
    opencl::context_for(devices)
}
