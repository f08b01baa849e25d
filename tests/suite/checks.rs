//! `run --require-hits` and `run --strict` pass only where they have seen that nothing compiled.

use std::fs;
use std::process::{Command, Stdio};

use crate::common::app::source;
use crate::common::{Driver, Ran, Run, Sandbox, assert_has, files_below, wait_until};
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
fn strict_needs_a_finished_entry_with_code_for_each_launch() {
    let sandbox = Sandbox::new();
    let read_only = |flag: &str, size| {
        let mut run = sandbox.under_run(&[flag], &app(&sandbox, &["launch", size]));
        run.env("CLSTASH_MODE", "read-only");
        run
    };
    let line = app(&sandbox, &["launch", "1"]);
    sandbox.cached(&app(&sandbox, &[]));
    sandbox.mark_unfinished();
    only_strict_fails(|flag| read_only(flag, "1"), "is cached, but not finished");

    sandbox.cached(&line);
    assert_eq!(sandbox.under_run(&["--strict"], &sandbox.traced(&line)).ok().stderr, "");
    assert!(!sandbox.linker_ran());
    only_strict_fails(|flag| read_only(flag, "2"), "has no code for k in groups of 2x1x1");
}

#[test]
fn strict_sees_the_launches_of_an_application_that_uses_the_library() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", source("", "7"));
    sandbox.clstash(["cache", "warm", "k.cl"]).ok();
    let executable = crate::common::executable();
    let run = |flag: &str, mode| {
        let wrapper = [executable.to_str().unwrap(), "run", flag, "--"];
        let mut run = sandbox.through(&wrapper, &sandbox.app(&source("", "7"), ""));
        run.env("CLSTASH_MODE", mode);
        run
    };
    only_strict_fails(|flag| run(flag, "read-only"), "has no code for k in groups of 1x1x1");
    run("--strict", "read-write").exits(1);
    assert!(!run("--strict", "read-only").ok().reply().compiled_at_launch);
}

#[test]
fn a_stated_launch_of_a_kernel_that_does_not_exist_fails_strict() {
    crate::common::fake::act(|cache, _| {
        let context = crate::common::app::context();
        let launch = clstash::Launch::new("blurr", &[1], None);
        cache.program(&context).source(source("", "7")).launch(launch).build().unwrap();
    });
    let sandbox = warmed();
    let executable = crate::common::executable();
    let run = |flag: &str| {
        sandbox.through(&[executable.to_str().unwrap(), "run", flag, "--"], &sandbox.actor(""))
    };
    only_strict_fails(run, "has no kernel \"blurr\"");
}

#[test]
fn pyopencl_keeps_its_cache_of_generated_python_while_its_programs_are_cached() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let own = sandbox.path("own");
    let sandbox = sandbox.env("XDG_CACHE_HOME", &own);
    let build = "import pyopencl\n\
                 context = pyopencl.create_some_context(False)\n\
                 pyopencl.Program(context, 'kernel void k() {}').build().k";
    let line = ["/usr/bin/python3", "-c", build];
    assert_eq!([(); 2].map(|()| sandbox.cached(&line).counts()), [[0, 1, 0, 0], [1, 0, 0, 0]]);
    assert!(files_below(&own).iter().any(|file| file.to_str().unwrap().contains("invoker")));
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
fn what_a_killed_command_left_in_the_temporary_directory_is_removed_by_the_next() {
    let sandbox = warmed();
    let temporary = sandbox.path("tmp");
    let before = files_below(&temporary);
    sandbox.write("k.cl", endless());
    let start = |command: &mut Command, sign: &str| {
        let child = command.stdin(Stdio::piped()).spawn().unwrap();
        let is_sign = |file: &std::path::PathBuf| file.to_str().unwrap().contains(sign);
        wait_until(sign, || files_below(&temporary).iter().any(is_sign));
        child
    };
    let mut warm = start(&mut sandbox.clstash(["cache", "warm", "k.cl"]), "order");
    let mut run = start(&mut sandbox.under_run(&[], &["cat"]), "spool");
    let in_use = files_below(&temporary);
    sandbox.clstash(["cache", "stats"]).ok();
    assert!(in_use.iter().all(|file| file.exists()));

    for child in [&mut warm, &mut run] {
        child.kill().unwrap();
        child.wait().unwrap();
    }
    sandbox.clstash(["cache", "stats"]).ok();
    assert_eq!(files_below(&temporary), before);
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
