//! Real libraries, unmodified, under `clstash run`.

use crate::common::{Driver, Ran, Run, Sandbox, assert_has};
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

#[test]
fn clblast_compiles_nothing_the_second_time() {
    let sandbox = Sandbox::new();
    second_run_compiles_nothing(&sandbox, &sandbox.program("sgemm", &["32"]));
}

#[test]
fn clfft_compiles_nothing_the_second_time() {
    let sandbox = Sandbox::new();
    second_run_compiles_nothing(&sandbox, &sandbox.program("fft", &["16"]));
}

#[test]
fn pyopencl_with_its_default_settings_compiles_nothing_the_second_time() {
    second_run_compiles_nothing(&Sandbox::new(), &pyopencl());
}

#[test]
fn with_the_layer_alone_pyopencl_leaves_no_entry_for_its_unique_sources() {
    let sandbox = Sandbox::new();
    let script = "import pyopencl as cl\n\
                  cl.Program(cl.create_some_context(False), 'kernel void k() {}').build()";
    let ran = sandbox.layered(&["/usr/bin/python3", "-c", script]).ok();
    assert_has(&ran.stderr, "PYOPENCL_NO_CACHE=1");
    assert_eq!(sandbox.stored(), [0, 0]);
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
    let entry = crate::common::files_below(&sandbox.path("cache/v1/entries")).remove(0);
    assert!(std::fs::read(entry).unwrap().windows(4).any(|it| it == b"\x7fELF"));
}
