//! The examples in `docs/library.md` for other languages and bindings. Python's is run in
//! `python.rs`.

use std::fs;
use std::path::Path;

use crate::common::{Driver, Run, Sandbox, assert_has, executable, files_below, repository};

fn page() -> String {
    let page = fs::read_to_string(repository().join("docs/library.md")).unwrap();
    page.split_once("## With other languages and bindings\n").unwrap().1.to_owned()
}

/// Each block of code in `text`, and its language.
fn blocks(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// Runs the shell's block that has `mark` in it, with the examples at hand.
fn run_block(sandbox: &Sandbox, mark: &str) -> String {
    let page = page();
    let (_, script) = blocks(&page).find(|it| it.0 == "sh" && it.1.contains(mark)).unwrap();
    let mut copy = sandbox.command("cp");
    copy.arg("-r").arg(repository().join("examples")).arg(".").ok();
    let script = script.replace("/opt/scale", &sandbox.path("opt").display().to_string());
    sandbox.native(&["sh", "-ec", &script]).ok().stdout
}

fn assert_hits(sandbox: &Sandbox, line: &[&Path]) {
    let line: Vec<_> = line.iter().map(Into::into).collect();
    let ran = sandbox.native(&sandbox.traced(&line)).env("CLSTASH_LOG", "info").ok();
    assert_eq!(ran.stdout, "0 3 6 9\n");
    assert_has(&ran.stderr, "scale: hit");
    assert!(!sandbox.linker_ran());
}

#[test]
fn the_pages_code_is_the_examples_own() {
    let trimmed = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let files = files_below(&repository().join("examples"));
    let texts = files.iter().filter_map(|file| fs::read_to_string(file).ok());
    let examples: Vec<_> = texts.map(|text| trimmed(&text)).collect();
    let page = page();
    let code: Vec<_> = blocks(&page).filter(|(language, _)| *language != "sh").collect();
    assert!(code.len() >= 5);
    for excerpt in code.iter().flat_map(|(_, block)| block.split("\n\n")) {
        assert!(examples.iter().any(|it| it.contains(&trimmed(excerpt))), "not found:\n{excerpt}");
    }
}

#[test]
fn c_and_cpp_start_warm_once_installed_with_or_without_a_bundle() {
    let sandbox = crate::python::sandbox();
    for mark in ["cmake --build", "-DBUNDLE"] {
        run_block(&sandbox, mark);
        let is_bundle = sandbox.path("opt/lib/scale/binaries").is_file();
        assert_eq!(is_bundle, mark == "-DBUNDLE");
        // Only what was installed can give a hit.
        let _ = fs::remove_dir_all(sandbox.path("cache"));
        for application in ["opt/bin/scale-c", "opt/bin/scale-cpp"] {
            assert_hits(&sandbox, &[&sandbox.path(application)]);
        }
        fs::remove_dir_all(sandbox.path("opt")).unwrap();
    }
}

#[test]
fn c_sharp_misses_and_then_hits() {
    let sandbox = crate::python::sandbox().driver(Driver::IntelCpu);
    assert!(run_block(&sandbox, "mcs").ends_with("\n0 3 6 9\n"));
    assert_eq!(sandbox.stored()[0], 1);
    assert_hits(&sandbox, &["mono".as_ref(), "Scale.exe".as_ref()]);
}

#[test]
fn with_the_ocl_crate_a_hit_loads_the_program_once() {
    let sandbox = Sandbox::new();
    let line = [executable().with_file_name("examples/with_ocl").into()];
    let line = sandbox.traced(&line);
    assert_eq!(sandbox.native(&line).ok().stdout, "scale: miss: not in the cache\n[0, 3, 6, 9]\n");

    let layer = sandbox.library("creation_layer", "creation.so", &[]);
    let hit = sandbox.native(&line).env("OPENCL_LAYERS", layer).ok();
    assert_eq!(hit.stderr, "created from a binary\n");
    assert_eq!(hit.stdout, "scale: hit (local)\n[0, 3, 6, 9]\n");
    assert!(!sandbox.linker_ran());
}
