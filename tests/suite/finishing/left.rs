//! What an application leaves is done by commands, with workers that end before they do.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use clstash::Launch;
use rustix::process::Signal;

use super::send;
use crate::common::app::{ENDING, STATED, source};
use crate::common::fake::{Running, unshare_flags};
use crate::common::{Run, Sandbox, assert_has, files_below, wait_until};
use crate::deploy::servers::Server;

/// An application that launches its kernel in a group of 1, and states a group of 8.
fn stating(sandbox: &Sandbox, value: u32) -> Command {
    let mut app = sandbox.app(&source("", &value.to_string()), "");
    app.env(STATED, "8");
    app
}

/// What a command printed to stderr, but for the notice that a busy machine can bring about.
fn warnings(stderr: &str) -> Vec<&str> {
    stderr.lines().filter(|line| !line.contains("waiting for entries")).collect()
}

#[test]
fn run_does_it_after_its_command_and_counts_no_build_for_that() {
    let sandbox = Sandbox::new();
    let ran = sandbox.library_under_run("", stating(&sandbox, 1).env(ENDING, "_exit")).ok();
    assert_eq!((warnings(&ran.stderr), sandbox.workers()), (Vec::<&str>::new(), Vec::<u32>::new()));
    let stats = sandbox.stats();
    assert_eq!([&stats["hits"], &stats["misses"], &stats["jobs"]["pending"]], [0, 1, 0]);
    for size in [1, 8] {
        sandbox.assert_compiles_nothing(&sandbox.server(1, size), 1);
    }
}

#[test]
fn without_a_wait_it_stays_in_sight_until_a_command_does_it() {
    let ways = [("--no-wait", "background", "export b.tar"), ("", "off", "warm --recorded")];
    for (flag, finish, command) in ways {
        let sandbox = Sandbox::new();
        sandbox.library_under_run(flag, stating(&sandbox, 2).env("CLSTASH_FINISH", finish)).ok();
        let left = serde_json::json!({"pending": 1, "unattended": 1, "failed": []});
        assert_eq!(sandbox.stats()["jobs"], left);
        if finish == "off" {
            assert_has(&sandbox.clstash(["doctor"]).ok().stdout, "1 pending");
        }

        sandbox.clstash(["cache"]).args(command.split(' ')).ok();
        assert_eq!(sandbox.stats()["jobs"]["pending"], 0);
        sandbox.assert_compiles_nothing(&sandbox.server(2, 8), 2);
    }
}

#[test]
fn push_first_builds_a_recipe_that_has_no_entry() {
    let sandbox = Sandbox::new();
    sandbox.layered(&sandbox.server(3, 2)).ok();
    fs::remove_file(sandbox.entry_file()).unwrap();
    assert_eq!(sandbox.stats()["jobs"]["pending"], 1);

    let remote = Server::clstash(&sandbox.node("served").env("CLSTASH_TOKEN", "token"), "");
    let sandbox = sandbox.env("CLSTASH_REMOTE", &remote.url).env("CLSTASH_TOKEN", "token");
    let sandbox = sandbox.env("CLSTASH_REMOTE_TIMEOUT", "60s");
    assert_eq!(sandbox.clstash(["cache", "push", "--json"]).ok().moved(), [1, 1, 0, 0]);
    let elsewhere = sandbox.env("CLSTASH_DIR", "elsewhere");
    elsewhere.assert_compiles_nothing(&elsewhere.server(3, 2), 3);
}

#[test]
fn workers_have_the_applications_settings_and_no_secret_reaches_the_disk() {
    let sandbox = Sandbox::new();
    let token = "a-secret-of-mine";
    let remote = Server::clstash(&sandbox.node("served").env("CLSTASH_TOKEN", token), "");
    let sandbox = sandbox.env("CLSTASH_REMOTE", &remote.url).env("CLSTASH_TOKEN", token);
    let sandbox = sandbox.env("CLSTASH_REMOTE_WRITE", "1").env("CLSTASH_REMOTE_TIMEOUT", "60s");
    let under_run = |value, settings: &str| {
        let script = format!(r#"env {settings} "$@" && ! grep -rl "$CLSTASH_TOKEN" tmp"#);
        let app = sandbox.through(&["sh", "-c", &script, "sh"], &stating(&sandbox, value));
        assert_eq!(warnings(&sandbox.library_under_run("", &app).ok().stderr), [""; 0]);
    };
    // This one has a cache and a keyed variable of its own, and no remote.
    under_run(4, "-u CLSTASH_REMOTE CLSTASH_DIR=own POCL_OWN=1");
    assert!(files_below(&sandbox.path("served/v1/entries")).is_empty());
    under_run(5, "");

    let mut pull = sandbox.clstash(["cache", "pull", "--json", "--dir", "pulled"]);
    assert_eq!(pull.ok().moved(), [1, 1, 0, 0]);
    let sandbox = sandbox.env("CLSTASH_REMOTE", "").env("CLSTASH_DIR", "pulled");
    sandbox.assert_compiles_nothing(&sandbox.server(5, 8), 5);
    let sandbox = sandbox.env("CLSTASH_DIR", "own").env("POCL_OWN", "1");
    sandbox.assert_compiles_nothing(&sandbox.server(4, 8), 4);
}

#[test]
fn a_shortage_is_named_and_leaves_no_mark() {
    let sandbox = Sandbox::new();
    sandbox.layered(&sandbox.server(6, 1)).ok();
    sandbox.record_launch(Launch::new("k", &[8], Some(&[8])));
    let export = sandbox.clstash(["cache", "export", "b.tar"]);
    let small_disk = r#"mount -t tmpfs -o size=64k none tmp && exec "$@""#;
    for (script, cause) in [(small_disk, "KiB free"), (r#"ulimit -f 16; "$@"; :"#, "ulimit -f")] {
        let wrapper = ["unshare", unshare_flags(), "sh", "-c", script, "sh"];
        assert_has(&sandbox.through(&wrapper, &export).ok().stderr, cause);
        let still_left = serde_json::json!({"pending": 1, "unattended": 1, "failed": []});
        assert_eq!(sandbox.stats()["jobs"], still_left);
    }
    sandbox.clstash(["cache", "export", "b.tar"]).ok();
    sandbox.assert_compiles_nothing(&sandbox.server(6, 8), 6);
}

#[test]
fn the_application_needs_no_temporary_directory_at_all() {
    let sandbox = Sandbox::new();
    fs::remove_dir(sandbox.path("tmp")).unwrap();
    sandbox.layered(&sandbox.server(7, 1)).ok();
    sandbox.assert_compiles_nothing(&sandbox.server(7, 1), 7);
}

fn worker_that(sandbox: &Sandbox, does: &str) -> PathBuf {
    let worker = sandbox.write("worker", format!("#!/bin/sh\n{does}"));
    fs::set_permissions(&worker, fs::Permissions::from_mode(0o755)).unwrap();
    worker
}

#[test]
fn work_that_gives_its_worker_a_memory_fault_is_tried_again_only_by_warm() {
    let sandbox = Sandbox::new();
    let worker = worker_that(&sandbox, "echo >>tries; ulimit -c 0; kill -SEGV $$");
    let run =
        || sandbox.library_under_run("", stating(&sandbox, 9).env("CLSTASH_WORKER", &worker)).ok();
    assert_has(&run().stderr, "was not finished: the compiler crashed");
    assert!(run().reply().outcome.is_hit());
    assert_eq!(fs::read(sandbox.path("tries")).unwrap().len(), 1);
    assert_has(&sandbox.stats()["jobs"]["failed"][0]["reason"].to_string(), "crashed");

    sandbox.clstash(["cache", "warm", "--recorded", "--strict"]).ok();
    sandbox.assert_compiles_nothing(&sandbox.server(9, 8), 9);
}

/// Starts `run` with a worker that stops itself, and waits until `run` says that it waits.
fn run_with_a_stopped_worker(sandbox: &Sandbox) -> Running {
    let worker = worker_that(sandbox, "kill -STOP $$");
    let mut run = sandbox.library_under_run("", stating(sandbox, 8).env("CLSTASH_WORKER", worker));
    let run = Running::start(run.stderr(File::create(sandbox.path("said")).unwrap()));
    let waiting = "clstash: waiting for entries to be finished: 1 to go (--no-wait skips this)\n";
    wait_until("it says so", || {
        fs::read_to_string(sandbox.path("said")).unwrap().starts_with(waiting)
    });
    run
}

#[test]
fn run_returns_though_its_worker_is_stopped_or_it_is_interrupted() {
    for (signal, said) in [(None, "stopped by a signal"), (Some(Signal::TERM), "interrupted")] {
        let sandbox = Sandbox::new();
        let run = run_with_a_stopped_worker(&sandbox);
        signal.map(|signal| send(signal, run.0.id()));
        run.finish();
        assert_has(&fs::read_to_string(sandbox.path("said")).unwrap(), said);
        assert_eq!(
            (sandbox.workers(), &sandbox.stats()["jobs"]["pending"]),
            (Vec::<u32>::new(), &1.into())
        );
    }
}

#[test]
fn one_run_serves_any_number_of_caches() {
    let sandbox = Sandbox::new().with_one_driver_cache();
    let script = r#"for n in 1 2 3 4 5 6 7 8 9; do CLSTASH_DIR=cache-$n "$@" || exit; done"#;
    let apps = sandbox.through(&["sh", "-c", script, "sh"], &sandbox.app(&source("", "9"), ""));
    sandbox.library_under_run("", &apps).ok();
    let ninth = sandbox.env("CLSTASH_DIR", "cache-9");
    ninth.on_a_new_machine().assert_compiles_nothing(&ninth.server(9, 1), 9);
}
