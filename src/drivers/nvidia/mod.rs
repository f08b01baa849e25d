//! NVIDIA, whose binary is PTX that the driver must still assemble on each new machine.

mod compute_cache;
mod cuda;
mod finish;
mod room;
mod variables;

use std::num::NonZero;
use std::path::PathBuf;

use opencl_sys::CL_DEVICE_UUID_KHR;

use super::variables::Variables;
use super::vendor::{DriverCache, Finishing, Unfinished, Vendor};
use crate::config::Config;
use crate::object::entry::State;
use crate::opencl::entry_points::number;
use crate::opencl::handle::RawDevice;
use crate::recipe::identity::Identity;
use crate::recipe::{Code, Recipe};
use crate::sys;

/// The queries of `cl_nv_device_attribute_query` for the major and the minor number.
const COMPUTE_CAPABILITY: [u32; 2] = [0x4000, 0x4001];

const CACHE_SWITCH: &str = "CUDA_CACHE_DISABLE";

const CACHE: DriverCache = DriverCache {
    variable: "CUDA_CACHE_PATH",
    default: sys::nvidia_cache_dir,
    switch: Some(CACHE_SWITCH),
    runs_code: false,
};

/// NVIDIA's driver. Its compiler's libraries are released with it, and work with no other version.
pub struct Nvidia;

impl Vendor for Nvidia {
    fn name(&self) -> &'static str {
        "NVIDIA"
    }

    fn has_platform(&self, name: &str) -> bool {
        name.contains("NVIDIA")
    }

    fn variables(&self) -> Variables {
        variables::all()
    }

    /// Models of one architecture are given the same code.
    fn refine(&self, device: RawDevice, identity: &mut Identity) {
        if let [Ok(major), Ok(minor)] = COMPUTE_CAPABILITY.map(|name| device.info(name)) {
            identity.widen_to(&format!("NVIDIA sm_{}{}", number(&major), number(&minor)));
        }
    }

    fn compiles_ahead(&self) -> bool {
        true
    }

    /// On 16 cores, 16 workers were slower than 8.
    fn most_workers(&self) -> Option<NonZero<usize>> {
        NonZero::new(8)
    }

    fn cache(&self) -> Option<DriverCache> {
        Some(CACHE)
    }

    /// The first context assembles a module of the driver's own.
    fn startup_dir(&self) -> Option<PathBuf> {
        if std::env::var_os(CACHE_SWITCH).is_some_and(|value| value != "0") {
            return None;
        }
        CACHE.dir()
    }

    /// Creating the kernels of some linked programs crashes it.
    fn taking_is_costly(&self, recipe: &Recipe) -> bool {
        matches!(recipe.code, Code::Link(_))
    }

    fn finishes(&self, _: &Identity, config: &Config) -> bool {
        config.machine_code
    }

    fn has_room(&self, device: RawDevice) -> bool {
        device.info(CL_DEVICE_UUID_KHR).is_ok_and(|uuid| room::has_room(&uuid))
    }

    fn finish(&self, job: &Unfinished) -> Finishing {
        if job.entry.meta().state == State::Finished {
            return Finishing::NotNeeded;
        }
        finish::assemble(job).map_or_else(Finishing::Kept, Finishing::Done)
    }
}
