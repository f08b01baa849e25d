//! AMD's drivers.

use super::variables::Variables;
use super::vendor::{Facts, Vendor};
use crate::recipe::includes::Search;

/// ROCm and its relatives.
pub struct Amd;

impl Vendor for Amd {
    fn facts(&self) -> Facts {
        Facts {
            name: "AMD",
            has_platform: |name| name.contains("AMD"),
            opened_libraries: &["libamd_comgr"],
            compiles_retained_programs: false,
            ..Facts::UNKNOWN
        }
    }

    fn variables(&self) -> Variables {
        Variables {
            keyed: &[
                "AMD_*",
                "GPU_*",
                "HSA_*",
                "OCL_*",
                "ROC_*",
                "DEBUG_CLR_*",
                // Where Clang finds its own headers, its settings and the device libraries.
                "CLANG_NO_DEFAULT_CONFIG",
                "HIP_DEVICE_LIB_PATH",
                "HIP_PATH",
                "LLVM_PATH",
                "ROCM_PATH",
                // The linker writes these into the binary.
                "ELF_PACKAGE_METADATA",
                "LLD_VERSION",
            ],
            harmless: &[
                "AMD_COMGR_CACHE*",
                "AMD_LOG_*",
                "AMD_SERIALIZE_*",
                "AMD_VULKAN_ICD",
                "CL_AGENT",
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
                "OPENCL_USE_NC_MEMORY_POLICY",
                // Clang reads these for other languages, for a linker that it doesn't run, and for
                // `__DATE__`, which is a bypass.
                "OBJC*",
                "COMPILER_PATH",
                "SOURCE_DATE_EPOCH",
            ],
            options: &[
                "AMD_OCL_BUILD_OPTIONS*",
                "AMD_OCL_LINK_OPTIONS*",
                "AMD_COMGR_DRIVER_OPTIONS_APPEND",
            ],
            uncacheable: &[
                "AMD_COMGR_SAVE_TEMPS",
                "AMD_OCL_SUBST_OBJFILE",
                "GPU_DUMP_CODE_OBJECT",
                "LLD_REPRODUCE",
            ],
            include_paths: &["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"],
            mixed_case: false,
        }
    }

    /// Clang doesn't know where it is installed, and so seeks its own headers by relative paths.
    fn search(&self) -> Search {
        let directories = &[
            "include/gpu-none-llvm",
            "/usr/local/include",
            "lib/clang/17/include",
            "/usr/include",
        ];
        Search { directories, ..Search::CLANG }
    }
}
