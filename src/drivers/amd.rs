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
            keyed: &["AMD_*", "GPU_*", "HSA_*", "OCL_*", "ROC_*", "DEBUG_CLR_*"],
            harmless: &[
                "AMD_COMGR_CACHE*",
                "AMD_LOG_*",
                "AMD_SERIALIZE_*",
                "AMD_VULKAN_ICD",
                "GPU_DEVICE_ORDINAL",
                "GPU_MAX_ALLOC_PERCENT",
                "GPU_MAX_HEAP_SIZE",
                "GPU_MAX_HW_QUEUES",
                "GPU_SINGLE_ALLOC_PERCENT",
                "GPU_USE_SYNC_OBJECTS",
                "HSA_ENABLE_INTERRUPT",
                "HSA_ENABLE_SDMA",
                "HSA_PATH",
                "OCL_ICD_*",
            ],
            options: &[
                "AMD_OCL_BUILD_OPTIONS*",
                "AMD_OCL_LINK_OPTIONS*",
                "AMD_COMGR_DRIVER_OPTIONS_APPEND",
            ],
            uncacheable: &["AMD_COMGR_SAVE_TEMPS", "AMD_OCL_SUBST_OBJFILE", "GPU_DUMP_CODE_OBJECT"],
            include_path: Some("CPATH"),
            mixed_case: false,
        }
    }

    fn opened_libraries(&self) -> &'static [&'static str] {
        &["libamd_comgr"]
    }
}
