//! Programs whose binary can't be taken.

use super::MISS;
use crate::common::app::source;
use crate::common::{Run, Sandbox, assert_has};

/// Each has a kernel that is never launched, and that PoCL crashes on when it generates its code.
fn ungeneratable() -> [String; 2] {
    let recursive = "int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }
        kernel void never(global int *x) { x[0] = f(x[1]); }";
    let long_name = format!("kernel void {}(global int *x) {{ x[0] = 0; }}", "n".repeat(260));
    [source(recursive, "7"), source(&long_name, "7")]
}

#[test]
fn a_kernel_that_crashes_the_worker_makes_a_bypass_and_is_not_tried_again() {
    for program in ungeneratable() {
        let sandbox = Sandbox::new();
        let line = sandbox.program("server", &["k", "1", &program]);
        let first = sandbox.cached(&line);
        assert_eq!(first.counts(), MISS);
        assert_has(&first.ran.stdout, "value 7");
        assert_has(&first.ran.stderr, "was not finished: the compiler crashed");

        let second = sandbox.cached(&sandbox.traced(&line));
        assert_eq!((second.counts(), &*second.ran.stderr), ([0, 0, 1, 0], ""));
        assert_has(&second.reasons(), "the compiler crashed");
        assert!(
            !std::fs::read_to_string(sandbox.path("started")).unwrap().contains("clstash-worker")
        );
        assert_has(&sandbox.stats()["jobs"]["failed"][0]["reason"].to_string(), "crashed");
    }
}

#[test]
fn with_no_worker_such_a_kernel_crashes_one_application_at_most() {
    let sandbox = Sandbox::new();
    let [program, _] = ungeneratable();
    let first = sandbox.app(&program, "").output().unwrap();
    assert_eq!(first.status.code(), None, "PoCL no longer crashes on this");
    let second = sandbox.build(&program, "");
    assert!(second.outcome.is_bypass() && second.value == 7, "{second:?}");

    let doctor = sandbox.clstash(["doctor"]).ok().stdout;
    assert_has(&doctor, "1 pending, and no worker is at work on 1");
}
