//! Intel's GPU driver, which is also called NEO, and its compiler IGC.

use std::path::{Path, PathBuf};

use opencl_sys::CL_DEVICE_UUID_KHR;

use crate::drivers::variables::Variables;
use crate::drivers::vendor::{Facts, Vendor};
use crate::opencl::handle::RawDevice;
use crate::recipe::identity::Identity;
use crate::recipe::includes::{BlindSpot, Search};
use crate::recipe::{Recipe, Step};

/// With this set, the driver reads hundreds of settings that have no prefix.
const DEBUG_KEYS: &str = "NEOReadDebugKeys";

/// Intel's GPU driver.
pub struct IntelGpu;

impl Vendor for IntelGpu {
    fn facts(&self) -> Facts {
        Facts {
            name: "Intel Graphics",
            has_platform: |name| name.contains("Intel") && name.contains("Graphics"),
            opened_libraries: &["libigc", "libigdfcl", "libopencl-clang"],
            compiles_ahead: true,
            ..Facts::UNKNOWN
        }
    }

    fn variables(&self) -> Variables {
        Variables {
            keyed: &[
                "NEO_*",
                "IGC_*",
                DEBUG_KEYS,
                "OverrideDefaultFP64Settings",
                "ONEAPI_PVC_SEND_WAR_WA",
                "ZET_*",
            ],
            mixed_case: std::env::var_os(DEBUG_KEYS).is_some(),
            harmless: &["NEO_CACHE_*", "cl_cache_dir", "ZE_*", "ZEX_NUMBER_OF_CCS"],
            options: &["Inject*", "NEO_Inject*", "NEO_OCL_Inject*"],
            uncacheable: &["IGC_ShaderDump*", "IGC_ShaderOverride"],
            include_paths: &[],
        }
    }

    fn search(&self) -> Search {
        Search { blind_spot: Some(BlindSpot::NoPlainInclude), ..super::SEARCH }
    }

    fn configuration_files(&self, _: &Path) -> Vec<PathBuf> {
        vec![
            "igdrcl.config".into(),
            "neo.config".into(),
            "/tmp/IntelIGC/debugFlags/Options.txt".into(),
        ]
    }

    fn refine(&self, device: RawDevice, identity: &mut Identity) {
        super::add_chip(device, identity);
        if let Some(stepping) = device.info(CL_DEVICE_UUID_KHR).ok().and_then(|it| stepping(&it)) {
            identity.set("stepping", &stepping.to_string());
        }
    }

    /// Whether groups may be uneven is decided by the objects' options, and no binary holds it.
    fn unsupported(&self, recipe: &Recipe, identity: &Identity) -> Option<String> {
        let options = [recipe.options.words(), identity.driver_options.words()].concat();
        let has = |start: &str| options.iter().any(|option| option.starts_with(start.as_bytes()));
        let allows_uneven_groups =
            (has("-cl-std=CL2") || has("-cl-std=CL3")) && !has("-cl-uniform-work-group-size");
        let why =
            "this driver's objects forget that OpenCL C 2.0 allows work-groups of uneven size";
        (matches!(recipe.step, Step::Compile(_)) && allows_uneven_groups).then(|| why.to_owned())
    }
}

/// The compiler works around each stepping's faults. A GPU's UUID starts with three numbers of 16
/// bits: its PCI vendor, device and revision. A device that is on no bus has zeros for the second.
fn stepping(uuid: &[u8]) -> Option<u16> {
    match *uuid {
        [0x86, 0x80, 0, 0, ..] => None,
        [0x86, 0x80, _, _, low, high, ..] => Some(u16::from_le_bytes([low, high])),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stepping_is_the_revision_in_the_uuid_and_the_slot_does_not_count() {
        let uuid =
            |revision, bus| [0x86, 0x80, 0xa0, 0x56, revision, 0, 0, 0, bus, 0, 0, 0, 0, 0, 0, 0];
        assert_eq!(
            [uuid(8, 3), uuid(8, 4), uuid(5, 3)].map(|it| stepping(&it)),
            [Some(8), Some(8), Some(5)]
        );
        assert_eq!(stepping(&[0x86, 0x80, 0, 0, 0x20, 0xff, 0, 0]), None);
    }
}
