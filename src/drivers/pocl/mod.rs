//! PoCL, which generates a kernel's code at its first launch, for that work-group size.

mod binary;
mod finish;
mod probe;
mod unpack;
mod variant;

use std::path::Path;

use self::binary::{Binary, Kernel};
use super::processor;
use super::variables::Variables;
use super::vendor::{DriverCache, Finishing, LaunchWatch, Quirks, Unfinished, Vendor};
use crate::base::error::{Error, Result};
use crate::config::Config;
use crate::object::entry::{Entry, Verified};
use crate::opencl::handle::RawDevice;
use crate::recipe::Recipe;
use crate::recipe::identity::Identity;
use crate::sys;

const CACHE: DriverCache = DriverCache {
    variable: "POCL_CACHE_DIR",
    default: || {
        let parent = sys::user_cache_dir().unwrap_or_else(|| "/tmp".into());
        Some(parent.join(if unpack::cache_is_on() { "pocl/kcache" } else { "pocl/uncached" }))
    },
    switch: Some(unpack::CACHE_SWITCH),
    runs_code: true,
};

/// The Portable Computing Language.
pub struct Pocl;

impl Vendor for Pocl {
    fn name(&self) -> &'static str {
        "PoCL"
    }

    fn has_platform(&self, name: &str) -> bool {
        name.contains("Portable Computing Language")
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
            && self.uses_launches(identity)
            && processor::IS_EXACT
        {
            identity.widen_to(target);
        }
    }

    fn option_separators(&self) -> &'static [u8] {
        b" \t\n\x0b\x0c\r"
    }

    fn cache(&self) -> Option<DriverCache> {
        Some(CACHE)
    }

    fn quirks(&self, identity: &Identity) -> Quirks {
        let version = identity.fact(Identity::DRIVER);
        Quirks {
            has_one_status: true,
            lists_only_built_binaries: ["1.", "2.", "3."]
                .iter()
                .any(|old| version.starts_with(old)),
            null_options_give_argument_info: true,
        }
    }

    fn before_load<'a>(&self, binary: Verified<'a>, config: &Config) -> Result<Verified<'a>> {
        unpack::before_load(binary, config)
    }

    fn after_load(&self, binary: &Verified, config: &Config) -> Result<()> {
        unpack::after_load(binary, config)
    }

    /// The first query of a binary generates code for every kernel.
    fn taking_is_costly(&self, _: &Recipe) -> bool {
        true
    }

    /// PoCL packs whatever lies in the program's directory, whoever left it there.
    fn after_taking(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let Some(mut binary) = Binary::parse(&bytes) else { return Ok(bytes) };
        binary.kernels.iter_mut().for_each(Kernel::drop_launch_code);
        match binary.files().find(|file| file.is_damaged()) {
            Some(file) => Err(Error::invalid(file.path, "it is damaged in PoCL's cache")),
            None => Ok(binary.to_bytes()),
        }
    }

    fn finishes(&self, identity: &Identity, _: &Config) -> bool {
        self.uses_launches(identity)
    }

    /// Only its CPU devices make a library for each launch.
    fn uses_launches(&self, identity: &Identity) -> bool {
        ["cpu", "pthread", "basic"].iter().any(|kind| identity.device().starts_with(kind))
    }

    fn watch_launches(&self, entry: &Entry, dir: &Path) -> Option<LaunchWatch> {
        variant::watch_launches(entry, dir)
    }

    fn finish(&self, job: &Unfinished) -> Finishing {
        finish::add_launch_code(job).unwrap_or_else(|error| Finishing::Kept(error.to_string()))
    }

    fn has_spent_the_process(&self) -> bool {
        finish::has_specialised()
    }
}
