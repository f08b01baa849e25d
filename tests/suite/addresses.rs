//! Applications that go past the loader's table: they fetch functions by address, or open and close
//! loaders themselves, or use clstash's library under the layer.

use std::collections::BTreeSet;

use crate::common::app::source;
use crate::common::{Driver, Run, Sandbox, assert_has, dependency};

const MISS: [u64; 4] = [0, 1, 0, 0];
const HIT: [u64; 4] = [1, 0, 0, 0];

#[test]
fn spirv_and_its_constants_are_cached_through_functions_fetched_by_address() {
    for driver in [Driver::IntelCpu, Driver::Pocl7] {
        let sandbox = Sandbox::new().driver(driver);
        let mut assemble = sandbox.command(dependency("conda/bin/spirv-as"));
        assemble.args(["--target-env", "spv1.0", "-o", "k.spv"]);
        assemble.arg(crate::programs::file("constant.spvasm")).ok();
        for (value, expected) in [("5", MISS), ("5", HIT), ("6", MISS)] {
            let words = ["by-address", "il", "k.spv", value, "build", "", "launch", "1"];
            let run = sandbox.cached(&sandbox.program("app", &words));
            assert_eq!((run.counts(), run.ran.stdout), (expected, format!("value {value}\n")));
        }
    }
}

#[test]
fn a_pointer_to_a_program_scope_variable_leads_to_the_one_that_kernels_read() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let source = source("global int level = 1;", "level");
    let words =
        ["source", &source, "build", "-cl-std=CL2.0", "variable", "level", "8", "launch", "1"];
    for expected in [MISS, HIT] {
        let run = sandbox.cached(&sandbox.program("app", &words));
        assert_eq!((run.counts(), &*run.ran.stdout), (expected, "value 8\n"));
    }
}

#[test]
fn an_unknown_function_gets_built_programs_and_later_builds_bypass_the_cache() {
    let sandbox = Sandbox::new();
    let source = source("", "4");
    let build = ["source", &source, "build", ""];
    sandbox.layered(&sandbox.program("app", &build)).ok();

    let extension = sandbox.library("extension_layer", "extension.so", &[]);
    let layers = format!("{}:{}", extension.display(), sandbox.path("layer.so").display());
    let ask_and_run = ["count-kernels", "launch", "1"];
    let line = sandbox.program("app", &[&build[..], &ask_and_run, &build, &ask_and_run].concat());
    let ran = sandbox.layered(&line).env("OPENCL_LAYERS", layers).ok();
    assert_eq!(ran.stdout, "kernels 1\nvalue 4\n".repeat(2));
    assert_eq!(ran.stderr.matches(": hit").count(), 1, "{}", ran.stderr);
    assert_has(&ran.stderr, "bypass: the application fetched clCountKernelsTEST");
}

/// Each word in a library that is spelled like an OpenCL function.
fn function_names(library: &[u8]) -> BTreeSet<&str> {
    let name_at = |start: usize| {
        let rest = &library[start..];
        let length = rest.iter().position(|it| !it.is_ascii_alphanumeric() && *it != b'_')?;
        let name = str::from_utf8(&rest[..length]).ok()?;
        (rest[length] == 0 && rest[2].is_ascii_uppercase()).then_some(name)
    };
    memchr::memmem::find_iter(library, b"cl").filter_map(name_at).collect()
}

/// Some applications fetch all that there is at their start.
#[test]
fn fetching_every_function_of_a_driver_costs_no_hit() {
    let libraries = [
        (Driver::Pocl7, "conda/lib/libpocl.so"),
        (Driver::IntelCpu, "intel/lib/intel-ocl-cpu/libintelocl.so"),
        (Driver::IntelGpu, "intel-gpu/usr/lib/x86_64-linux-gnu/intel-opencl/libigdrcl.so"),
    ];
    for (driver, library) in libraries {
        let sandbox = Sandbox::new().driver(driver);
        let library = std::fs::read(dependency(library)).unwrap();
        let mut names = function_names(&library);
        assert!(names.contains("clHostMemAllocINTEL"), "{driver:?}: {names:?}");
        // These are for loaders, and the first leads to any function at all.
        names.remove("clIcdGetFunctionAddressForPlatformKHR");
        names.remove("clIcdSetPlatformDispatchDataKHR");

        let source = source("", "1");
        let mut words: Vec<_> = names.into_iter().flat_map(|name| ["fetch", name]).collect();
        words.extend(["source", &source, "build", "", "source", &source, "build", ""]);
        assert_has(&sandbox.layered(&sandbox.program("app", &words)).ok().stderr, "k: hit");
    }
}

#[test]
fn loaders_that_are_closed_and_opened_again_are_still_cached() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu).khronos_loader();
    let khronos = dependency("khronos/libOpenCL.so.1");
    let [system, khronos] = ["/usr/lib/x86_64-linux-gnu/libOpenCL.so.1", khronos.to_str().unwrap()];
    let line = sandbox.program("reopen", &[system, system, khronos, khronos]);
    for expected in [[0, 4, 0, 0], [4, 0, 0, 0]] {
        let run = sandbox.cached(&line);
        let values = "value 1\nvalue 2\nvalue 3\nvalue 4\n";
        assert_eq!((run.counts(), &*run.ran.stdout), (expected, values));
    }
}

/// The library's application, with the layer loaded too.
fn with_a_layer(sandbox: &Sandbox) -> std::process::Command {
    sandbox.clstash(["layer", "install", "layer.so"]).ok();
    let mut command = sandbox.app(&source("", "3"), "");
    command.env("OPENCL_LAYERS", sandbox.path("layer.so")).env("CLSTASH_LOG", "info");
    command
}

#[test]
fn the_layer_stands_aside_for_the_librarys_builds() {
    let sandbox = Sandbox::new();
    for outcome in ["k: miss", "k: hit"] {
        let ran = with_a_layer(&sandbox).ok();
        assert_eq!(ran.reply().value, 3);
        assert_eq!(ran.stderr.matches("clstash: k: ").count(), 1, "{}", ran.stderr);
        assert_has(&ran.stderr, outcome);
    }
}

#[test]
fn a_build_that_the_library_does_not_cache_is_left_to_the_layer() {
    let sandbox = Sandbox::new();
    let sandbox_layer = sandbox.path("layer.so");
    if !crate::common::is_child() {
        sandbox.clstash(["layer", "install", "layer.so"]).ok();
    }
    let sandbox = sandbox.env("OPENCL_LAYERS", sandbox_layer);
    sandbox.process(|| {
        let context = clstash::Selector::default().context().unwrap();
        let cache = clstash::Cache::open("the library's").unwrap();
        cache.program(&context).source(source("", "1")).build().unwrap();
        cache.program(&context).source(source("", "2")).caching(false).build().unwrap();
    });
    assert_eq!(sandbox.stored()[1], 1, "the layer's cache has the second program alone");
}
