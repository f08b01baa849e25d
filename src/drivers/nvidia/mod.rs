//! NVIDIA, whose binary is PTX that the driver must still assemble on each new machine.

mod compute_cache;
mod cuda;
mod finish;

use super::vendor::{DriverCache, Finishing, Unfinished, Vendor};
use crate::config::Config;
use crate::object::entry::State;
use crate::recipe::identity::Identity;

const CACHE: DriverCache = DriverCache {
    variable: "CUDA_CACHE_PATH",
    default: || Some(std::env::home_dir()?.join(".nv/ComputeCache")),
    switch: Some("CUDA_CACHE_DISABLE"),
    runs_code: false,
};

/// NVIDIA's driver. No variable is known to change its PTX.
pub struct Nvidia;

impl Vendor for Nvidia {
    fn name(&self) -> &'static str {
        "NVIDIA"
    }

    fn has_platform(&self, name: &str) -> bool {
        name.contains("NVIDIA")
    }

    fn cache(&self) -> Option<DriverCache> {
        Some(CACHE)
    }

    fn finishes(&self, _: &Identity, config: &Config) -> bool {
        config.machine_code
    }

    fn finish(&self, job: &Unfinished) -> Finishing {
        if job.entry.meta().state == State::Finished {
            return Finishing::NotNeeded;
        }
        finish::assemble(job).map_or_else(Finishing::Kept, Finishing::Done)
    }
}
