//! One run on a GPU leaves a cache with which a new machine assembles nothing.

use rustix::process::Signal;

use super::{Server, send};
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
fn a_program_on_the_one_line_replacement_is_finished_after_one_run() {
    let sandbox = Sandbox::new().driver(Driver::Nvidia);
    let line = vec![executable().with_file_name("examples/own_worker").into(), "gpu".into()];
    sandbox.native(&line).ok();
    sandbox.drain();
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
