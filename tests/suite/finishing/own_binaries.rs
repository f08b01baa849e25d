//! Applications that take a program's binary, and run only what they load from that.

use super::{HIT, MISS};
use crate::common::{Driver, Run, Sandbox, assert_has};

/// The application's words for loading `k.bin`, building it with `options` and launching it.
fn loading(sandbox: &Sandbox, options: &str, size: &str) -> crate::programs::Line {
    sandbox.program("app", &["load", "k.bin", "build", options, "launch", size])
}

#[test]
fn a_binary_that_comes_back_is_the_same_entry_and_gets_its_launch_code() {
    for (driver, record) in [(Driver::Pocl, "on"), (Driver::Pocl7, "off")] {
        let sandbox = Sandbox::new().driver(driver).env("CLSTASH_RECORD", record);
        let mut line = sandbox.app_between("", 3, "save k.bin");
        line.extend(loading(&sandbox, "", "2").into_iter().skip(1));
        let first = sandbox.cached(&line);
        assert_eq!((first.counts(), &*first.ran.stderr), (MISS, ""));
        sandbox.under_run(&["--strict"], &line).ok();
        sandbox.assert_compiles_nothing(&line, 3);

        // In a later process too, where its new launches are added.
        assert_eq!(sandbox.cached(&loading(&sandbox, "", "4")).counts(), HIT);
        sandbox.under_run(&["--strict"], &loading(&sandbox, "", "4")).ok();
        sandbox.assert_compiles_nothing(&loading(&sandbox, "", "4"), 3);
        sandbox.clstash(["cache", "verify"]).ok();
    }
}

#[test]
fn it_is_left_to_the_driver_with_other_options_or_once_its_entry_has_gone() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    sandbox.cached(&sandbox.app_between("", 4, "save k.bin"));
    assert_eq!(sandbox.cached(&loading(&sandbox, "", "1")).counts(), HIT);
    let by_driver = |options| {
        let run = sandbox.cached(&loading(&sandbox, options, "1"));
        assert_eq!((run.counts(), &*run.ran.stdout), ([0; 4], "value 4\n"));
        assert_has(&run.ran.stderr, "a binary of its own");
    };
    by_driver("-cl-opt-disable");
    std::fs::remove_file(sandbox.entry_file()).unwrap();
    by_driver("");
}
