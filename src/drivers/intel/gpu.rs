//! Intel's GPU driver, which is also called NEO, and its compiler IGC.

use std::path::{Path, PathBuf};

use crate::drivers::variables::Variables;
use crate::drivers::vendor::Vendor;
use crate::opencl::handle::RawDevice;
use crate::recipe::identity::Identity;
use crate::recipe::{Recipe, Step};

/// With this set, the driver reads hundreds of settings that have no prefix.
const DEBUG_KEYS: &str = "NEOReadDebugKeys";

/// Intel's GPU driver.
pub struct IntelGpu;

impl Vendor for IntelGpu {
    fn name(&self) -> &'static str {
        "Intel Graphics"
    }

    fn has_platform(&self, name: &str) -> bool {
        name.contains("Intel") && name.contains("Graphics")
    }

    fn variables(&self) -> Variables {
        Variables {
            keyed: &["NEO_*", "IGC_*", DEBUG_KEYS, "OverrideDefaultFP64Settings", "ZET_*"],
            mixed_case: std::env::var_os(DEBUG_KEYS).is_some(),
            harmless: &["NEO_CACHE_*", "cl_cache_dir", "ZE_*", "ZEX_NUMBER_OF_CCS"],
            options: &["Inject*", "NEO_Inject*", "NEO_OCL_Inject*"],
            uncacheable: &["IGC_ShaderDump*", "IGC_ShaderOverride"],
            include_path: None,
        }
    }

    fn configuration_files(&self, _: &Path) -> Vec<PathBuf> {
        vec!["igdrcl.config".into(), "neo.config".into()]
    }

    fn opened_libraries(&self) -> &'static [&'static str] {
        &["libigc", "libigdfcl", "libopencl-clang"]
    }

    fn refine(&self, device: RawDevice, identity: &mut Identity) {
        super::add_chip(device, identity);
    }

    /// Whether groups may be uneven is decided by the objects' options, and no binary holds it.
    fn objection(&self, recipe: &Recipe, identity: &Identity) -> Option<String> {
        let options = [recipe.options.words(), identity.driver_options.words()].concat();
        let has = |start: &str| options.iter().any(|option| option.starts_with(start.as_bytes()));
        let allows_uneven_groups =
            (has("-cl-std=CL2") || has("-cl-std=CL3")) && !has("-cl-uniform-work-group-size");
        let why =
            "this driver's objects forget that OpenCL C 2.0 allows work-groups of uneven size";
        (matches!(recipe.step, Step::Compile(_)) && allows_uneven_groups).then(|| why.to_owned())
    }

    fn compiles_ahead(&self) -> bool {
        true
    }
}
