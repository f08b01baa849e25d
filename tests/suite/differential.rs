//! An application can't tell a hit from a source build: seeded sequences of calls get the same
//! answers natively, on a miss and on a hit. `CLSTASH_TEST_SEED` tries other sequences.

use crate::common::{Driver, Run, Sandbox};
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
