//! Mesa's drivers.

use super::variables::Variables;
use super::vendor::{DriverCache, Facts, Vendor};
use crate::recipe::identity::Identity;
use crate::recipe::includes::{BlindSpot, Search};
use crate::recipe::{Code, Recipe};
use crate::sys;

const CACHE: DriverCache = DriverCache {
    variable: "MESA_SHADER_CACHE_DIR",
    default: || Some(sys::user_cache_dir()?.join("mesa_shader_cache")),
    switch: None,
    runs_code: false,
};

/// rusticl and Clover.
pub struct Mesa;

impl Vendor for Mesa {
    fn facts(&self) -> Facts {
        Facts {
            name: "Mesa",
            has_platform: |name| name.contains("rusticl") || name.contains("Clover"),
            cache: Some(CACHE),
            ..Facts::UNKNOWN
        }
    }

    fn variables(&self) -> Variables {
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
                // `drirc` tunes the back end, which runs again whenever a binary is loaded.
                "DRIRC_CONFIGDIR",
            ],
            options: &["CLOVER_EXTRA_*"],
            ..Variables::default()
        }
    }

    fn search(&self) -> Search {
        let switch = std::env::var("MESA_SHADER_CACHE_DISABLE");
        let is_cache_off = switch.is_ok_and(|value| value == "true" || value == "1");
        Search {
            blind_spot: (!is_cache_off).then_some(BlindSpot::NoSearchOption),
            directories: &["/usr/local/include", "/usr/include"],
            preincluded: &["opencl-c-base.h"],
            ..Search::CLANG
        }
    }

    /// rusticl's binary is the module as it was given.
    fn objection(&self, recipe: &Recipe, _: &Identity) -> Option<String> {
        let has_constants =
            matches!(&recipe.code, Code::Il { constants, .. } if !constants.is_empty());
        has_constants
            .then(|| "Mesa's binaries don't hold the values of specialisation constants".to_owned())
    }
}
