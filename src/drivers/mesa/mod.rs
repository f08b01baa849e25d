//! Mesa's drivers.
//!
//! rusticl's binary is SPIR-V, and its back end runs again at each load, unless Mesa's own cache has
//! the result. So a finished entry carries what the back end put into a worker's cache, and each hit
//! adds that to the user's. Mesa checks and keys those shaders itself, so they can't be stale.

mod database;
mod finish;
mod shader_cache;
mod variables;

use std::collections::BTreeMap;

use serde_bytes::ByteBuf;

use super::variables::Variables;
use super::vendor::{DriverCache, Facts, Finishing, Unfinished, Vendor};
use crate::base::error::Result;
use crate::config::Config;
use crate::object::envelope;
use crate::recipe::identity::Identity;
use crate::recipe::includes::{BlindSpot, Search};
use crate::recipe::{Code, Recipe};
use crate::sys;

/// What Mesa's cache holds for one program, by Mesa's own keys.
type Shaders = BTreeMap<[u8; 20], ByteBuf>;

const CACHE: DriverCache = DriverCache {
    variable: "MESA_SHADER_CACHE_DIR",
    default: sys::user_cache_dir,
    worker_variables: &[
        ("MESA_SHADER_CACHE_DISABLE", "false"),
        ("MESA_SHADER_CACHE_MAX_SIZE", "1G"),
        ("MESA_DISK_CACHE_SINGLE_FILE", "false"),
        ("MESA_DISK_CACHE_DATABASE", "false"),
        ("MESA_DISK_CACHE_MULTI_FILE", "true"),
    ],
    runs_code: false,
};

/// Whether the device is known to compile all of a program as it is built.
fn compiles_only_at_builds(identity: &Identity) -> bool {
    identity.fact(Identity::PLATFORM).contains("rusticl") && identity.device().contains("radeonsi")
}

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
        variables::all()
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
    fn unsupported(&self, recipe: &Recipe, _: &Identity) -> Option<String> {
        let has_constants =
            matches!(&recipe.code, Code::Il { constants, .. } if !constants.is_empty());
        has_constants
            .then(|| "Mesa's binaries don't hold the values of specialisation constants".to_owned())
    }

    fn restore_shaders(&self, shaders: &[u8]) -> Result<(), String> {
        let shaders = envelope::decode(shaders).map_err(|why| why.to_string())?;
        shader_cache::add(&shaders)
            .map_err(|why| format!("Mesa's cache can't take its code: {why}"))
    }

    fn finishes(&self, identity: &Identity, config: &Config) -> bool {
        config.machine_code && compiles_only_at_builds(identity)
    }

    /// llvmpipe, for one, compiles at a kernel's first launch, which no worker can make.
    fn why_never_finished(&self, identity: &Identity) -> Option<&'static str> {
        let why = "on this device, Mesa's back end runs again on each new machine";
        (!compiles_only_at_builds(identity)).then_some(why)
    }

    fn start_worker(&self, identity: &Identity) {
        if compiles_only_at_builds(identity) {
            finish::remove_startup_shaders();
        }
    }

    fn finish(&self, job: &Unfinished) -> Result<Finishing> {
        finish::add_shaders(job)
    }

    /// Mesa remembers each shader, and would not write one again that the next program shares.
    fn needs_new_process(&self, identity: &Identity) -> bool {
        compiles_only_at_builds(identity)
    }
}
