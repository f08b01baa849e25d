//! NVIDIA, whose binary is PTX that the driver must still assemble on each new machine.

mod compute_cache;
mod cuda;
pub mod finish;

use super::{DriverCache, Vendor};

/// NVIDIA's cache directory. No variable is known to change its PTX.
pub const VENDOR: Vendor = Vendor {
    platforms: &["NVIDIA"],
    option_variables: &[],
    variables: &[],
    include_path: None,
    cache: Some(DriverCache {
        variable: "CUDA_CACHE_PATH",
        default: || Some(std::env::home_dir()?.join(".nv/ComputeCache")),
        runs_code: false,
    }),
};
