//! What may go wrong with the files that PoCL runs, and with taking a binary.

use std::fs;
use std::path::Path;

use super::{HIT, MISS, Server};
use crate::common::app::source;
use crate::common::fake::{Running, unshare_flags};
use crate::common::{Driver, Run, Sandbox, assert_has, files_below};

/// Cuts every kernel's library below `dir` to half its length, as a power cut might.
fn cut_libraries(dir: &Path) {
    let mut libraries = files_below(dir);
    libraries.retain(|file| file.extension().is_some_and(|it| it == "so"));
    assert!(!libraries.is_empty());
    for library in libraries {
        let file = fs::File::options().write(true).open(library).unwrap();
        file.set_len(file.metadata().unwrap().len() / 2).unwrap();
    }
}

#[test]
fn a_hit_with_null_options_mends_cut_files_and_processes_share_none_that_pocl_deletes() {
    for driver in [Driver::Pocl, Driver::Pocl7] {
        let sandbox = Sandbox::new().driver(driver);
        let (line, driver_cache) = (sandbox.server(1, 1), sandbox.path("driver"));
        assert_eq!(sandbox.cached(&line).counts(), MISS);
        let sandbox = sandbox.env("POCL_CACHE_DIR", &driver_cache);
        sandbox.cached(&line);
        for unpack in ["true", "false"] {
            cut_libraries(&driver_cache);
            let mut run = sandbox.under_run(&["--require-hits"], &line);
            assert_has(&run.env("CLSTASH_UNPACK", unpack).ok().stdout, "value 1\n");
        }

        let sandbox = sandbox.env("POCL_KERNEL_CACHE", "0");
        let cycles = sandbox.program("app", &["source", &source("", "1"), "threads", "1"]);
        let six =
            [(); 6].map(|()| Running::start(&mut sandbox.under_run(&["--require-hits"], &cycles)));
        assert_eq!(six.map(Running::finish), ["total 5\n"; 6]);
    }
}

#[test]
fn a_cut_file_in_the_users_driver_cache_is_never_stored() {
    let sandbox = Sandbox::new();
    let (program, users) = (source("", "2"), sandbox.path("users"));
    let line = sandbox.program("app", &["source", &program, "build", "", "launch", "1"]);
    sandbox.native(&line).env("POCL_CACHE_DIR", &users).ok();
    cut_libraries(&users);

    let build_only = sandbox.program("app", &["source", &program, "build", ""]);
    sandbox.layered(&build_only).env("POCL_CACHE_DIR", &users).ok();
    sandbox.clstash(["cache", "warm", "--recorded"]).env("POCL_CACHE_DIR", &users).ok();
    assert_eq!(sandbox.libraries(), [""; 0]);
    let run = sandbox.cached(&line);
    assert_eq!((run.counts(), &*run.ran.stdout), (HIT, "value 2\n"));
}

#[test]
fn with_the_drivers_cache_on_a_full_disk_a_hit_fails_as_a_source_build_does() {
    let sandbox = Sandbox::new();
    let line = sandbox.server(3, 1);
    sandbox.cached(&line);
    let script = r#"mkdir -p full && mount -t tmpfs -o size=64k none full
        cat /dev/zero >full/filler 2>/dev/null; POCL_CACHE_DIR=$PWD/full exec "$@""#;
    let on_full_disk = |command| {
        let wrapper = ["unshare", unshare_flags(), "sh", "-c", script, "sh"];
        let output = sandbox.through(&wrapper, &command).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr)
            .lines()
            .find(|it| it.contains("OpenCL error"))
            .map(str::to_owned);
        (output.status, error)
    };
    let native = on_full_disk(sandbox.native(&line));
    assert!(!native.0.success());
    assert_eq!(on_full_disk(sandbox.under_run(&[], &line)), native);
    assert_eq!(sandbox.cached(&line).counts(), HIT, "a passing fault has marked the entry");
}

#[test]
fn what_was_unpacked_keeps_to_the_caches_limit_and_is_cleared_unless_an_application_uses_it() {
    let sandbox = Sandbox::new().with_one_driver_cache();
    let unpacked = || fs::read_dir(sandbox.path("driver/ZZ")).unwrap().count();
    for value in 1..=3 {
        sandbox.layered(&sandbox.server(value, 1)).ok();
    }
    let running = Server::start(&mut sandbox.layered(&sandbox.server(1, 1)), 1);
    sandbox.layered(&sandbox.server(2, 1)).ok();
    assert_eq!(unpacked(), 2);
    sandbox.layered(&sandbox.server(3, 1)).env("CLSTASH_MAX_SIZE", "100KB").ok();
    assert_eq!(unpacked(), 2);

    sandbox.clstash(["cache", "clear"]).ok();
    assert_eq!(unpacked(), 1);
    assert_eq!(running.end(), "signals 0 children 0 files 0\n");
    sandbox.clstash(["cache", "clear"]).ok();
    assert_eq!(unpacked(), 0);
}

#[test]
fn kernels_are_made_before_the_binary_is_taken() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let layer = sandbox.library("late_compiler", "late.so", &[]);
    let ran = sandbox.app(&source("", "4"), "").env("OPENCL_LAYERS", layer).ok();
    assert!(ran.stderr.starts_with("kernel\n") && ran.stderr.contains("binary\n"), "{ran:?}");
}
