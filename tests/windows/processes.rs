//! Several processes at once, and workers.

use std::fs;
use std::process::Command;
use std::time::Duration;

use clstash::testing::store::lock;
use clstash::testing::sys;

use crate::sandbox::{Ran, Running, STORES, Sandbox, Way, files_in, source, wait_until};

#[test]
fn processes_that_start_together_compile_once() {
    for store in STORES {
        let sandbox = Sandbox::with_store(store);
        let start = |_| sandbox.application(Way::Library, &source("", "4"), "").spawn().unwrap();
        let mut replies = [0; 4]
            .map(start)
            .map(|child| Ran::from(child.wait_with_output().unwrap()).reply().summary());
        replies.sort();
        assert_eq!(replies, [("hit", 4), ("hit", 4), ("hit", 4), ("miss", 4)], "{store}");
    }
}

#[test]
fn export_has_a_worker_build_a_recipe_that_has_no_entry() {
    let sandbox = Sandbox::new();
    let text = source("", "1");
    assert_eq!(sandbox.build(&text, ""), ("miss", 1));
    fs::remove_file(files_in(&sandbox.cache().join(r"v1\entries")).remove(0)).unwrap();

    assert!(sandbox.clstash("cache export bundle.tar").status().unwrap().success());
    assert_eq!(sandbox.build(&text, ""), ("hit", 1));
}

#[test]
fn a_worker_ends_with_the_command_that_started_it() {
    let mut sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("tmp")).unwrap();
    sandbox.set("TMP", sandbox.path("tmp"));
    // Each line doubles the work, so that this would take for ever.
    let doubling = (1..60).map(|n| format!("#define M{n} (M{0} + M{0})\n", n - 1));
    let endless = format!("#define M0 1\n{}#if M59\n#endif", doubling.collect::<String>());
    sandbox.write("endless.cl", &source(&endless, "1"));
    let warm = Running(sandbox.clstash("cache warm endless.cl").spawn().unwrap());

    let is_compiling = || {
        let mut files = files_in(&sandbox.cache().join(r"v1\tmp")).into_iter();
        files.any(|file| lock::is_held(&file))
    };
    wait_until("the worker has taken the key's lock", is_compiling);
    drop(warm);
    wait_until("the worker has gone", || !is_compiling());
}

#[test]
fn a_helpers_output_is_read_unless_it_takes_too_long() {
    let sandbox = Sandbox::new();
    let output = |line: &str, seconds| {
        sandbox.write("helper.bat", &format!("@echo off\r\n{line}\r\n"));
        sys::output_within(
            &mut Command::new(sandbox.path("helper.bat")),
            Duration::from_secs(seconds),
        )
    };
    assert_eq!(output("echo keys", 100).unwrap(), b"keys\r\n");
    assert!(output("exit 3", 100).is_err());
    let endless = output(":again\r\ngoto again", 1);
    assert_eq!(endless.unwrap_err().kind(), std::io::ErrorKind::TimedOut);
}
