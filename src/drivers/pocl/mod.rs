//! PoCL, which generates a kernel's code at its first launch, for that work-group size.

mod extract;
mod finish;
mod launches;
mod probe;
mod stand_in;
mod unpack;
mod unpacked;
mod variant;

pub use launches::{LaunchCode, LaunchWatch, with_launch_code};
pub use unpacked::trim as trim_unpacked;

use super::processor;
use super::variables::Variables;
use super::vendor::{DriverCache, Facts, Finishing, Quirks, Target, Unfinished, Vendor};
use crate::base::error::Result;
use crate::config::Config;
use crate::object::entry::{Artifact, State, Verified};
use crate::object::pocl::Binary;
use crate::opencl::handle::{RawDevice, RawProgram};
use crate::recipe::Recipe;
use crate::recipe::identity::Identity;
use crate::recipe::includes::Search;
use crate::sys;

const CACHE: DriverCache = DriverCache {
    variable: "POCL_CACHE_DIR",
    default: || {
        let parent = sys::user_cache_dir().unwrap_or_else(|| "/tmp".into());
        Some(parent.join(if unpack::cache_is_on() { "pocl/kcache" } else { "pocl/uncached" }))
    },
    worker_variables: &[(unpack::CACHE_SWITCH, "1")],
    runs_code: true,
};

/// Any value that doesn't start with `1` has every launch run the generic code.
const SPECIALISATION: &str = "POCL_WORK_GROUP_SPECIALIZATION";

/// The first number of its version.
fn release(identity: &Identity) -> u32 {
    let major = identity.fact(Identity::DRIVER).split('.').next();
    major.and_then(|number| number.parse().ok()).unwrap_or(0)
}

fn is_cpu(identity: &Identity) -> bool {
    ["cpu", "pthread", "basic"].iter().any(|kind| identity.device().starts_with(kind))
}

/// Whether it makes a library for each launch. Otherwise launches run the generic code.
fn specialises(identity: &Identity) -> bool {
    let switch = identity.facts.get(&format!("${SPECIALISATION}"));
    is_cpu(identity) && switch.is_none_or(|value| value.starts_with('1'))
}

/// The Portable Computing Language.
pub struct Pocl;

impl Vendor for Pocl {
    fn facts(&self) -> Facts {
        Facts {
            name: "PoCL",
            has_platform: |name| name.contains("Portable Computing Language"),
            option_separators: b" \t\n\x0b\x0c\r",
            cache: Some(CACHE),
            ..Facts::UNKNOWN
        }
    }

    /// It looks only where it is told to.
    fn search(&self) -> Search {
        Search::default()
    }

    fn variables(&self) -> Variables {
        Variables {
            keyed: &["POCL_*", "CLANG_NO_DEFAULT_CONFIG"],
            harmless: &[
                "POCL_AFFINITY",
                "POCL_BINARY_SPECIALIZE_WG",
                "POCL_CACHE_DIR",
                "POCL_CPU_MAX_CU_COUNT",
                "POCL_DEBUG",
                "POCL_DEVICES",
                "POCL_DISCOVERY",
                "POCL_DUMP_TASK_GRAPHS",
                "POCL_ENABLE_UNINIT",
                "POCL_KERNEL_CACHE",
                "POCL_LEAVE_KERNEL_COMPILER_TEMP_FILES",
                "POCL_MAX_COMPUTE_UNITS",
                "POCL_MAX_PTHREAD_COUNT",
                "POCL_MEMORY_LIMIT",
                "POCL_PTHREAD_MIN_THREADS",
                "POCL_SIGFPE_HANDLER",
                "POCL_SIGUSR2_HANDLER",
                "POCL_STARTUP_DELAY",
                "POCL_TRACING*",
                // Clang reads these to find the system's linker and its libraries.
                "COMPILER_PATH",
                "CONDA_BUILD_SYSROOT",
                "LIBRARY_PATH",
                "ROCM_PATH",
            ],
            options: &["POCL_EXTRA_BUILD_FLAGS"],
            ..Variables::default()
        }
    }

    /// A CPU's name ends in its brand. PoCL compiles for what its version gives after `HSTR`: the
    /// triple, and LLVM's name for the CPU.
    fn refine(&self, _: RawDevice, identity: &mut Identity) {
        let version = identity.fact(Identity::DEVICE_VERSION).to_owned();
        if let Some((_, target)) = version.split_once("HSTR: ")
            && is_cpu(identity)
            && processor::IS_EXACT
        {
            identity.widen_to(target);
        }
    }

    /// PoCL's own tool makes binaries for machines that have no compiler.
    fn unsupported(&self, _: &Recipe, _: &Identity) -> Option<String> {
        let is_poclcc = std::env::current_exe().ok()?.file_stem()? == "poclcc";
        is_poclcc.then(|| "poclcc needs generic code, which entries don't have".to_owned())
    }

    fn quirks(&self, identity: &Identity) -> Quirks {
        Quirks {
            has_one_status: true,
            lists_only_built_binaries: (1..=3).contains(&release(identity)),
            null_options_give_argument_info: true,
        }
    }

    fn before_load<'a>(&self, binary: Verified<'a>, config: &Config) -> Result<Verified<'a>> {
        unpack::before_load(binary, config)
    }

    fn after_load(&self, binary: &Verified, config: &Config) -> Result<()> {
        unpack::after_load(binary, config)
    }

    fn extract(
        &self,
        target: &Target,
        program: &RawProgram,
        artifact: Artifact,
    ) -> Result<(State, Artifact)> {
        let kernels = Vec::from_iter(artifact.answers.kernels.keys().map(String::as_str));
        if kernels.is_empty() {
            return Ok((State::Plain, Artifact { binary: program.binary()?, ..artifact }));
        }
        let binary = extract::binary(target, program, &kernels)?;
        let takes_launch_code = specialises(target.identity) && Binary::parse(&binary).is_some();
        let state = if takes_launch_code { State::Finished } else { State::Plain };
        Ok((state, Artifact { binary, ..artifact }))
    }

    fn finishes(&self, identity: &Identity, _: &Config) -> bool {
        self.uses_launches(identity)
    }

    fn uses_launches(&self, identity: &Identity) -> bool {
        specialises(identity)
    }

    fn finish(&self, job: &Unfinished) -> Result<Finishing> {
        finish::add_launch_code(job)
    }

    fn needs_new_process(&self, _: &Identity) -> bool {
        finish::has_specialised()
    }
}
