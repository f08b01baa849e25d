//! Intel's CPU runtime, which is also its emulator for FPGAs.

use std::path::{Path, PathBuf};

use crate::drivers::variables::Variables;
use crate::drivers::vendor::{Facts, Vendor};
use crate::opencl::handle::RawDevice;
use crate::recipe::identity::Identity;
use crate::recipe::includes::Search;

/// Intel's CPU runtime.
pub struct IntelCpu;

impl Vendor for IntelCpu {
    fn facts(&self) -> Facts {
        Facts {
            name: "Intel",
            has_platform: |name| name.contains("Intel") && !name.contains("Graphics"),
            option_separators: b" \t",
            compiles_ahead: true,
            ..Facts::UNKNOWN
        }
    }

    fn variables(&self) -> Variables {
        Variables {
            keyed: &[
                "CL_CONFIG_*",
                "OPENCL_PROGRAM_*",
                "VOLCANO_*",
                "OCLBACKEND_*",
                "ICX_*",
                "DISABLE_INFER_AS",
                "NO_OVERRIDE_CLANG_VERSION",
            ],
            harmless: &[
                "CL_CONFIG_CPU_FORCE_GLOBAL_MEM_SIZE",
                "CL_CONFIG_CPU_FORCE_MAX_MEM_ALLOC_SIZE",
                "CL_CONFIG_CPU_TBB_NUM_WORKERS",
                "CL_CONFIG_DUMP_FILE_NAME_PREFIX",
                "CL_CONFIG_ENABLE_PARALLEL_COPY",
                "CL_CONFIG_LOG_FILE",
                "CL_CONFIG_TBB_*",
                "CL_CONFIG_USER_LOGGER",
                "CL_CONFIG_USE_ITT_API",
                "CL_CONFIG_USE_TRAPPING",
                "CL_DISABLE_STACK_TRACE",
                "CL_ITT_CONFIG_*",
                "DPCPP_CPU_*",
                "SYCL_CPU_*",
            ],
            options: &["OPENCL_PROGRAM_COMPILE_OPTIONS"],
            uncacheable: &[
                "CL_CONFIG_DUMP_ASM",
                "CL_CONFIG_DUMP_BIN",
                "CL_CONFIG_DUMP_DISASSEMBLY",
                "CL_CONFIG_DUMP_IR_*",
                "CL_CONFIG_REPLACE_IR_*",
            ],
            ..Variables::default()
        }
    }

    fn search(&self) -> Search {
        super::SEARCH
    }

    fn configuration_files(&self, library: &Path) -> Vec<PathBuf> {
        // One in the working directory takes the place of the one beside the library.
        let local = Path::new("cl.cfg");
        if local.exists() {
            return vec![local.to_owned()];
        }
        Vec::from_iter(library.canonicalize().map(|real| real.with_file_name(local)))
    }

    fn refine(&self, device: RawDevice, identity: &mut Identity) {
        super::add_chip(device, identity);
    }
}
