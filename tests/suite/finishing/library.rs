//! A Rust application gets finished entries with no command, and with no `clstash` installed.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use clstash::{Cache, Launch};

use crate::common::app::{ENDING, context, launch, source};
use crate::common::fake::Running;
use crate::common::{Driver, Run, Sandbox, executable, wait_until};

#[track_caller]
fn assert_hits_and_compiles_nothing(sandbox: &Sandbox, value: i32) {
    let hit = sandbox.build(&source("", &value.to_string()), "");
    assert!(hit.outcome.is_hit() && !hit.compiled_at_launch && hit.value == value, "{hit:?}");
}

#[test]
fn one_run_leaves_an_entry_with_the_launch_that_the_caller_never_mentioned() {
    for (driver, store, record) in [(Driver::Pocl, "sled", "on"), (Driver::Pocl7, "dir", "off")] {
        let sandbox = Sandbox::new().driver(driver).env("CLSTASH_STORE", store);
        let sandbox = sandbox.env("CLSTASH_RECORD", record);
        assert!(sandbox.build(&source("", "5"), "").outcome.is_miss());
        assert_hits_and_compiles_nothing(&sandbox, 5);
        let stats = sandbox.stats();
        assert_eq!([&stats["hits"], &stats["misses"], &stats["jobs"]["pending"]], [1, 1, 0]);
    }
}

#[test]
fn a_size_first_launched_on_a_hit_is_added() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", source("", "6"));
    sandbox.clstash(["cache", "warm", "k.cl"]).ok();
    assert!(sandbox.build(&source("", "6"), "").compiled_at_launch);
    assert_hits_and_compiles_nothing(&sandbox, 6);
}

#[test]
fn a_service_has_stored_its_launch_code_before_it_is_killed() {
    let sandbox = Sandbox::new();
    let mut service = sandbox.app(&source("", "7"), "");
    let service = Running::start(service.env(ENDING, "service").stdin(Stdio::piped()));
    wait_until("it has", || sandbox.stored()[0] == 1 && sandbox.libraries().len() == 1);
    drop(service);
    assert_hits_and_compiles_nothing(&sandbox, 7);
}

#[test]
fn what_an_application_launched_just_before_exit_is_added_by_the_next_process_on_its_machine() {
    let export: fn(&Sandbox) = |sandbox| drop(sandbox.clstash(["cache", "export", "b.tar"]).ok());
    let next_run: fn(&Sandbox) = |sandbox| assert_hits_and_compiles_nothing(sandbox, 8);
    for next_process in [export, next_run] {
        let sandbox = Sandbox::new().with_one_driver_cache().env("CLSTASH_RECORD", "off");
        sandbox.app(&source("", "8"), "").env(ENDING, "_exit").ok();
        next_process(&sandbox);
        assert_hits_and_compiles_nothing(sandbox.on_a_new_machine(), 8);
    }
}

#[test]
fn wait_stores_the_launches_made_and_has_a_worker_on_the_path_do_those_that_were_stated() {
    let sandbox = Sandbox::new();
    let path = format!("{}:/usr/bin:/bin", sandbox.path("bin").display());
    if fs::create_dir(sandbox.path("bin")).is_ok() {
        symlink(executable(), sandbox.path("bin/clstash")).unwrap();
    }
    let sandbox = sandbox.env("PATH", path).env("CLSTASH_FINISH", "after");
    sandbox.process(|| {
        let (context, cache) = (context(), Cache::from_env().unwrap());
        let program = cache.program(&context).source(source("", "4"));
        let kernel = program.launch(Launch::new("k", &[8], Some(&[8]))).kernel("k").unwrap();
        assert_eq!(launch(&context, context.default_device(), &kernel), 4);
        cache.wait();
        assert_eq!((sandbox.libraries().len(), sandbox.workers()), (2, Vec::<u32>::new()));
    });
}

#[test]
fn a_program_can_be_its_own_worker_unless_workers_are_off() {
    let sandbox = Sandbox::new();
    let line = [executable().with_file_name("examples/own_worker")];
    sandbox.native(&line).env("CLSTASH_FINISH", "off").ok();
    assert_eq!(sandbox.libraries().len(), 1);
    let ran = sandbox.native(&line).ok();
    assert_eq!((&*ran.stdout, &*ran.stderr), ("the sum is 5559680\n", ""));
    assert_eq!(sandbox.libraries().len(), 3);
}

#[test]
fn under_run_each_of_its_builds_is_reported_once() {
    let sandbox = Sandbox::new();
    let counts = [(); 2].map(|()| {
        sandbox.library_under_run("--report report.json", &sandbox.app(&source("", "3"), "")).ok();
        let report = fs::read(sandbox.path("report.json")).unwrap();
        crate::common::counts(&serde_json::from_slice(&report).unwrap())
    });
    assert_eq!(counts, [super::MISS, super::HIT]);
}
