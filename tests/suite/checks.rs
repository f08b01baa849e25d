//! `run --require-hits` and `run --strict` pass only where they have seen that nothing compiled.

use std::fs;
use std::process::Command;

use crate::common::app::source;
use crate::common::{Driver, Ran, Run, Sandbox, assert_has};
use crate::programs::Line;

/// The application, set to build one program and then to do `more`.
fn app(sandbox: &Sandbox, more: &[&str]) -> Line {
    sandbox.program("app", &[&["source", &source("", "7"), "build", ""], more].concat())
}

/// `line` as a shell would be given it.
fn quoted(line: &Line) -> String {
    Vec::from_iter(line.iter().map(|word| format!("'{}'", word.display()))).join(" ")
}

/// A source that the preprocessor never gets to the end of.
fn endless() -> String {
    let doubled = |n| format!("#define M{n} M{0} M{0}\n", n - 1);
    format!("#define M0\n{}M60", String::from_iter((1..=60).map(doubled)))
}

/// A sandbox in which the program of [`app`] is cached.
fn warmed() -> Sandbox {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    sandbox.cached(&app(&sandbox, &[]));
    sandbox
}

/// Checks that `--require-hits` only warns of `problem`, and that `--strict` fails on it.
#[track_caller]
fn only_strict_fails(run: impl Fn(&str) -> Command, problem: &str) {
    assert_has(&run("--strict").exits(1).stderr, problem);
    let Ran { stderr, .. } = run("--require-hits").ok();
    assert!(stderr.starts_with("clstash: warning: ") && stderr.contains(problem), "{stderr}");
}

#[test]
fn a_build_that_may_have_gone_unseen_fails_require_hits() {
    let sandbox = warmed();
    let check = |more: &[&str]| sandbox.under_run(&["--require-hits"], &app(&sandbox, more));
    assert_eq!(check(&[]).ok().stderr, "");

    let other = source("", "8");
    for emptying in ["rm -r \"$TMPDIR\"/*", "find \"$TMPDIR\" -type f -delete"] {
        let ran = check(&["system", emptying, "source", &other, "build", ""]).exits(1);
        assert_has(&ran.stderr, "unreported");
    }
    let child = quoted(&app(&sandbox, &[]));
    let switched_off = format!("CLSTASH_LAYER=off {child}");
    assert_has(&check(&["system", &switched_off]).exits(1).stderr, "CLSTASH_LAYER");
}

#[test]
fn a_build_that_could_not_be_reported_fails_require_hits() {
    let sandbox = warmed().driver(Driver::Rusticl);
    sandbox.cached(&app(&sandbox, &[]));
    // No file may grow, as on a full disk.
    let child = format!("ulimit -f 0; {}", quoted(&app(&sandbox, &[])));
    let mut run = sandbox.under_run(&["--require-hits"], &app(&sandbox, &["system", &child]));
    assert_has(&run.env("MESA_SHADER_CACHE_DISABLE", "true").exits(1).stderr, "unreported");
}

#[test]
fn a_process_that_is_killed_while_it_compiles_fails_require_hits() {
    let sandbox = warmed();
    let child = quoted(&sandbox.program("app", &["source", &endless(), "build", ""]));
    let script = format!(
        "{child} & until ls cache/v1/tmp/*.lock; do sleep 0.01; done 2>/dev/null; kill -9 $!"
    );
    let mut run = sandbox.under_run(&["--require-hits"], &app(&sandbox, &["system", &script]));
    assert_has(&run.exits(1).stderr, "a build never ended");
}

#[test]
fn an_application_that_probes_with_a_failing_build_can_pass() {
    let sandbox = warmed();
    let probe = ["source", "kernel void probe(no_such_type x) {}", "build", ""];
    let line = app(&sandbox, &probe);
    for check in ["--require-hits", "--strict"] {
        assert_has(&sandbox.under_run(&[check], &line).exits(1).stderr, "--allow-failed-builds");
        sandbox.under_run(&[check, "--allow-failed-builds"], &line).ok();
    }
    let flags = ["--strict", "--allow-failed-builds"];
    sandbox.under_run(&flags, &sandbox.program("app", &probe)).exits(1);
    let other = source("", "8");
    sandbox.under_run(&flags, &app(&sandbox, &["source", &other, "build", ""])).exits(1);
}

#[test]
fn a_run_that_builds_nothing_fails_strict() {
    let sandbox = Sandbox::new();
    let line = sandbox.program("platforms", &[]);
    only_strict_fails(|flag| sandbox.under_run(&[flag], &line), "built no program");
}

#[test]
fn an_applications_own_binaries_are_counted_and_are_named_where_nothing_was_recorded() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let line = sandbox.program("own_cache", &[&source("", "7"), "own.bin"]);
    sandbox.native(&line).ok();
    let run = sandbox.cached(&line);
    assert_eq!((run.counts(), &run.report["own_binaries"]), ([0; 4], &1.into()));
    assert_has(&run.ran.stderr, "nothing was recorded: the command loaded 1 program from a binary");
    only_strict_fails(|flag| sandbox.under_run(&[flag], &line), "its own cache off or empty it");

    for expected in [[0, 1, 0, 0], [1, 0, 0, 0]] {
        fs::remove_file(sandbox.path("own.bin")).unwrap();
        let run = sandbox.cached(&line);
        assert_eq!((run.counts(), &run.report["own_binaries"]), (expected, &0.into()));
    }
}

#[test]
fn sources_that_are_too_large_together_are_refused_unread() {
    let sandbox = Sandbox::new();
    // It is sparse, and five hundred of it would fit in no memory.
    fs::File::create(sandbox.path("part.cl")).unwrap().set_len(200 << 20).unwrap();
    let sources = "'part.cl', ".repeat(500);
    sandbox.write("clstash.toml", format!("[[program]]\nname = 'k'\nsources = [{sources}]"));
    let ran = sandbox.clstash(["cache", "warm", "clstash.toml"]).exits(1);
    assert_has(&ran.stdout, "past the limit of 256 MiB in all");

    sandbox.process(|| {
        let (cache, context) = (sandbox.cache(), crate::common::app::context());
        let builder = cache.program(&context).source(vec![b' '; 57 << 20]).file("part.cl");
        assert_has(&builder.build().unwrap_err().to_string(), "past the limit of 256 MiB in all");
    });
}

#[test]
fn a_miss_is_not_explained_by_what_was_built_after_it() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let words = ["source", &source("", "N"), "build", "-DN=1", "build", "-DN=2"];
    let run = sandbox.cached(&sandbox.program("app", &words));
    assert_eq!(run.reasons(), "not in the cache\noption -DN=1 is now -DN=2\n");
}
