//! Mesa's drivers.

use super::variables::Variables;
use super::vendor::{DriverCache, Vendor};
use crate::sys;

/// rusticl and Clover.
pub struct Mesa;

impl Vendor for Mesa {
    fn name(&self) -> &'static str {
        "Mesa"
    }

    fn has_platform(&self, name: &str) -> bool {
        name.contains("rusticl") || name.contains("Clover")
    }

    fn variables(&self) -> Variables {
        Variables {
            options: &[
                "CLOVER_EXTRA_BUILD_OPTIONS",
                "CLOVER_EXTRA_COMPILE_OPTIONS",
                "CLOVER_EXTRA_LINK_OPTIONS",
            ],
            others: &["RUSTICL_FEATURES", "RUSTICL_CL_VERSION", "NIR_SKIP", "INTEL_DEBUG"],
            include_path: None,
        }
    }

    fn cache(&self) -> Option<DriverCache> {
        Some(DriverCache {
            variable: "MESA_SHADER_CACHE_DIR",
            default: || Some(sys::user_cache_dir()?.join("mesa_shader_cache")),
            switch: None,
            runs_code: false,
        })
    }
}
