//! The way from the library into the cache.

use crate::base::error::Result;
use crate::cache::{Build, Cache, Storing};
use crate::config::Mode;
use crate::drivers::driver::Driver;
use crate::finish::{self, Launches};
use crate::opencl::aside::LayerAside;
use crate::opencl::handle::RawDevice;
use crate::recipe::Recipe;
use crate::sys::signals::QuietWrites;

/// Whether a build uses the cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    On,
    Off,
}

/// [`Cache::build`], inside an application.
pub fn build<D: Driver<Device = RawDevice>>(
    cache: &Cache,
    driver: &D,
    recipe: Recipe,
    devices: &[RawDevice],
    caching: Caching,
) -> Result<Build<D::Program>> {
    let _quiet = QuietWrites::start();
    if caching == Caching::Off || cache.config().mode == Mode::Off {
        // This is like any application's build, and so is the layer's to serve and to report.
        return cache.build(driver, recipe, devices, Storing::Never);
    }

    let _aside = LayerAside::ask();
    finish::build(cache, driver, recipe, devices, Launches::Unseen)
}

impl Cache {
    /// Finishes the entries for this process's builds, with the launches that it has made so far.
    ///
    /// Most need no more than a write. For the rest, such as launches that were stated but never made,
    /// this starts workers, and returns once they have ended. No other call starts a process.
    ///
    /// Call it before `_exit`, or where the next step needs the entries.
    pub fn wait(&self) {
        let _quiet = QuietWrites::start();
        finish::wait(self);
    }
}
