//! A Rust application gets finished entries with no command.

use clstash::Cache;

use crate::common::app::{context, launch, source};
use crate::common::{Driver, Run, Sandbox, executable};

#[test]
fn one_run_leaves_an_entry_with_the_launch_that_the_caller_never_mentioned() {
    for (driver, store) in [(Driver::Pocl, "sled"), (Driver::Pocl7, "dir")] {
        let sandbox = Sandbox::new().driver(driver).env("CLSTASH_STORE", store).with_worker();
        assert!(sandbox.build(&source("", "5"), "").outcome.is_miss());
        sandbox.drain();
        let hit = sandbox.build(&source("", "5"), "");
        assert!(hit.outcome.is_hit() && !hit.compiled_at_launch && hit.value == 5, "{hit:?}");
        let stats = sandbox.stats();
        assert_eq!([&stats["hits"], &stats["misses"], &stats["jobs"]["pending"]], [1, 1, 0]);
    }
}

#[test]
fn a_size_first_launched_on_a_hit_is_added() {
    let sandbox = Sandbox::new().with_worker();
    sandbox.write("k.cl", source("", "6"));
    sandbox.clstash(["cache", "warm", "k.cl"]).ok();
    assert!(sandbox.build(&source("", "6"), "").compiled_at_launch);
    sandbox.drain();
    assert!(!sandbox.build(&source("", "6"), "").compiled_at_launch);
}

#[test]
fn wait_returns_once_the_entry_is_finished_even_if_that_was_to_come_after() {
    let sandbox = Sandbox::new().with_worker().env("CLSTASH_FINISH", "after");
    sandbox.process(|| {
        let (context, cache) = (context(), Cache::from_env().unwrap());
        let kernel = cache.program(&context).source(source("", "4")).kernel("k").unwrap();
        assert_eq!(launch(&context, context.default_device(), &kernel), 4);
        assert_eq!(sandbox.stored(), [0, 1]);
        cache.wait();
        let entries = cache.local().unwrap().list(clstash::testing::object::Kind::Entry);
        let entry = sandbox.path("cache/v1/entries").join(entries.unwrap()[0].id.key.to_string());
        assert!(String::from_utf8_lossy(&std::fs::read(entry).unwrap()).contains("/k/1-1-1"));
    });
}

#[test]
fn a_program_on_the_one_line_replacement_can_be_its_own_worker() {
    let sandbox = Sandbox::new();
    let line = vec![executable().with_file_name("examples/own_worker").into()];
    let first = sandbox.native(&line).ok();
    assert_eq!((&*first.stdout, &*first.stderr), ("the sum is 5559680\n", ""));
    sandbox.drain();
    assert_eq!(sandbox.native(&sandbox.traced(&line)).ok().stdout, first.stdout);
    assert!(!sandbox.linker_ran());
    assert_eq!(sandbox.stats()["hits"], 1);
}

#[test]
fn under_run_each_of_its_builds_is_reported_once() {
    let sandbox = Sandbox::new();
    let clstash = executable();
    let counts = [(); 2].map(|()| {
        let run = [clstash.to_str().unwrap(), "run", "--report", "report.json", "--"];
        sandbox.through(&run, &sandbox.app(&source("", "3"), "")).ok();
        let report = std::fs::read(sandbox.path("report.json")).unwrap();
        crate::common::counts(&serde_json::from_slice(&report).unwrap())
    });
    assert_eq!(counts, [super::MISS, super::HIT]);
}

#[test]
fn a_binary_that_needs_no_finishing_is_stored_at_once_and_no_process_is_started() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu).with_worker();
    let run = sandbox.cached(&sandbox.traced(&sandbox.server(2, 1)));
    assert_eq!((run.counts(), sandbox.stored()), (super::MISS, [1, 1]));
    assert!(!std::fs::read_to_string(sandbox.path("started")).unwrap().contains("clstash-worker"));
    assert!(!sandbox.path("cache/v1/jobs").exists());
}
