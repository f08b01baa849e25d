//! Intel's drivers, whose binaries are machine code.

use super::variables::Variables;
use super::vendor::Vendor;

/// The CPU runtime and the GPU driver.
pub struct Intel;

impl Vendor for Intel {
    fn name(&self) -> &'static str {
        "Intel"
    }

    fn has_platform(&self, name: &str) -> bool {
        name.contains("Intel")
    }

    fn variables(&self) -> Variables {
        Variables {
            options: &["InjectApiBuildOptions", "InjectInternalBuildOptions"],
            others: &[
                "IGC_*",
                "NEO_FP64_EMULATION",
                "OverrideDefaultFP64Settings",
                "NEOReadDebugKeys",
            ],
            include_path: None,
        }
    }
}
