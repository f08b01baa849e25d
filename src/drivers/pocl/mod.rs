//! PoCL, which generates a kernel's code at its first launch, for that work-group size.

pub mod finish;
pub mod unpack;
mod variant;

use super::{DriverCache, Vendor};
use crate::sys;

/// PoCL's variables and cache directory.
pub const VENDOR: Vendor = Vendor {
    platforms: &["Portable Computing Language"],
    option_variables: &["POCL_EXTRA_BUILD_FLAGS"],
    variables: &[
        "POCL_WORK_GROUP_METHOD",
        "POCL_WORK_GROUP_SPECIALIZATION",
        "POCL_LLVM_CPU_NAME",
        "POCL_KERNELLIB_NAME",
        "POCL_BITCODE_FINALIZER",
        "POCL_VECTORIZER_*",
    ],
    include_path: None,
    cache: Some(DriverCache {
        variable: "POCL_CACHE_DIR",
        default: || {
            Some(sys::user_cache_dir().unwrap_or_else(|| "/tmp".into()).join("pocl/kcache"))
        },
        runs_code: true,
    }),
};
