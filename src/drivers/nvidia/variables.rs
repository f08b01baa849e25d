//! NVIDIA's variables, and how its compiler finds headers.

use crate::drivers::variables::Variables;
use crate::recipe::includes::{BlindSpot, Search};

const KEYED: &[&str] = &[
    "CUDA_*",
    "__CUDA_*",
    "NVCL_*",
    "NV_OPENCL_*",
    "NVVM*",
    "LIBNVVM_*",
    "CAN_FINALIZE_DEBUG",
    "DISABLE_MERCURY_IMAGE_DCI",
    "DUMP_KNOBS_TO_FILE",
    "FORCE_ENABLE_COOPERATIVE_LAUNCH_PATCH",
];

const HARMLESS: &[&str] = &[
    // Which devices there are, and how they are shared and scheduled.
    "CUDA_VISIBLE_DEVICES*",
    "CUDA_DEVICE_ORDER",
    "CUDA_DEVICE_MAX_*",
    "CUDA_DEVICE_DEFAULT_PERSISTING_L2_CACHE_PERCENTAGE_LIMIT",
    "CUDA_DEVICE_MEMORY_*",
    "CUDA_DEVICE_SM_LIMIT*",
    "CUDA_MPS_*",
    "CUDA_AUTO_BOOST",
    "CUDA_DISABLE_PERF_BOOST",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_SCALE_LAUNCH_QUEUES",
    "CUDA_MANAGED_*",
    "CUDA_GRAPHS_*",
    "CUDA_MODULE_*",
    // The driver's cache, logs and profilers.
    "CUDA_CACHE_DISABLE",
    "CUDA_CACHE_MAXSIZE",
    "CUDA_CACHE_PATH",
    "CUDA_COREDUMP_*",
    "CUDA_INJECTION*",
    "CUDA_LOG_FILE",
    "CUDBG_*",
    "NV_PROFILE_*",
    "__RM_*",
    // Set by images, modules and build systems. The driver reads none of them.
    "CUDA_ARCH*",
    "CUDA_BIN*",
    "CUDA_COMPUTE_CAP*",
    "CUDA_DIR",
    "CUDA_DOCKER_ARCH",
    "CUDA_DRIVER_VERSION",
    "CUDA_HOME",
    "CUDA_INC*",
    "CUDA_INSTALL_*",
    "CUDA_LIB*",
    "CUDA_NVCC_*",
    "CUDA_PATH*",
    "CUDA_PKG_VERSION",
    "CUDA_ROOT",
    "CUDA_TOOLKIT_*",
    "CUDA_VER*",
];

pub fn all() -> Variables {
    Variables { keyed: KEYED, harmless: HARMLESS, ..Variables::default() }
}

pub fn search() -> Search {
    let is_cache_off = std::env::var_os("CUDA_CACHE_DISABLE").is_some_and(|value| value == "1");
    Search {
        own_headers: &[],
        preincluded: &["cl_kernel.h"],
        blind_spot: (!is_cache_off).then_some(BlindSpot::SystemHeaders),
        ..Search::CLANG
    }
}
