//! An application can't tell that its entries are being finished: it gets no process from clstash.

use std::fs;
use std::process::Command;

use super::{HIT, Server};
use crate::common::fake::Running;
use crate::common::{Driver, Run, Sandbox, assert_has, executable};
use crate::deploy::servers;
use crate::programs::{Line, file};

/// A sandbox whose applications could find a worker, if they looked for one.
fn with_worker() -> Sandbox {
    Sandbox::new().env("CLSTASH_WORKER", executable())
}

#[test]
fn the_application_gets_no_signal_child_or_file() {
    let sandbox = with_worker();
    let server = Server::start(&mut sandbox.layered(&sandbox.server(1, 1)), 1);
    assert_eq!(sandbox.stored(), [1, 1]);
    assert_eq!(server.end(), "signals 0 children 0 files 0\n");
}

#[test]
fn a_second_run_straight_after_the_first_starts_nothing() {
    let sandbox = with_worker().with_one_driver_cache();
    let line = sandbox.server(2, 1);
    sandbox.layered(&line).ok();
    assert_has(&sandbox.layered(&sandbox.traced(&line)).ok().stderr, "k: hit");
    assert_eq!(sandbox.started().len(), 1);
}

#[test]
fn four_ranks_on_one_core_compile_once_and_start_no_worker() {
    let sandbox = with_worker().with_one_driver_cache();
    let script = r#"for rank in 1 2 3 4; do taskset -c 0 "$@" </dev/null & done; wait"#;
    let shell = ["sh", "-c", script, "sh"].map(Into::into);
    let ranks: Line = shell.into_iter().chain(sandbox.server(3, 1)).collect();
    let ran = sandbox.layered(&sandbox.traced(&ranks)).ok();
    assert_eq!(ran.stdout.matches("value 3\n").count(), 4);
    assert_eq!([": miss", ": hit"].map(|it| ran.stderr.matches(it).count()), [1, 3]);
    assert!(!sandbox.started().concat().contains("clstash-worker"));
    sandbox.on_a_new_machine().assert_compiles_nothing(&sandbox.server(3, 1), 3);
}

#[test]
fn applications_that_overlap_on_one_cache_each_follow_their_own_settings() {
    let sandbox = with_worker();
    let served = sandbox.node("served").env("CLSTASH_TOKEN", "token");
    let remote = servers::Server::clstash(&served, "");
    let start = |value, writes: bool| {
        let mut command = sandbox.layered(&sandbox.server(value, 1));
        if writes {
            command.env("CLSTASH_REMOTE", &remote.url).env("CLSTASH_TOKEN", "token");
            command.env("CLSTASH_REMOTE_WRITE", "1").env("CLSTASH_REMOTE_TIMEOUT", "60s");
        }
        Server::start(&mut command, value)
    };
    for server in [start(1, true), start(2, false), start(3, true)] {
        server.end();
    }

    let mut fresh = sandbox.clstash(["cache", "pull", "--json", "--dir", "pulled"]);
    fresh.env("CLSTASH_REMOTE", &remote.url).env("CLSTASH_TOKEN", "token");
    assert_eq!(fresh.env("CLSTASH_REMOTE_TIMEOUT", "60s").ok().moved(), [2, 2, 0, 0]);
    let sandbox = sandbox.env("CLSTASH_DIR", "pulled");
    [1, 3].into_iter().for_each(|it| sandbox.assert_compiles_nothing(&sandbox.server(it, 1), it));
}

#[test]
fn an_application_that_adopts_orphans_finds_none() {
    let sandbox = with_worker();
    let ran = sandbox.layered(&sandbox.app_between("adopt", 4, "launch 1 reap")).ok();
    assert_eq!((&*ran.stdout, sandbox.stored()), ("value 4\nchildren 0\n", [1, 1]));
}

#[test]
fn an_application_that_may_start_no_process_runs_and_is_cached() {
    for how in ["refused", "fatal"] {
        let sandbox = with_worker();
        let forbid = format!("forbid {how}");
        let shell =
            sandbox.native(&sandbox.program("app", &["forbid", how, "system", ":"])).output();
        assert!(!shell.unwrap().status.success(), "the filter forbids nothing");

        // PoCL itself starts a linker for a launch that is not cached.
        sandbox.layered(&sandbox.app_between(&forbid, 5, "")).ok();
        assert_eq!(sandbox.stored(), [1, 1]);
        sandbox.layered(&sandbox.app_between("", 5, "launch 1")).ok();
        let hit = sandbox.layered(&sandbox.app_between(&forbid, 5, "launch 1")).ok();
        assert_eq!(hit.stdout, "value 5\n");
    }
}

/// app.c, built with a sanitizer, and set to carry out `words`.
fn sanitized(sandbox: &Sandbox, sanitizer: &str, words: &Line) -> Line {
    let path = sandbox.path(sanitizer);
    let mut cc = Command::new("cc");
    cc.arg(format!("-fsanitize={sanitizer}")).arg(file("app.c")).arg("-o").arg(&path);
    cc.args(["-lOpenCL", "-pthread"]).ok();
    // Sanitizers of this age can't cope with all the addresses that newer kernels choose.
    let fixed_addresses = ["setarch".into(), "-R".into(), path.into()];
    fixed_addresses.into_iter().chain(words[1..].iter().cloned()).collect()
}

#[test]
fn an_application_runs_under_thread_sanitizer() {
    // The driver is not built for it, and so seems to race.
    let sandbox = with_worker().env("TSAN_OPTIONS", "report_bugs=0");
    let line = sanitized(&sandbox, "thread", &sandbox.app_between("", 6, "launch 1"));
    assert_eq!(sandbox.layered(&line).ok().stdout, "value 6\n");
    assert_eq!(sandbox.libraries().len(), 1);
}

#[test]
fn an_application_that_is_clean_under_address_sanitizer_stays_so() {
    let sandbox = with_worker();
    let line = sanitized(&sandbox, "address", &sandbox.app_between("", 7, "launch 1"));
    // These are the leaks of a native run. The application's own are the driver's objects.
    let drivers_own = sandbox.write("leaks", "leak:libpocl\nleak:libLLVM\nleak:libclang\n");
    let sandbox = sandbox.env("LSAN_OPTIONS", format!("suppressions={}", drivers_own.display()));
    sandbox.native(&line).ok();
    for outcome in ["k: miss", "k: hit"] {
        assert_has(&sandbox.layered(&line).ok().stderr, outcome);
    }
}

#[test]
fn a_cache_that_is_cleared_or_deleted_after_a_run_stays_so() {
    let sandbox = with_worker();
    let run = Running::start(&mut sandbox.layered(&sandbox.server(8, 1)));
    run.finish();
    assert!(sandbox.workers().is_empty());
    sandbox.clstash(["cache", "clear"]).ok();
    sandbox.clstash(["cache", "export", "b.tar"]).output().unwrap();
    assert_eq!(sandbox.stored(), [0, 0]);

    let line = sandbox.server(8, 1);
    let script = ["sh", "-c", r#""$@" && rm -r cache"#, "sh"].map(Into::into);
    sandbox.under_run(&[], &Vec::from_iter(script.into_iter().chain(line))).ok();
    assert!(!fs::exists(sandbox.path("cache")).unwrap());
}

#[test]
fn a_binary_that_needs_no_finishing_is_stored_at_once() {
    let sandbox = with_worker().driver(Driver::IntelCpu);
    sandbox.layered(&sandbox.server(9, 1)).ok();
    assert_eq!(sandbox.cached(&sandbox.server(9, 1)).counts(), HIT);
    assert_eq!(sandbox.stats()["jobs"]["pending"], 0);
}
