//! What `cache warm` prints, and what `--strict` fails on.

use crate::common::app::source;
use crate::common::{Run, Sandbox, assert_has};

#[test]
fn a_launch_that_would_compile_or_has_no_kernel_is_a_warning_and_fails_strict() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", source("", "1"));
    let warm = |kernel: &str, size: u32, flags: &str| {
        let launch = format!("{{ kernel = '{kernel}', global = [{size}], local = [{size}] }}");
        sandbox.write("m.toml", format!("[[program]]\nsources = ['k.cl']\nlaunches = [{launch}]"));
        sandbox.node("cache").clstash(format!("cache warm m.toml {flags}").trim_end())
    };
    let warned = warm("kk", 1, "").ok().stderr;
    assert_has(&warned, "warning: k.cl on ");
    assert_has(&warned, "has no kernel \"kk\"");
    let failed = warm("kk", 1, "--strict --json").exits(1).json();
    assert_has(failed["shortfalls"][0].as_str().unwrap(), "has no kernel \"kk\"");
    warm("kk", 1, "--strict --check").exits(1);

    assert_has(&warm("k", 2, "--check").ok().stderr, "has no code for k in groups of 2x1x1");
    warm("k", 2, "--check --strict").exits(1);
    // The slip is on record, but no longer in the manifest.
    assert_eq!(warm("k", 2, "--strict").ok().stderr, "");
    assert_eq!(warm("k", 2, "--strict --check --recorded").ok().stderr, "");
}

#[test]
fn strict_fails_on_an_unfinished_entry_a_bypass_and_nothing_to_warm() {
    let sandbox = Sandbox::new();
    let warm = |flags: &str| sandbox.node("cache").clstash(&format!("cache warm {flags}"));
    warm("--recorded").ok();
    assert_has(&warm("--recorded --strict").exits(1).stderr, "no recipes are recorded");

    sandbox.build(&source("", "1"), "");
    sandbox.mark_unfinished();
    assert_has(&warm("--recorded --check").ok().stderr, "is cached, but not finished");
    warm("--recorded --check --strict").exits(1);
    assert_has(&warm("--recorded --strict").ok().stdout, "finished");

    sandbox.write("now.cl", source("", "sizeof(__TIME__)"));
    assert_has(&warm("now.cl --strict").exits(1).stdout, "1 bypassed");
}

#[test]
fn logs_are_counted_until_asked_for_and_names_are_escaped() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", source("#warning mind the gap", "1"));
    sandbox.write("m.toml", "[[program]]\nname = \"a\\u001b[2J\\nhit\"\nsources = ['k.cl']");
    let cold = sandbox.clstash(["cache", "warm", "m.toml"]).ok();
    assert_eq!(cold.stderr, "clstash: 1 build succeeded with a log; --logs prints it\n");
    assert_has(&cold.stdout, r"miss     a\u{1b}[2J\nhit on ");

    let asked = sandbox.clstash(["cache", "warm", "m.toml", "--logs"]).ok();
    assert_has(&asked.stderr, r"--- a\u{1b}[2J\nhit on ");
    assert_has(&asked.stderr, "mind the gap");
    assert_eq!(sandbox.clstash(["cache", "warm", "m.toml"]).ok().stderr, "");
}
