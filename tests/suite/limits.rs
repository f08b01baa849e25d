//! Signal dispositions and resource limits are the application's, and clstash's own writes never get
//! it killed.

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use crate::common::app::source;
use crate::common::{Run, Sandbox, assert_has, executable, files_below};

/// `command` as a shell starts it after `setup`.
fn after(setup: &str, command: &Command) -> Command {
    let mut shell = Command::new("bash");
    shell.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.current_dir(command.get_current_dir().unwrap());
    shell.args(["--norc", "-c", &format!("{setup}; exec \"$@\""), "bash"]);
    shell.arg(command.get_program()).args(command.get_args());
    shell
}

#[test]
fn run_hands_on_signal_dispositions_and_limits_as_they_were() {
    let sandbox = Sandbox::new();
    let show = ["grep", "-hE", "^(SigIgn|SigBlk|Max)", "/proc/self/status", "/proc/self/limits"];
    let mut seen = Vec::new();
    for setup in [":", "trap '' PIPE", "trap '' CHLD XFSZ HUP", "ulimit -S -n 99 -f 4000 -c 0"] {
        // The C library keeps signals 32 and 33 for itself.
        let plain = |line: &str| match line.strip_prefix("SigIgn:") {
            Some(mask) => {
                format!("{:x}", u64::from_str_radix(mask.trim(), 16).unwrap() & !(3 << 31))
            }
            None => line.to_owned(),
        };
        let state = |command: Command| -> Vec<_> {
            after(setup, &command).ok().stdout.lines().map(plain).collect()
        };
        let native = state(sandbox.native(&show));
        assert_eq!(state(sandbox.under_run(&[], &show)), native, "after {setup}");
        assert!(!seen.contains(&native), "{setup} changes nothing");
        seen.push(native);
    }
}

#[test]
fn run_outlives_a_limit_that_its_layer_does_not_fit_in() {
    let sandbox = Sandbox::new();
    assert!(executable().metadata().unwrap().len() > 1 << 20);
    let ran = after("ulimit -f 64", &sandbox.under_run(&[], &["echo", "ran"])).ok();
    assert_eq!(ran.stdout, "ran\n");
    assert_has(&ran.stderr, "File too large");
}

/// Intel's runtime writes no file, so it runs natively under any limit.
#[test]
fn no_write_to_a_cache_gets_an_application_killed() {
    for sandbox in Sandbox::each_store() {
        let sandbox = sandbox.driver(crate::common::Driver::IntelCpu);
        let [old, new] = ["1", "2"].map(|value| source("", value));
        let words = ["source", &old, "build", "", "launch", "1"];
        sandbox.layered(&sandbox.program("app", &words)).ok();
        let more = ["source", &new, "build", "", "launch", "1"];
        let line = sandbox.program("app", &[words, more].concat());

        // Under the first no byte can be written. Under the second, small files can.
        for limit in ["ulimit -f 0", "ulimit -f 1"] {
            let ran = after(limit, &sandbox.layered(&line)).ok();
            assert_eq!(ran.stdout, "value 1\nvalue 2\n", "{}", sandbox.store());
            assert_eq!(after(limit, &sandbox.app(&new, "")).ok().reply().value, 2);
        }
        let reply = sandbox.build(&old, "");
        assert!(reply.outcome.is_hit() && reply.value == 1, "{}: {reply:?}", sandbox.store());
    }
}

#[test]
fn a_journal_and_a_spool_past_the_limit_cost_no_hit() {
    let sandbox = Sandbox::new();
    let line = sandbox.program("app", &["source", &source("", "5"), "build", "", "launch", "1"]);
    sandbox.cached(&line);
    let journal = fs::File::options().write(true).open(sandbox.path("cache/v1/journal")).unwrap();
    journal.set_len(2 << 20).unwrap();

    let grow_the_spool = "for name in ${!CLSTASH_RUN_*}; do \
                              case ${!name} in *spool*) truncate -s 2M \"${!name}\" && echo grown;; esac; \
                          done";
    let script = format!("{grow_the_spool}; ulimit -f 1024; exec \"$@\"");
    let shell = ["bash", "-c", &script, "bash"].map(OsString::from);
    let line: Vec<_> = shell.into_iter().chain(line).collect();
    let ran = sandbox.under_run(&[], &line).env("CLSTASH_LOG", "info").ok();
    assert_eq!(ran.stdout, "grown\nvalue 5\n");
    assert_has(&ran.stderr, "k: hit");
}

#[test]
fn pocl_files_past_the_limit_mean_a_source_build() {
    let sandbox = Sandbox::new();
    // This application never launches the large kernel, so natively PoCL generates no code for it.
    let table = "constant int table[1 << 20] = {1, 2};\n\
                 kernel void large(global int *out) { out[0] = table[out[0]]; }";
    let line = sandbox.program("app", &["source", &source(table, "5"), "build", "", "launch", "1"]);
    sandbox.cached(&line);
    sandbox.record_launch(clstash::Launch::new("large", &[1], Some(&[1])));
    sandbox.clstash(["cache", "warm", "--recorded"]).ok();
    let entry = files_below(&sandbox.path("cache/v1/entries")).remove(0);
    assert!(entry.metadata().unwrap().len() > 4 << 20);

    assert_eq!(after("ulimit -f 3000", &sandbox.native(&line)).ok().stdout, "value 5\n");
    assert_eq!(after("ulimit -f 3000", &sandbox.layered(&line)).ok().stdout, "value 5\n");
}

#[test]
fn a_log_line_into_a_closed_pipe_does_not_kill_the_application() {
    let sandbox = Sandbox::new().driver(crate::common::Driver::IntelCpu);
    let line = sandbox.program("app", &["source", &source("", "5"), "build", "", "launch", "1"]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(sandbox.layered(&line).stderr(writer).ok().stdout, "value 5\n");
}
