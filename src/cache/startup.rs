//! Keeps a driver's start-up files, and gives them to the driver on a new machine.
//!
//! They only save time, so a fault here is worth no warning.

use super::Cache;
use crate::base::log;
use crate::config::Mode;
use crate::drivers::{self, startup};
use crate::object::startup::Startup;
use crate::opencl::handle::RawDevice;
use crate::recipe::identity::Identity;

impl Cache {
    /// To be called before a context is made for `device`. A driver cache in use is left alone.
    pub(crate) fn restore_startup_files(&self, device: RawDevice) {
        let config = self.config();
        if !config.startup_files || !matches!(config.mode, Mode::ReadWrite | Mode::ReadOnly) {
            return;
        }
        let Some(dir) = drivers::unused_startup_dir(device) else { return };
        let Ok(identity) = drivers::identity_for_build(device, config) else { return };
        let Some(files) = self.0.startup(&identity) else { return };
        match startup::write(&dir, &files) {
            Ok(()) => log::debug(format_args!("start-up files restored to {}", dir.display())),
            Err(error) => log::debug(format_args!("start-up files not restored: {error}")),
        }
    }

    /// Keeps what a first context has left in the driver's cache, unless this machine has that.
    pub(crate) fn keep_startup_files(&self, identity: &Identity) {
        let vendor = drivers::of(identity);
        let Some(dir) = vendor.startup_dir() else { return };
        if !self.config().startup_files || self.0.has(Startup::id(identity)) {
            return;
        }
        match startup::read(&dir, &vendor.startup_files(), identity) {
            Ok(files) => self.0.keep_startup(Startup::id(identity), &files.seal()),
            Err(error) => log::debug(format_args!("start-up files not kept: {error}")),
        }
    }
}
