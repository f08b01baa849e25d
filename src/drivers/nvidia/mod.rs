//! NVIDIA, whose binary is PTX that the driver must still assemble on each new machine.

mod compute_cache;
mod finish;
mod variables;

use std::num::NonZero;
use std::path::PathBuf;

use super::variables::Variables;
use super::vendor::{DriverCache, Facts, Finishing, Target, Unfinished, Vendor};
use crate::base::error::Result;
use crate::config::Config;
use crate::object::entry::{Artifact, State};
use crate::opencl::entry_points::number;
use crate::opencl::handle::{RawDevice, RawProgram};
use crate::recipe::identity::Identity;
use crate::recipe::includes::Search;
use crate::recipe::{Code, Recipe};
use crate::sys;

/// The queries of `cl_nv_device_attribute_query` for the major and the minor number.
const COMPUTE_CAPABILITY: [u32; 2] = [0x4000, 0x4001];

const CACHE_SWITCH: &str = "CUDA_CACHE_DISABLE";

const CACHE: DriverCache = DriverCache {
    variable: "CUDA_CACHE_PATH",
    default: sys::nvidia_cache_dir,
    // That size is the most that it takes.
    worker_variables: &[(CACHE_SWITCH, "0"), ("CUDA_CACHE_MAXSIZE", "4294967296")],
    runs_code: false,
};

/// A cache keeps the modules of earlier drivers, which are of no use to a new machine.
const MOST_STARTUP_MODULES: usize = 4;

/// The driver's cache, unless it is off.
fn cache_in_use() -> Option<PathBuf> {
    if std::env::var_os(CACHE_SWITCH).is_some_and(|value| value != "0") {
        return None;
    }
    CACHE.dir()
}

/// NVIDIA's driver. Its compiler's libraries are released with it, and work with no other version.
pub struct Nvidia;

impl Vendor for Nvidia {
    fn facts(&self) -> Facts {
        Facts {
            name: "NVIDIA",
            has_platform: |name| name.contains("NVIDIA"),
            compiles_ahead: true,
            // On 16 cores, 16 workers were slower than 8.
            most_workers: NonZero::new(8),
            cache: Some(CACHE),
            ..Facts::UNKNOWN
        }
    }

    fn search(&self) -> Search {
        variables::search()
    }

    fn variables(&self) -> Variables {
        variables::all()
    }

    /// Models of one architecture are given the same code.
    fn refine(&self, device: RawDevice, identity: &mut Identity) {
        if let [Ok(major), Ok(minor)] = COMPUTE_CAPABILITY.map(|name| device.info(name)) {
            identity.widen_to(&format!("NVIDIA sm_{}{}", number(&major), number(&minor)));
        }
    }

    /// The first context assembles a module of the driver's own.
    fn startup_dir(&self) -> Option<PathBuf> {
        cache_in_use()
    }

    fn startup_files(&self) -> Vec<PathBuf> {
        let dir = cache_in_use();
        let modules = dir.iter().flat_map(|dir| compute_cache::startup_modules(dir));
        modules.take(MOST_STARTUP_MODULES).collect()
    }

    /// It does when a linked kernel calls `printf`.
    fn may_crash_on_kernels(&self, program: &RawProgram, recipe: &Recipe) -> bool {
        let prints = |ptx: Vec<u8>| memchr::memmem::find(&ptx, b"vprintf").is_some();
        matches!(recipe.code, Code::Link(_)) && program.binary().map_or(true, prints)
    }

    fn extract(
        &self,
        target: &Target,
        program: &RawProgram,
        artifact: Artifact,
    ) -> Result<(State, Artifact)> {
        let plain = Artifact { binary: program.binary()?, ..artifact };
        if target.config.machine_code
            && !plain.answers.kernels.is_empty()
            && let Some(finished) = finish::from_cache(target, &plain)
        {
            return Ok((State::Finished, finished));
        }
        Ok((State::Plain, plain))
    }

    fn finishes(&self, _: &Identity, config: &Config) -> bool {
        config.machine_code
    }

    fn finish(&self, job: &Unfinished) -> Result<Finishing> {
        if job.entry.meta().state == State::Finished {
            return Ok(Finishing::NotNeeded);
        }
        Ok(finish::from_workers_cache(job).map_or_else(Finishing::Kept, Finishing::Done))
    }
}
