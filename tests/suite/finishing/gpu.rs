//! One run on a GPU leaves a cache with which a new machine assembles nothing.

use clstash::testing::object::entry::State;
use rustix::process::Signal;

use super::{MISS, Server, send};
use crate::common::app::source;
use crate::common::{Driver, Run, Sandbox, executable, files_below};
use crate::programs::Line;

/// Runs `line` on a new machine, where it must hit. Checks that the driver's own cache, which keeps
/// all that the driver assembles, then has no more than a context alone leaves there.
#[track_caller]
fn assert_assembles_nothing(sandbox: &Sandbox, line: &Line, printed: &str) {
    let [idle, used] = ["idle", "used"].map(|name| sandbox.path(name));
    sandbox.native(&sandbox.program("app", &[])).env("CUDA_CACHE_PATH", &idle).ok();
    let ran = sandbox.under_run(&["--strict"], line).env("CUDA_CACHE_PATH", &used).ok();
    assert!(ran.stdout.starts_with(printed), "{ran:?}");
    assert_eq!(files_below(&used).len(), files_below(&idle).len());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_library_application_is_finished_after_one_run() {
    let sandbox = Sandbox::new().driver(Driver::Nvidia);
    let line = vec![executable().with_file_name("examples/own_worker").into(), "gpu".into()];
    sandbox.native(&line).ok();
    assert_assembles_nothing(&sandbox, &line, "the sum is 5559680\n");
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_server_that_is_stopped_by_sigterm_is_finished_after_one_run() {
    let sandbox = Sandbox::new().driver(Driver::Nvidia);
    let line = sandbox.server(1, 2);
    let mut server = Server::start(&mut sandbox.under_run(&[], &line), 1);
    let _input = server.process.stdin.take();
    send(Signal::TERM, server.process.id());
    server.process.wait().unwrap();
    assert_assembles_nothing(&sandbox, &line, "value 1\n");
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn with_the_drivers_cache_off_run_makes_the_machine_code_after_its_command() {
    let sandbox = Sandbox::new().driver(Driver::Nvidia);
    let line = sandbox.server(2, 1);
    sandbox.layered(&line).env("CUDA_CACHE_DISABLE", "1").ok();
    assert_eq!(sandbox.entry().meta().state, State::Plain);
    sandbox.under_run(&[], &line).env("CUDA_CACHE_DISABLE", "1").ok();
    assert_assembles_nothing(&sandbox, &line, "value 2\n");
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn of_the_machine_codes_of_one_ptx_in_a_crowded_cache_each_build_takes_its_own() {
    let sandbox = Sandbox::new().driver(Driver::Nvidia);
    let (used, text) = (sandbox.path("used"), include_str!("../../kernels/argument_kinds.cl"));
    let options = ["", "-cl-nv-maxrregcount=24", "-cl-nv-opt-level=1"];
    let lines = options.map(|it| sandbox.program("app", &["source", text, "build", it]));
    let binary = |line: &Line, driver_cache: &std::path::Path| {
        sandbox.layered(line).env("CUDA_CACHE_PATH", driver_cache).ok();
        let entry = sandbox.entry();
        std::fs::remove_file(sandbox.entry_file()).unwrap();
        assert_eq!(entry.meta().state, State::Finished);
        entry.binary().to_vec()
    };
    let alone = [0, 1, 2].map(|at| binary(&lines[at], &sandbox.path(format!("alone-{at}"))));
    assert!(alone[0] != alone[1] && alone[0] != alone[2]);

    for line in &lines {
        sandbox.native(line).env("CUDA_CACHE_PATH", &used).ok();
    }
    // The driver never looks for these names.
    for number in 0..5000 {
        sandbox.write(
            format!("used/{:x}/{:x}/other{number}", number % 16, number / 16 % 16),
            [0; 999],
        );
    }
    assert!(lines.map(|line| binary(&line, &used)) == alone);
}

#[test]
#[ignore = "needs an NVIDIA GPU that nothing else is using"]
fn an_application_can_have_as_much_memory_after_a_miss_as_natively() {
    let sandbox = Sandbox::new().driver(Driver::Nvidia).env("CLSTASH_WORKER", executable());
    let line = sandbox
        .program("app", &["source", &source("", "1"), "build", "", "system", "sleep 1", "fill"]);
    let native = sandbox.native(&line).ok().stdout;
    assert!(native.starts_with("parts ") && native != "parts 0\n", "{native}");
    let run = sandbox.cached(&line);
    assert_eq!((run.counts(), run.ran.stdout), (MISS, native));
}
