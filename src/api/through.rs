//! The way from the library into the cache.

use crate::base::error::Result;
use crate::cache::{Build, Cache, Storing};
use crate::config::Mode;
use crate::drivers::driver::Driver;
use crate::opencl::aside::LayerAside;
use crate::recipe::Recipe;
use crate::sys::signals::QuietWrites;

/// [`Cache::build`], inside an application.
pub fn build<D: Driver>(
    cache: &Cache,
    driver: &D,
    recipe: Recipe,
    devices: &[D::Device],
    storing: Storing,
) -> Result<Build<D::Program>> {
    let _quiet = QuietWrites::start();
    // A build that leaves this cache out is like any application's, and so is the layer's to serve.
    let is_cached = storing != Storing::Never && cache.config().mode != Mode::Off;
    let _aside = if is_cached { LayerAside::ask() } else { None };
    cache.build(driver, recipe, devices, storing)
}
