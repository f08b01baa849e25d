//! Applications under `clstash run`, and how they end.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use super::{MISS, Server, send};
use crate::common::app::{STATED, source};
use crate::common::fake::is_root;
use crate::common::{Run, Sandbox, assert_has};
use crate::programs::Line;

/// `sh -c SCRIPT`, in which `"$@"` runs `line`.
fn script(script: &str, line: Line) -> Line {
    ["sh", "-c", script, "sh"].into_iter().map(Into::into).chain(line).collect()
}

#[test]
fn a_server_that_is_stopped_by_sigterm_misses_once() {
    let sandbox = Sandbox::new();
    for _ in 0..3 {
        let mut server = Server::start(&mut sandbox.under_run(&[], &sandbox.server(1, 2)), 1);
        // `wait` would close its input, and so let it end by itself.
        let _input = server.process.stdin.take();
        send(Signal::TERM, server.process.id());
        assert_eq!(server.process.wait().unwrap().signal(), Some(libc::SIGTERM));
    }
    let stats = sandbox.stats();
    assert_eq!([&stats["misses"], &stats["hits"]], [1, 2]);
    sandbox.assert_compiles_nothing(&sandbox.server(1, 2), 1);
}

#[test]
fn repeats_under_one_run_compile_once_and_that_miss_is_counted_once() {
    let sandbox = Sandbox::new();
    let run = sandbox.cached(&script(r#"for i in 1 2 3 4; do "$@"; done"#, sandbox.server(2, 1)));
    assert_eq!((run.counts(), &*run.ran.stderr), ([3, 1, 0, 0], ""));
    assert_eq!(sandbox.stats()["misses"], 1);
    let explained = sandbox.clstash(["explain"]).ok().stdout;
    assert!(explained.contains("k on ") && !explained.contains("evicted"), "{explained}");
}

#[test]
fn a_signal_that_the_command_survived_cancels_nothing() {
    let sandbox = Sandbox::new();
    let survives =
        r#"trap 'touch got' TERM; "$@"; kill $PPID; until [ -e got ]; do sleep 0.01; done"#;
    let mut app = sandbox.app(&source("", "3"), "");
    let app = sandbox.through(&["sh", "-c", survives, "sh"], app.env(STATED, "8"));
    sandbox.library_under_run("", &app).ok();
    assert_eq!(sandbox.libraries().len(), 2);
}

#[test]
fn a_program_whose_headers_vanish_is_finished_while_they_are_there() {
    let sandbox = Sandbox::new().env("CLSTASH_FINISH", "after");
    let header = "#define V (sizeof(__FILE__) > 0)\n";
    let include = format!("#include \"{}\"", sandbox.write("gone/v.h", header).display());
    let line = sandbox.program("server", &["k", "1", &source(&include, "V")]);
    let run = sandbox.cached(&script(r#""$@"; rm -r gone"#, line.clone()));
    assert_eq!((run.counts(), &*run.ran.stderr), (MISS, ""));
    sandbox.write("gone/v.h", header);
    sandbox.assert_compiles_nothing(&line, 1);
}

#[test]
fn a_command_that_becomes_another_user_is_cached_or_gets_one_warning() {
    let sandbox = Sandbox::new();
    // Without privilege, a namespace has only one user, and there is nobody to become.
    let user =
        if is_root() { "4321".to_owned() } else { rustix::process::geteuid().as_raw().to_string() };
    fs::create_dir(sandbox.path("theirs")).unwrap();
    for (dir, mode) in [("", 0o755), ("theirs", 0o777)] {
        fs::set_permissions(sandbox.path(dir), fs::Permissions::from_mode(mode)).unwrap();
    }
    let become_user = format!(r#"POCL_CACHE_DIR=theirs exec setpriv --reuid={user} "$@""#);
    let ran = sandbox.under_run(&[], &script(&become_user, sandbox.server(5, 1))).ok();
    assert_has(&ran.stdout, "value 5");
    if is_root() {
        assert_eq!(ran.stderr.lines().count(), 1, "{ran:?}");
        assert_has(&ran.stderr, "the command became user 4321");
    } else {
        assert_eq!(sandbox.stored(), [1, 1]);
    }
}
