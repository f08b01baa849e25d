//! Searches each driver for the names of variables. Each must be keyed, or known to be harmless.
//!
//! Names are found in two ways: those that the driver's libraries ask for while a program is built
//! and run, and those in their files that start as one of its variables does.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use clstash::testing::drivers::{Role, variables_of};
use memchr::memmem;

use crate::common::app::source;
use crate::common::{Driver, Run, Sandbox};

/// What the system's own code, Rust's, LLVM, hwloc and TBB read within any driver. None changes a binary.
const COMMON: [&str; 18] = [
    "AS_SECURE_LOG_FILE",
    "HOME",
    "HWLOC_",
    "INTEL_ITTNOTIFY_GROUPS",
    "INTEL_JIT_",
    "INTEL_LIBITTNOTIFY",
    "KMP_FOR_",
    "LLVM_IGNORED_ENV_VAR",
    "LLVM_OVERRIDE_PRODUCER",
    "PATH",
    "PWD",
    "RUST_MIN_STACK",
    "TBB_",
    "TEMP",
    "TMP",
    "XDG_CACHE_HOME",
    "bar",
    "OCL_ICD_",
];

/// What to search a driver for.
struct Search {
    driver: Driver,
    /// A part of its platform's name.
    platform: &'static str,
    /// How the names of its libraries start.
    libraries: &'static [&'static str],
    /// How the names of its variables start.
    prefixes: &'static [&'static str],
    /// One that the search must find.
    witness: &'static str,
}

impl Search {
    fn run(&self) {
        let sandbox = Sandbox::new().driver(self.driver);
        let spy = sandbox.library("getenv_spy", "spy.so", &[]);
        let app = sandbox.program("app", &["source", &source("", "1"), "build", "", "launch", "1"]);
        let variables = self.driver.variables().into_iter();
        let preloaded = variables.filter(|(name, _)| *name == "LD_PRELOAD").map(|(_, it)| it);
        let preloaded = std::env::join_paths(preloaded.chain([spy.into()])).unwrap();
        let ran = sandbox.native(&app).env("LD_PRELOAD", preloaded).ok();

        let mut names = BTreeSet::new();
        let mut libraries = BTreeSet::new();
        for line in ran.stderr.lines().filter_map(|line| line.strip_prefix("getenv ")) {
            let (name, library) = line.split_once(' ').unwrap();
            let file_name = Path::new(library).file_name().unwrap().to_str().unwrap();
            if self.libraries.iter().any(|start| file_name.starts_with(start)) {
                names.insert(name.to_owned());
                libraries.insert(PathBuf::from(library));
            }
        }
        for library in libraries {
            names.extend(names_in(&fs::read(library).unwrap(), self.prefixes));
        }
        assert!(names.contains(self.witness), "{names:?}");

        let mut variables = variables_of(self.platform);
        // The driver was run with its debug keys on, though this process wasn't.
        variables.mixed_case = self.driver == Driver::IntelGpu;
        names.retain(|name| variables.role(name, &[]) == Role::Foreign);
        // NVIDIA asks for one name that is no text.
        names.retain(|name| name.is_ascii());
        names.retain(|name| !COMMON.iter().any(|start| name.starts_with(start)));
        if self.platform == "rusticl" {
            // Mesa's options for OpenGL, which may also be given as variables.
            names.retain(|name| !name.starts_with(char::is_lowercase));
        }
        assert!(names.is_empty(), "neither keyed nor listed as harmless: {names:?}");
    }
}

/// The strings in `file` that are one word, and start with one of `prefixes`.
fn names_in(file: &[u8], prefixes: &[&str]) -> Vec<String> {
    let mut names = Vec::new();
    for prefix in prefixes {
        for at in memmem::find_iter(file, &format!("\0{prefix}")) {
            let string = file[at + 1..].split(|byte| *byte == 0).next().unwrap();
            if string.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_') {
                names.push(String::from_utf8_lossy(string).into_owned());
            }
        }
    }
    names
}

#[test]
fn every_variable_of_pocl_is_accounted_for() {
    for driver in [Driver::Pocl, Driver::Pocl7] {
        Search {
            driver,
            platform: "Portable Computing Language",
            libraries: &["libpocl", "libLLVM", "libclang"],
            prefixes: &["POCL_"],
            witness: "POCL_WILOOPS_MAX_UNROLL_COUNT",
        }
        .run();
    }
}

#[test]
fn every_variable_of_rusticl_is_accounted_for() {
    Search {
        driver: Driver::Rusticl,
        platform: "rusticl",
        libraries: &["libRusticl", "libLLVM", "libclang"],
        prefixes: &["RUSTICL_", "CLC_", "GALLIUM_", "GALLIVM_", "LP_", "MESA_SPIRV_", "NIR_"],
        witness: "GALLIVM_PERF",
    }
    .run();
}

#[test]
fn every_variable_of_rusticl_on_radeonsi_is_accounted_for() {
    Driver::Radeonsi.provide(|driver| {
        Search {
            driver,
            platform: "rusticl",
            libraries: &["libRusticl", "libLLVM", "libclang"],
            prefixes: &["RUSTICL_", "CLC_", "ACO_", "RADEON_"],
            witness: "AMD_FORCE_SHADER_USE_ACO",
        }
        .run();
    });
}

#[test]
fn every_variable_of_amd_is_accounted_for() {
    Driver::Amd.provide(|driver| {
        Search {
            driver,
            platform: "AMD Accelerated Parallel Processing",
            libraries: &["libamd", "libLLVM", "libclang"],
            prefixes: &["AMD_", "GPU_", "OCL_", "ROC_"],
            witness: "LLD_VERSION",
        }
        .run();
    });
}

#[test]
fn every_variable_of_intels_runtime_is_accounted_for() {
    Search {
        driver: Driver::IntelCpu,
        platform: "Intel(R) OpenCL",
        libraries: &["libintelocl", "libcommon_clang"],
        prefixes: &["CL_CONFIG_", "OPENCL_PROGRAM_", "VOLCANO_", "DPCPP_CPU_", "SYCL_CPU_"],
        witness: "CL_CONFIG_FORCE_PROFILE_LIB_PATH",
    }
    .run();
}

#[test]
fn every_variable_of_intels_gpu_driver_is_accounted_for() {
    Search {
        driver: Driver::IntelGpu,
        platform: "Intel(R) OpenCL HD Graphics",
        libraries: &["libig", "libopencl-clang", "libLLVM", "libclang"],
        prefixes: &["NEO_", "IGC_", "ZET_", "ZEX_"],
        witness: "InjectInternalBuildOptions",
    }
    .run();
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn every_variable_of_nvidia_is_accounted_for() {
    Search {
        driver: Driver::Nvidia,
        platform: "NVIDIA CUDA",
        libraries: &["libnvidia", "libcuda"],
        prefixes: &["CUDA_", "NVCL_", "NV_OPENCL_", "NVVM"],
        witness: "NVCL_DISABLE_PIC",
    }
    .run();
}
