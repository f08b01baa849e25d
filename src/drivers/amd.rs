//! AMD's drivers, which are known only from their source.

use super::variables::Variables;
use super::vendor::Vendor;

/// ROCm and its relatives.
pub struct Amd;

impl Vendor for Amd {
    fn name(&self) -> &'static str {
        "AMD"
    }

    fn has_platform(&self, name: &str) -> bool {
        name.contains("AMD")
    }

    fn variables(&self) -> Variables {
        Variables {
            options: &[
                "AMD_OCL_BUILD_OPTIONS",
                "AMD_OCL_BUILD_OPTIONS_APPEND",
                "AMD_OCL_LINK_OPTIONS",
                "AMD_OCL_LINK_OPTIONS_APPEND",
                "AMD_COMGR_DRIVER_OPTIONS_APPEND",
            ],
            others: &["GPU_ENABLE_WAVE32_MODE", "GPU_ENABLE_WGP_MODE", "HSA_OVERRIDE_GFX_VERSION"],
            include_path: Some("CPATH"),
        }
    }
}
