//! Real software, unmodified.

use crate::common::{Driver, Ran, Run, Sandbox, assert_has, dependency, executable, files_below};
use crate::programs::Line;

fn checksum(ran: &Ran) -> &str {
    ran.stdout.lines().find(|line| line.starts_with("checksum")).expect("a checksum is printed")
}

fn second_run_compiles_nothing(sandbox: &Sandbox, line: &Line) {
    let line = sandbox.traced(line);
    let native = sandbox.native(&line).ok();
    assert!(sandbox.linker_ran());

    let first = sandbox.cached(&line);
    let [repeats, built @ (1..), 0, 0] = first.counts() else { panic!("{first:#?}") };
    assert_eq!(checksum(&first.ran), checksum(&native));
    let stored = sandbox.stored();
    assert_eq!(stored, [built as usize; 2], "each program is compiled once");

    let second = sandbox.cached(&line);
    assert_eq!(second.counts(), [repeats + built, 0, 0, 0]);
    assert_eq!(checksum(&second.ran), checksum(&native));
    assert!(!sandbox.linker_ran());
    assert_eq!(sandbox.stored(), stored);
}

fn pyopencl() -> Line {
    vec!["/usr/bin/python3".into(), crate::programs::file("arrays.py").into()]
}

/// Runs `line` with the layer alone, and then on a new machine, where it must compile nothing.
fn the_layer_alone_is_enough(sandbox: &Sandbox, line: &Line) {
    let line = sandbox.traced(line);
    let native = sandbox.native(&line).ok();
    let others = |sandbox: &Sandbox| sandbox.started().len() - sandbox.linker_runs();
    let (linked_natively, others_natively) = (sandbox.linker_runs(), others(sandbox));

    let first = sandbox.layered(&line).env("CLSTASH_WORKER", executable()).ok();
    assert_eq!(checksum(&first), checksum(&native));
    assert_eq!(others(sandbox), others_natively, "{:#?}", sandbox.started());
    assert!(sandbox.linker_runs() <= linked_natively);

    let nvidias_cache = sandbox.path("new machine");
    let second =
        sandbox.under_run(&["--strict"], &line).env("CUDA_CACHE_PATH", &nvidias_cache).ok();
    assert_eq!(checksum(&second), checksum(&native));
    assert!(!sandbox.linker_ran());
    // It keeps all that it assembles, beside an index and its start-up file.
    assert!(files_below(&nvidias_cache).len() <= 2);
}

fn python(script: &str, arguments: &[&str]) -> Line {
    let start = [dependency("applications/bin/python3"), crate::programs::file(script)];
    start.into_iter().map(Into::into).chain(arguments.iter().map(Into::into)).collect()
}

#[test]
fn clblast_needs_only_the_layer() {
    let sandbox = Sandbox::new();
    the_layer_alone_is_enough(&sandbox, &sandbox.program("sgemm", &["32"]));
}

#[test]
fn openmm_needs_only_the_layer() {
    the_layer_alone_is_enough(&Sandbox::new(), &python("water.py", &[]));
}

#[test]
fn opencv_needs_only_the_layer() {
    the_layer_alone_is_enough(&Sandbox::new(), &python("edges.py", &[]));
}

#[test]
#[ignore = "needs an NVIDIA GPU, and a loader that takes layers and lists that first"]
fn on_nvidia_clblast_openmm_and_opencv_need_only_the_layer() {
    let [clblast, openmm, opencv] = [(); 3].map(|()| Sandbox::new().driver(Driver::Nvidia));
    the_layer_alone_is_enough(&clblast, &clblast.program("sgemm", &["32"]));
    the_layer_alone_is_enough(&openmm, &python("water.py", &["--full"]));
    the_layer_alone_is_enough(&opencv, &python("edges.py", &["--full"]));
    for sandbox in [clblast, openmm, opencv] {
        assert_has(&sandbox.clstash(["cache", "list"]).ok().stdout, "NVIDIA");
    }
}

#[test]
fn clfft_compiles_nothing_the_second_time() {
    let sandbox = Sandbox::new();
    second_run_compiles_nothing(&sandbox, &sandbox.program("fft", &["16"]));
}

#[test]
fn pyopencl_needs_only_the_layer_and_keeps_its_own_caches() {
    let sandbox = Sandbox::new();
    the_layer_alone_is_enough(&sandbox, &pyopencl());

    // The second of these loads the binaries that the first has put in PyOpenCL's cache.
    let home = sandbox.path("home");
    for _ in 0..2 {
        let mut run = sandbox.under_run(&["--strict"], &sandbox.traced(&pyopencl()));
        assert_eq!(run.env("XDG_CACHE_HOME", &home).ok().stderr, "");
        assert!(!sandbox.linker_ran() && !files_below(&home.join("pyopencl")).is_empty());
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_nvidia_a_c_program_gets_machine_code() {
    let sandbox = Sandbox::new().driver(Driver::Nvidia);
    let source = crate::common::app::source("", "N + get_local_size(0)");
    let words =
        ["source", &source, "build", "-DN=3", "launch", "4", "reload", "build", "", "launch", "2"];
    let line = sandbox.program("app", &words);
    assert_eq!(sandbox.native(&line).ok().stdout, "value 7\nvalue 5\n");
    for expected in [[0, 1, 0, 0], [1, 0, 0, 0]] {
        let run = sandbox.cached(&line);
        assert_eq!((run.counts(), &*run.ran.stdout), (expected, "value 7\nvalue 5\n"), "{run:#?}");
    }
    let assembled = sandbox.path("new machine");
    sandbox.under_run(&["--strict"], &line).env("CUDA_CACHE_PATH", &assembled).ok();
    assert!(files_below(&assembled).len() <= 2, "its own binary was assembled again");
    let entry = files_below(&sandbox.path("cache/v1/entries")).remove(0);
    assert!(std::fs::read(entry).unwrap().windows(4).any(|it| it == b"\x7fELF"));
}
