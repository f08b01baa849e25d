//! The code that an application's own launches make joins its entries, with nothing compiled twice.

use std::fs;

use clstash::testing::object::entry::State;

use super::{HIT, MISS, Server};
use crate::common::app::source;
use crate::common::{Driver, Run, Sandbox, assert_has, dependency, files_below};
use crate::programs::Line;

const OTHER: &str = "kernel void other(global int *x) { x[0] = 0; }";
const GROUP_OF_ONE: &str = "k/1-1-1-goffs0-smallgrid/k.so";

#[test]
fn a_miss_generates_only_what_a_native_run_does_and_a_hit_of_a_new_size_adds_one_file() {
    for (driver, record) in [(Driver::Pocl, "on"), (Driver::Pocl, "off"), (Driver::Pocl7, "on")] {
        let sandbox = Sandbox::new().driver(driver).env("CLSTASH_RECORD", record);
        let server = |size| sandbox.program("server", &["k", size, &source(OTHER, "5")]);
        sandbox.layered(&sandbox.traced(&server("1"))).ok();
        assert_eq!((sandbox.linker_runs(), sandbox.libraries()), (1, vec![GROUP_OF_ONE.into()]));
        assert_eq!(sandbox.entry().meta().state, State::Finished);

        assert_has(&sandbox.layered(&sandbox.traced(&server("2"))).ok().stderr, ": hit");
        assert_eq!((sandbox.linker_runs(), sandbox.libraries().len()), (1, 2));
        sandbox.assert_compiles_nothing(&server("2"), 5);
    }
}

#[test]
fn no_stand_in_stays_behind_and_the_applications_own_binary_still_runs() {
    for driver in [Driver::Pocl, Driver::Pocl7] {
        let sandbox = Sandbox::new().driver(driver).with_one_driver_cache();
        let line = sandbox.app_between("", 6, "reload build -w launch 3");
        assert_eq!(sandbox.layered(&line).ok().stdout, "value 6\n");
        let files = files_below(&sandbox.path("driver"));
        assert!(files.iter().all(|file| !file.is_symlink()), "{files:?}");

        let hit = sandbox.on_a_new_machine().layered(&sandbox.traced(&line)).ok();
        assert_eq!((&*hit.stdout, sandbox.linker_runs()), ("value 6\n", 0));
    }
}

#[test]
fn launch_code_is_kept_when_the_application_ends_at_once() {
    let sandbox = Sandbox::new();
    sandbox.layered(&sandbox.app_between("", 4, "launch 1 _exit")).ok();
    assert_eq!(sandbox.libraries(), [GROUP_OF_ONE]);
}

/// `line`, with the renames that it makes listed for [`rewrites`].
fn counting_renames(line: &Line) -> Line {
    let strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=/rename", "-o", "renames"];
    strace.into_iter().map(Into::into).chain(line.iter().cloned()).collect()
}

/// How often an entry was written.
fn rewrites(sandbox: &Sandbox) -> usize {
    fs::read_to_string(sandbox.path("renames")).unwrap().matches("/v1/entries/").count()
}

#[test]
fn five_hundred_global_sizes_take_a_few_rewrites() {
    let sandbox = Sandbox::new().env("SIZES", "500");
    let kernel = "kernel void k(global int *out) { if (!get_global_id(0)) out[0] = 7; }";
    let line = sandbox.program("server", &["k", "1", kernel]);
    sandbox.layered(&counting_renames(&line)).ok();
    assert!((2..=sandbox.libraries().len() + 2).contains(&rewrites(&sandbox)));
    assert!(rewrites(&sandbox) < 10);
    assert_eq!(
        sandbox.entry().meta().launches.iter().filter(|it| it.local().is_none()).count(),
        500
    );
    sandbox.assert_compiles_nothing(&line, 7);
}

#[test]
fn a_killed_service_keeps_even_the_code_that_was_waiting_for_its_batch() {
    let sandbox = Sandbox::new().env("GROUPS", "14");
    let line = sandbox.server(8, 1);
    drop(Server::start(&mut sandbox.layered(&line), 8));
    // Nine come one by one, and then two at a time.
    assert_eq!(sandbox.libraries().len(), 13);

    sandbox.assert_compiles_nothing(&line, 8);
    assert_eq!(sandbox.libraries().len(), 14);
    assert!(files_below(&sandbox.path("cache/v1/launches")).is_empty());
}

#[test]
fn a_program_with_a_global_variable_is_finished() {
    let sandbox = Sandbox::new().driver(Driver::Pocl7);
    let program = source("global int n = 40;", "n += 2");
    let line =
        sandbox.program("app", &["source", &program, "build", "-cl-std=CL3.0", "launch", "1"]);
    assert_eq!(sandbox.layered(&line).ok().stdout, "value 42\n");
    assert_eq!(sandbox.entry().meta().state, State::Finished);
    sandbox.assert_compiles_nothing(&line, 42);
}

#[test]
fn where_no_stand_in_will_do_the_entry_has_generic_code_and_still_compiles_nothing() {
    for name in ["POCL_WORK_GROUP_SPECIALIZATION", "POCL_KERNEL_CACHE"] {
        let sandbox = Sandbox::new().env(name, "0");
        assert_has(&sandbox.layered(&sandbox.server(2, 1)).ok().stdout, "value 2");
        assert!(sandbox.libraries().contains(&"k/0-0-0/k.so".to_owned()), "{name}");
        sandbox.assert_compiles_nothing(&sandbox.server(2, 1), 2);
        sandbox.layered(&sandbox.server(2, 2)).ok();
        sandbox.assert_compiles_nothing(&sandbox.server(2, 2), 2);
    }
}

#[test]
fn pocls_own_compiler_tool_still_writes_generic_code() {
    let sandbox = Sandbox::new().driver(Driver::Pocl7);
    sandbox.write("k.cl", source("", "1"));
    let poclcc = dependency("conda/bin/poclcc");
    sandbox.layered(&[poclcc.to_str().unwrap(), "-o", "k.bin", "k.cl"]).ok();
    let written = fs::read(sandbox.path("k.bin")).unwrap();
    assert_has(&String::from_utf8_lossy(&written), "/k/0-0-0/k.so");
    assert_eq!(sandbox.stats()["bypassed"], 1);
}

#[test]
fn the_time_saved_is_no_more_than_the_application_itself_took_to_build() {
    let sandbox = Sandbox::new();
    let line = sandbox.server(1, 1);
    let missed = sandbox.cached(&line).report["programs"][0]["millis"].as_f64().unwrap();
    assert_eq!(sandbox.cached(&line).counts(), HIT);
    assert!((0.0..missed).contains(&sandbox.stats()["saved_millis"].as_f64().unwrap()));
    assert!(sandbox.entry().meta().build_time.as_secs_f64() * 1e3 < missed);
}

#[test]
fn a_new_size_costs_only_its_own_code() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", source("kernel void other(global int *x) { x[0] = 0; }", "8"));
    let manifest = |sizes: &[u32]| {
        let launch = |size| format!("{{ kernel = 'k', global = [{size}], local = [{size}] }}");
        let launches: Vec<_> = sizes.iter().map(launch).collect();
        sandbox.write(
            "m.toml",
            format!("[[program]]\nsources = ['k.cl']\nlaunches = [{}]", launches.join(",")),
        );
        [crate::common::executable().into(), "cache".into(), "warm".into(), "m.toml".into()]
    };
    sandbox.native(&manifest(&[1, 2, 3])).ok();
    sandbox.native(&sandbox.traced(&manifest(&[4]))).ok();
    assert_eq!(sandbox.linker_runs(), 1);
}

#[test]
fn a_kernel_whose_name_pocl_hashes_is_finished() {
    let sandbox = Sandbox::new().driver(Driver::Pocl7);
    // Releases differ on a name of each of these lengths.
    let names = [60, 70].map(|length| "k".repeat(length));
    let kernels = names.each_ref().map(|name| source("", "9").replace(" k(", &format!(" {name}(")));
    let server = |name| sandbox.program("server", &[name, "4", &kernels.concat()]);
    assert_eq!(sandbox.cached(&sandbox.traced(&server(&names[0]))).counts(), MISS);
    assert_eq!(sandbox.linker_runs(), 1);

    sandbox.record_launch(clstash::Launch::new(&names[1], &[4], Some(&[4])));
    sandbox.clstash(["cache", "warm", "--recorded", "--strict"]).ok();
    names.iter().for_each(|name| sandbox.assert_compiles_nothing(&server(name), 9));
}
