//! An application can't tell a hit from a source build: seeded sequences of calls get the same
//! answers natively, on a miss and on a hit. `CLSTASH_TEST_SEED` tries other sequences.

use crate::common::{Driver, Run, Sandbox, assert_has, dependency};
use crate::programs::Line;

fn sequence(sandbox: &Sandbox, seed: &str, steps: &str, words: &[&str]) -> Line {
    let seed = std::env::var("CLSTASH_TEST_SEED").unwrap_or(seed.to_owned());
    sandbox.program("differential", &[&[&seed, steps], words].concat())
}

#[track_caller]
fn assert_same(native: &str, other: &str, what: &str) {
    let lines: Vec<_> = native.lines().zip(other.lines()).enumerate().collect();
    let differing = lines.iter().filter(|(_, (native, other))| native != other).take(20);
    let shown: String = differing
        .map(|(at, (native, other))| {
            let mut before = lines[..*at].iter().rev().map(|(_, (line, _))| *line);
            let call = before.find(|line| !line.starts_with("  CL_")).unwrap_or_default();
            format!("line {at}, after {call}\n  native: {native}\n  {what}: {other}\n")
        })
        .collect();
    assert!(native == other, "the answers differ on a {what}:\n{shown}");
}

fn compare(sandbox: Sandbox, seed: &str, steps: &str, words: &[&str]) {
    let line = sequence(&sandbox, seed, steps, words);
    let native = sandbox.native(&line).ok().stdout;
    assert!(native.contains("launch: 0"), "the sequence ran no kernel");
    let first = sandbox.cached(&line);
    assert_same(&native, &first.ran.stdout, "miss");
    let second = sandbox.cached(&line);
    assert_same(&native, &second.ran.stdout, "hit");

    let [hits, misses, bypassed, failed] = second.counts();
    assert!(first.counts()[1] > 0 && hits > 0 && misses == 0, "{}", second.report);
    if !words.contains(&"errors") {
        let is_build = |line: &&str| {
            ["build for", "compile for", "link"].iter().any(|it| line.starts_with(it))
        };
        let builds = native.lines().filter(is_build).count() as u64;
        assert!(hits >= builds && bypassed + failed == 0, "{builds} builds: {}", second.report);
    }
}

#[test]
fn builds_rebuilds_objects_and_kernels_answer_alike() {
    compare(Sandbox::new(), "1", "250", &["objects"]);
}

#[test]
fn calls_that_fail_answer_alike() {
    compare(Sandbox::new(), "2", "250", &["errors", "objects"]);
}

#[test]
fn subsets_of_identical_devices_answer_alike() {
    compare(
        Sandbox::new().env("POCL_DEVICES", "pthread pthread"),
        "3",
        "150",
        &["subsets", "errors"],
    );
}

#[test]
fn subsets_of_different_devices_answer_alike() {
    compare(Sandbox::new().env("POCL_DEVICES", "basic pthread"), "4", "100", &["subsets"]);
}

#[test]
fn sub_devices_answer_alike() {
    compare(Sandbox::new().env("POCL_MAX_PTHREAD_COUNT", "2"), "5", "120", &["sub", "subsets"]);
}

#[test]
fn pocl_7_answers_alike() {
    let sandbox = Sandbox::new().driver(Driver::Pocl7).env("POCL_DEVICES", "cpu cpu");
    compare(sandbox, "6", "200", &["subsets", "objects"]);
}

/// rusticl lists a kernel once more after each rebuild, which the layer does not copy.
#[test]
fn rusticl_answers_alike() {
    compare(Sandbox::new().driver(Driver::Rusticl), "7", "150", &["once"]);
}

/// Here entries are taken from the application's own programs, between its calls.
#[test]
fn the_layer_alone_answers_alike() {
    let sandbox = Sandbox::new();
    let line = sequence(&sandbox, "8", "200", &["objects"]);
    let native = sandbox.native(&line).ok().stdout;
    assert_same(&native, &sandbox.layered(&line).ok().stdout, "miss");
    let second = sandbox.layered(&line).ok();
    assert_same(&native, &second.stdout, "hit");
    assert!(
        second.stderr.contains(": hit") && !second.stderr.contains(": miss"),
        "{}",
        second.stderr
    );
}

/// Intel's drivers add each build's log to the last, forget a program at its last release though
/// its kernels live, and have their own error for an argument that isn't there.
const INTEL: [&str; 3] = ["once", "held", "in-range"];

/// Compares a run with the layers `below` alone to two with clstash's too. Gives their logs.
fn compare_in_layers(sandbox: &Sandbox, line: &Line, below: &[&str]) -> [String; 2] {
    let below = below.iter().map(|name| sandbox.library(name, &format!("{name}.so"), &[]));
    let mut layers: Vec<_> = below.collect();
    let list = |layers: &[std::path::PathBuf]| std::env::join_paths(layers).unwrap();
    let native = sandbox.native(line).env("OPENCL_LAYERS", list(&layers)).ok().stdout;
    assert!(native.contains("launch: 0"), "the sequence ran no kernel");
    layers.push(sandbox.path("layer.so"));
    ["miss", "hit"].map(|what| {
        let ran = sandbox.layered(line).env("OPENCL_LAYERS", list(&layers)).ok();
        assert_same(&native, &ran.stdout, what);
        ran.stderr
    })
}

#[test]
fn intels_cpu_runtime_answers_alike_under_khronoss_loader() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu).khronos_loader();
    compare(sandbox, "1", "200", &[&INTEL[..], &["objects"]].concat());
}

#[test]
fn intels_gpu_driver_answers_alike() {
    compare(Sandbox::new().driver(Driver::IntelGpu), "1", "40", &INTEL);
}

/// AMD refuses to compile a program that has been retained.
#[test]
fn amd_answers_alike() {
    Driver::Amd
        .provide(|amd| compare(Sandbox::new().driver(amd), "1", "250", &["objects", "sole"]));
}

/// AMD builds a program that has kernels, and crashes if those are used afterwards.
#[test]
fn amds_calls_that_fail_answer_alike() {
    Driver::Amd.provide(|amd| {
        compare(Sandbox::new().driver(amd), "8", "250", &["errors", "objects", "fragile"])
    });
}

#[test]
fn rusticl_answers_alike_on_radeonsi() {
    Driver::Radeonsi.provide(|mesa| compare(Sandbox::new().driver(mesa), "7", "80", &["objects"]));
}

/// Oclgrind answers these queries with memory that it has freed, or never set.
#[test]
fn oclgrind_answers_alike() {
    let sandbox = Sandbox::new().driver(Driver::Oclgrind);
    let words = ["no-clCloneKernel", "no-CL_KERNEL_ATTRIBUTES", "no-CL_PROGRAM_BINARY_TYPE"];
    compare_in_layers(&sandbox, &sequence(&sandbox, "1", "80", &words), &[]);
}

#[test]
fn functions_fetched_by_address_answer_alike_before_and_after_an_unknown_one() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let module = std::fs::read_to_string(crate::programs::file("constant.spvasm")).unwrap();
    sandbox.write("ant.spvasm", module.replace("\"k\"", "\"ant\""));
    let mut assemble = sandbox.command(dependency("conda/bin/spirv-as"));
    assemble.args(["--target-env", "spv1.0", "-o", "ant.spv", "ant.spvasm"]).ok();

    let words = [&INTEL[..], &["objects", "il", "addresses", "unknown"]].concat();
    let line = sequence(&sandbox, "3", "300", &words);
    let [_, second] = compare_in_layers(&sandbox, &line, &["extension_layer"]);
    assert_has(&second, "SPIR-V module: hit");
    assert_has(&second, "the application fetched clCountKernelsTEST");
    assert!(!second.contains(": miss"), "{second}");
}

#[test]
fn a_variable_that_changes_in_the_process_has_the_effect_that_it_has_natively() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let words = [&INTEL[..], &["OPENCL_PROGRAM_COMPILE_OPTIONS=-DN=7"]].concat();
    let [_, second] = compare_in_layers(&sandbox, &sequence(&sandbox, "2", "300", &words), &[]);
    assert_has(&second, ": hit");
    assert_has(&second, "OPENCL_PROGRAM_COMPILE_OPTIONS");
}

/// PoCL tells the two apart, though they share an entry.
#[test]
fn null_options_answer_alike_from_an_entry_of_empty_ones_and_the_other_way_round() {
    let sandbox = Sandbox::new();
    sandbox.layered(&sequence(&sandbox, "1", "40", &[])).ok();
    let swapped = sequence(&sandbox, "1", "40", &["swapped"]);
    let native = sandbox.native(&swapped).ok().stdout;
    assert!(native.contains("with nothing\n") && native.contains("with \n"), "{native}");
    let ran = sandbox.layered(&swapped).ok();
    assert_same(&native, &ran.stdout, "hit");
    assert!(ran.stderr.contains(": hit") && !ran.stderr.contains(": miss"), "{}", ran.stderr);
}

/// The driver's own cache drops the log, so that a program's second build would differ natively.
fn nvidia() -> Sandbox {
    Sandbox::new().driver(Driver::Nvidia).env("CUDA_CACHE_DISABLE", "1")
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn nvidia_answers_alike() {
    compare(nvidia(), "1", "250", &[]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn nvidia_objects_answer_alike() {
    compare(nvidia(), "1", "250", &["objects"]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn nvidia_calls_that_fail_answer_alike() {
    compare(nvidia(), "2", "250", &["errors"]);
}
