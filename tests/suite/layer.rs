//! The layer, under `clstash run` and alone: what it caches, records and leaves to the driver.

use crate::common::app::source;
use crate::common::{Driver, Run, Sandbox, assert_has, dependency};
use crate::programs::Line;

/// The application, set to build a kernel that writes `expression`, and then to do `more`.
fn app(sandbox: &Sandbox, expression: &str, more: &[&str]) -> Line {
    let source = source("", expression);
    sandbox.program("app", &[&["source", &source, "build", ""], more].concat())
}

#[test]
fn the_layer_and_the_library_share_entries() {
    for sandbox in Sandbox::each_store() {
        sandbox.build(&source("", "1"), "");
        let hit = sandbox.cached(&app(&sandbox, "1", &["launch", "1"]));
        assert_eq!((hit.counts(), &*hit.ran.stdout), ([1, 0, 0, 0], "value 1\n"));

        sandbox.layered(&app(&sandbox, "2", &[])).ok();
        let reply = sandbox.build(&source("", "2"), "");
        assert!(reply.outcome.is_hit() && reply.value == 2, "{reply:?}");
    }
}

#[test]
fn alone_it_stores_at_once_and_warm_finishes_later() {
    let sandbox = Sandbox::new();
    let line = sandbox.traced(&app(&sandbox, "get_local_size(0)", &["launch", "4"]));
    assert_has(&sandbox.layered(&line).ok().stderr, "k: miss");
    assert_has(&sandbox.layered(&line).ok().stderr, "k: hit");

    sandbox.clstash(["cache", "warm", "--recorded"]).ok();
    assert_eq!(sandbox.layered(&line).ok().stdout, "value 4\n");
    assert!(!sandbox.linker_ran());
    let entry = crate::common::files_below(&sandbox.path("cache/v1/entries")).remove(0);
    assert_has(&String::from_utf8_lossy(&std::fs::read(entry).unwrap()), "/4-1-1-goffs0");
}

#[test]
fn a_launch_size_first_seen_on_a_hit_is_picked_up() {
    let sandbox = Sandbox::new();
    let launching = |size| sandbox.traced(&app(&sandbox, "get_local_size(0)", &["launch", size]));
    let holds = |variant: &str| {
        let entry = crate::common::files_below(&sandbox.path("cache/v1/entries")).remove(0);
        String::from_utf8_lossy(&std::fs::read(entry).unwrap()).contains(variant)
    };
    sandbox.cached(&launching("2"));
    assert!(holds("/2-1-1-goffs0") && !holds("/8-1-1-goffs0"));
    assert_eq!(sandbox.cached(&launching("8")).counts(), [1, 0, 0, 0]);
    assert!(holds("/2-1-1-goffs0") && holds("/8-1-1-goffs0"));
    assert_eq!(sandbox.cached(&launching("8")).ran.stdout, "value 8\n");
    assert!(!sandbox.linker_ran());
}

#[test]
fn an_edited_header_misses_and_is_named() {
    let sandbox = Sandbox::new();
    let source = source("#include \"n.h\"", "N");
    let line = sandbox.program("app", &["source", &source, "build", "-I inc", "launch", "1"]);
    sandbox.write("inc/n.h", "#define N 1\n");
    sandbox.cached(&line);
    sandbox.write("inc/n.h", "#define N 2\n");
    let edited = sandbox.cached(&line);
    assert_eq!((edited.counts(), &*edited.ran.stdout), ([0, 1, 0, 0], "value 2\n"));
    assert_has(&edited.reasons(), "n.h changed");
}

#[test]
fn a_header_that_the_application_removes_is_finished_from_the_record() {
    let sandbox = Sandbox::new();
    let source = source("#include \"n.h\"", "N");
    let words = ["source", &source, "build", "-I inc", "launch", "1", "system", "rm -r inc"];
    for expected in [[0, 1, 0, 0], [1, 0, 0, 0]] {
        sandbox.write("inc/n.h", "#define N 6\n");
        let run = sandbox.cached(&sandbox.program("app", &words));
        assert_eq!((run.counts(), &*run.ran.stdout), (expected, "value 6\n"));
    }
}

#[test]
fn a_header_that_is_removed_while_a_worker_compiles_is_finished_from_the_record() {
    let sandbox = Sandbox::new();
    // These macros keep the worker's preprocessor busy while the shell sleeps.
    let doubling = (1..=21).map(|n| format!("#define A{n} A{0} A{0}\n", n - 1));
    let prelude = format!("#define A0\n{}A21\n#include \"n.h\"", String::from_iter(doubling));
    let source = source(&prelude, "N");
    let line = sandbox.program("app", &["source", &source, "build", "-I inc"]);
    sandbox.write("inc/n.h", "#define N 6\n");
    sandbox.layered(&line).ok();
    std::fs::remove_dir_all(sandbox.path("cache/v1/entries")).unwrap();

    let warm = sandbox.clstash(["cache", "warm", "--recorded"]);
    sandbox.through(&["sh", "-c", r#"(sleep 0.7; rm -r inc) & "$@" && wait"#, "sh"], &warm).ok();
    sandbox.write("inc/n.h", "#define N 6\n");
    assert_eq!(sandbox.cached(&line).counts(), [1, 0, 0, 0]);
}

#[test]
fn objects_and_links_are_keyed_by_their_embedded_headers() {
    let sandbox = Sandbox::new();
    let source = source("#include \"h.h\"", "H");
    for (value, expected) in [(1, [0, 2, 0, 0]), (1, [2, 0, 0, 0]), (2, [0, 2, 0, 0])] {
        let header = format!("#define H {value}\n");
        let run = sandbox
            .cached(&sandbox.program("app", &["source", &source, "link", &header, "launch", "1"]));
        assert_eq!((run.counts(), run.ran.stdout), (expected, format!("value {value}\n")));
    }
}

#[test]
fn a_link_bypasses_the_cache_for_its_objects_reason() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let source = source("", "sizeof(__TIME__)");
    sandbox.process(|| {
        let context = crate::common::app::context();
        let cache = clstash::Cache::from_env().unwrap();
        let object = cache.program(&context).source(&source).compile().unwrap();
        let linked = cache.program(&context).link(&object).build().unwrap();
        assert_has(&linked.outcome().to_string(), "bypass: the program uses __TIME__");
    });
    let run = sandbox.cached(&sandbox.program("app", &["source", &source, "link", " "]));
    assert_eq!(run.reasons().matches("uses __TIME__").count(), 2, "{}", run.reasons());
}

#[test]
fn spirv_is_keyed_by_its_specialisation_constants() {
    let sandbox = Sandbox::new().driver(Driver::Pocl7);
    let mut assemble = sandbox.command(dependency("conda/bin/spirv-as"));
    assemble
        .args(["--target-env", "spv1.0", "-o", "k.spv"])
        .arg(crate::programs::file("constant.spvasm"))
        .ok();
    for (value, expected) in [("5", [0, 1, 0, 0]), ("5", [1, 0, 0, 0]), ("6", [0, 1, 0, 0])] {
        let run = sandbox
            .cached(&sandbox.program("app", &["il", "k.spv", value, "build", "", "launch", "1"]));
        assert_eq!((run.counts(), run.ran.stdout), (expected, format!("value {value}\n")));
    }
}

#[test]
fn an_entry_taken_on_a_rebuild_has_nothing_of_the_earlier_build() {
    let sandbox = Sandbox::new().driver(Driver::Rusticl);
    let source = source("#ifdef OLD\nkernel void old() {}\n#endif", "1");
    sandbox
        .layered(&sandbox.program("app", &["source", &source, "build", "-DOLD", "build", "-DNEW"]))
        .ok();
    let hit = sandbox
        .layered(&sandbox.program("app", &["source", &source, "build", "-DNEW", "names"]))
        .ok();
    assert_eq!(hit.stdout, "names k\n");
    assert_has(&hit.stderr, ": hit");
}

#[test]
fn a_binary_taken_from_a_hit_loads_and_passes_through() {
    let sandbox = Sandbox::new();
    sandbox.cached(&app(&sandbox, "9", &[]));
    let run = sandbox.cached(&app(&sandbox, "9", &["reload", "build", "", "launch", "1"]));
    assert_eq!((run.counts(), &*run.ran.stdout), ([1, 0, 0, 0], "value 9\n"));
    assert_eq!(sandbox.stored(), [1, 1]);
}

#[test]
fn a_program_that_does_not_compile_fails_as_it_would_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let run = sandbox.cached(&app(&sandbox, "undeclared", &[]));
    assert_eq!((run.counts(), &*run.ran.stdout), ([0, 0, 0, 1], "build -11\n"));
    assert_eq!(sandbox.stored(), [0, 0]);
}

#[test]
fn many_threads_build_launch_and_release_at_once() {
    let sandbox = Sandbox::new();
    let source = source("", "3");
    let ran = sandbox.layered(&sandbox.program("app", &["source", &source, "threads", "8"])).ok();
    assert_eq!(ran.stdout, "total 120\n");
    assert_eq!([": miss", ": hit"].map(|it| ran.stderr.matches(it).count()), [1, 39]);
}

#[test]
fn it_leaves_no_thread_and_a_forked_child_inherits_no_lock() {
    let sandbox = Sandbox::new();
    let line = app(&sandbox, "1", &["launch", "1", "tasks", "fork"]);
    let native = sandbox.native(&line).ok().stdout;
    for outcome in ["k: miss", "k: hit"] {
        let ran = sandbox.layered(&line).ok();
        assert_has(&ran.stderr, outcome);
        assert_eq!(ran.stdout, native);
    }
}

#[test]
fn a_wrong_setting_costs_the_application_only_its_hits() {
    let sandbox = Sandbox::new();
    let line = app(&sandbox, "4", &["build", "-w", "launch", "1"]);
    let ran = sandbox.layered(&line).env("CLSTASH_MAX_SIZE", "lots").ok();
    assert_eq!(ran.stdout, "value 4\n");
    assert_eq!(ran.stderr.matches("warning: nothing is cached: CLSTASH_MAX_SIZE").count(), 1);
}

#[test]
fn switched_off_it_passes_everything_through() {
    let sandbox = Sandbox::new();
    let ran =
        sandbox.layered(&app(&sandbox, "4", &["launch", "1"])).env("CLSTASH_LAYER", "off").ok();
    assert_eq!((&*ran.stdout, &*ran.stderr), ("value 4\n", ""));
    assert!(!sandbox.path("cache").exists());
}

#[test]
fn install_takes_a_file_or_a_directory_and_replaces_only_a_layer() {
    let sandbox = Sandbox::new();
    let install = |path: &str| sandbox.clstash(["layer", "install", path, "--json"]);
    for (given, written) in
        [("é d", "é d/libclstash_layer.so"), ("a/b.so", "a/b.so"), ("a/b.so", "a/b.so")]
    {
        let printed = install(given).ok().json()["path"].as_str().unwrap().to_owned();
        assert!(
            printed.ends_with(written) && clstash::testing::cli::run::is_clstash(printed.as_ref()),
            "{printed}"
        );
    }
    assert_has(
        &sandbox.clstash(["layer", "install"]).ok().stdout,
        ".local/lib/libclstash_layer.so\n",
    );

    let other = sandbox.write("libother.so", "precious");
    assert_has(&install("libother.so").exits(2).stderr, "not a clstash layer");
    assert_eq!(std::fs::read(other).unwrap(), b"precious");
    assert_has(&install("a:b").exits(2).stderr, "colon");
}
