//! Mesa's variables.

use crate::drivers::variables::Variables;

pub fn all() -> Variables {
    Variables {
        keyed: &[
            "RUSTICL_*",
            "CLOVER_*",
            "CLC_*",
            "NIR_*",
            "MESA_*",
            "GALLIUM_*",
            "GALLIVM_*",
            "LP_*",
            "ACO_*",
            "AMD_DEBUG*",
            "AMD_FORCE_*",
            "AMD_IMAGE_OPCODES",
            "INTEL_DEBUG",
            "R600_*",
            "RADEON_*",
            "ZINK_*",
        ],
        harmless: &[
            "RUSTICL_ENABLE",
            "RUSTICL_DEVICE_TYPE",
            "CLOVER_DEVICE_TYPE",
            "MESA_SHADER_CACHE_*",
            "MESA_DISK_CACHE_*",
            "MESA_GL*",
            "MESA_VK_*",
            "GALLIUM_HUD*",
            "LP_NUM_THREADS",
            "LIBGL_*",
            "DRAW_*",
            "TGSI_*",
            // For graphics, for queues and for traces.
            "AMD_CU_MASK",
            "AMD_PARSE_IB",
            "AMD_PRINT_*",
            "AMD_PRIORITY",
            "AMD_ROLLS",
            "AMD_TEST",
            "AMD_TEX_ANISO",
            "AMD_USERQ",
            "EQAA",
            "SI_GPU_TRACEPOINT",
            // `drirc` tunes the back end, and Mesa keys its shaders by that.
            "DRIRC_CONFIGDIR",
        ],
        options: &["CLOVER_EXTRA_*"],
        ..Variables::default()
    }
}
