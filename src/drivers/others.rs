//! Drivers whose binaries need no finishing, or that are known only from their source.

use super::{DriverCache, Vendor};
use crate::sys;

pub(super) const UNKNOWN: Vendor = Vendor {
    platforms: &[],
    option_variables: &[],
    variables: &[],
    include_path: None,
    cache: None,
};

pub(super) const AMD: Vendor = Vendor {
    platforms: &["AMD"],
    option_variables: &[
        "AMD_OCL_BUILD_OPTIONS",
        "AMD_OCL_BUILD_OPTIONS_APPEND",
        "AMD_OCL_LINK_OPTIONS",
        "AMD_OCL_LINK_OPTIONS_APPEND",
        "AMD_COMGR_DRIVER_OPTIONS_APPEND",
    ],
    variables: &["GPU_ENABLE_WAVE32_MODE", "GPU_ENABLE_WGP_MODE", "HSA_OVERRIDE_GFX_VERSION"],
    include_path: Some("CPATH"),
    cache: None,
};

pub(super) const INTEL: Vendor = Vendor {
    platforms: &["Intel"],
    option_variables: &["InjectApiBuildOptions", "InjectInternalBuildOptions"],
    variables: &["IGC_*", "NEO_FP64_EMULATION", "OverrideDefaultFP64Settings", "NEOReadDebugKeys"],
    include_path: None,
    cache: None,
};

pub(super) const MESA: Vendor = Vendor {
    platforms: &["rusticl", "Clover"],
    option_variables: &[
        "CLOVER_EXTRA_BUILD_OPTIONS",
        "CLOVER_EXTRA_COMPILE_OPTIONS",
        "CLOVER_EXTRA_LINK_OPTIONS",
    ],
    variables: &["RUSTICL_FEATURES", "RUSTICL_CL_VERSION", "NIR_SKIP", "INTEL_DEBUG"],
    include_path: None,
    cache: Some(DriverCache {
        variable: "MESA_SHADER_CACHE_DIR",
        default: || Some(sys::user_cache_dir()?.join("mesa_shader_cache")),
        runs_code: false,
    }),
};
