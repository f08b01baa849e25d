//! `clstash explain`.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::app::source;
use crate::common::fake::Fake;
use crate::common::{Driver, Run, Sandbox, assert_has};

fn reasons(report: &Value) -> Value {
    let rows = report["programs"].as_array().unwrap();
    rows.iter().map(|row| json!([row["outcome"], row["reasons"]])).collect()
}

#[test]
fn a_file_is_compared_with_the_nearest_entry_on_each_device_and_nothing_is_stored() {
    for sandbox in Sandbox::each_store().map(|it| it.env("POCL_DEVICES", "basic pthread")) {
        sandbox.write("k.cl", source("#include \"common.h\"", "N"));
        sandbox.write("kernels/common.h", "");
        let with = |words: &str, options| {
            sandbox
                .clstash(words.split(' '))
                .args(["k.cl", "--json", "--options", options])
                .ok()
                .json()
        };
        with("cache warm --device 1", "-I kernels -DN=4");
        let stats = sandbox.json("cache stats");
        let both = with("explain", "-I kernels -DN=4");
        assert_has(both["programs"][0]["reasons"][0].as_str().unwrap(), " is now basic");
        assert_eq!(both["programs"][0]["nearest"], both["programs"][1]["key"]);
        assert_eq!(reasons(&both)[1], json!(["hit", []]));

        sandbox.write("kernels/common.h", "// edited");
        let changed = reasons(&with("explain --device 1", "-I kernels -DN=8")).to_string();
        assert_has(&changed, r#"[["miss",["option -DN=4 is now -DN=8",""#);
        assert_has(&changed, "kernels/common.h changed");
        let bypassed = reasons(&with("explain --device 1", "-I kernels -DN=__TIME__")).to_string();
        assert_has(&bypassed, r#"[["bypass",["the program uses __TIME__"#);
        let after = sandbox.json("cache stats");
        assert!(["size", "hits", "misses", "bypassed"].iter().all(|it| after[it] == stats[it]));
    }
}

#[test]
fn the_last_misses_are_compared_with_what_was_cached_before_each() {
    for sandbox in Sandbox::each_store() {
        assert_has(&sandbox.clstash(["explain"]).ok().stdout, "no miss or bypass");
        let build = |options| {
            Fake::default().build_for(&sandbox.cache(), "kernel void k() {}", options, &["fake"])
        };
        for options in ["-DN=2", "-DN=4", "-DN=4", "-DN=8", "-DN=__DATE__"] {
            build(options);
        }
        sandbox.json("cache prune --max-size 0");
        build("-DN=4");
        let expected = json!([
            ["miss", ["it was built before, but was evicted, removed or never stored"]],
            ["bypass", ["the program uses __DATE__, which changes from build to build"]],
            ["miss", ["option -DN=4 is now -DN=8"]],
            ["miss", ["option -DN=2 is now -DN=4"]],
            ["miss", ["no entry is for this program"]],
        ]);
        assert_eq!(reasons(&sandbox.json("explain")), expected);
        let text = sandbox.clstash(["explain", "--last", "3"]).ok().stdout;
        assert!(
            text.starts_with("miss     k on fake, ") && text.ends_with("is now -DN=8\n"),
            "{text}"
        );
    }
}

#[test]
fn a_file_that_is_not_there_is_wrong_usage() {
    assert_has(&Sandbox::new().clstash(["explain", "absent.cl"]).exits(2).stderr, "absent.cl");
}

#[test]
fn a_changed_source_or_header_is_shown_by_its_first_lines_that_differ() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let program = |factor| source("#include \"v.h\"\n// unchanged", &format!("V * {factor}"));
    sandbox.write("inc/v.h", "// a header\n#define V 1\n");
    sandbox.build(&program(2), "-I inc");
    sandbox.write("inc/v.h", "// a header\n#define V 5\n");
    sandbox.write("k.cl", program(3));
    let has_both = |text: &str| {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_has(
            &text,
            ", line 3: - kernel void k(global int *out) { out[0] = V * 2; } + kernel",
        );
        assert_has(&text, "v.h, line 2: - #define V 1 + #define V 5");
    };
    has_both(&sandbox.clstash(["explain", "k.cl", "--options", "-I inc"]).ok().stdout);
    has_both(&sandbox.build(&program(3), "-I inc").missed(15, "the source changed").lines);

    std::fs::remove_dir_all(sandbox.path("inc")).unwrap();
    has_both(&sandbox.clstash(["explain"]).ok().stdout);
    let lines = &sandbox.json("explain")["programs"][0]["lines"][1];
    assert_eq!([&lines["line"], &lines["new"]], [&json!(2), &json!(["#define V 5"])]);
}

#[test]
fn a_program_that_misses_on_every_run_is_noticed_with_the_part_that_varies() {
    let sandbox = Sandbox::new();
    let build = |source: &str, options: &str| {
        Fake::default().build_for(&sandbox.cache(), source, options, &["fake"]);
    };
    for run in 0..4 {
        // Two programs of one name, and two whose only fault is their own.
        build("kernel void job() { 1 }", &format!("-DN=1 -DJOB={run}"));
        build("kernel void job() { 2 }", &format!("-DN=2 -DJOB={run}"));
        build("kernel void seeded() { SEED }", &format!("-DSEED={run}"));
        build(&format!("// made at 12:0{run}\nkernel void stamped() {{}}"), "");
        // This one is edited as often, but its entries are used.
        (0..2).for_each(|_| build(&format!("kernel void edited() {{ {run} }}"), ""));
    }
    let report = sandbox.json("explain --last 50");
    let rows = report["programs"].as_array().unwrap().iter();
    let noticed: Value = rows
        .filter(|row| !row["varies"].is_null())
        .map(|row| json!([row["name"], row["varies"]["misses"], row["varies"]["parts"]]))
        .collect();
    let job = json!(["job", 4, ["the value of -DJOB"]]);
    let expected =
        json!([["stamped", 4, ["the source"]], ["seeded", 4, ["the value of -DSEED"]], job, job]);
    assert_eq!(noticed, expected);

    let text = sandbox.clstash(["explain"]).ok().stdout;
    assert_has(&text, "+ // made at 12:03");
    assert_has(&text, "set CLSTASH_IGNORE_OPTIONS='-DJOB=*'");
    assert!(!text.contains("-DSEED=*"), "{text}");
}

#[test]
fn a_failed_build_is_listed_in_its_turn_with_its_first_error() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    sandbox.fake_build("before");
    sandbox.app(&source("", "no_such_name"), "").exits(1);
    sandbox.fake_build("after");
    let listed = reasons(&sandbox.json("explain"));
    assert_eq!([&listed[0][0], &listed[1][0], &listed[2][0]], ["miss", "failed", "miss"]);
    assert_has(listed[1][1][0].as_str().unwrap(), "CL_BUILD_PROGRAM_FAILURE");
    assert_has(listed[1][1][1].as_str().unwrap(), "undeclared identifier 'no_such_name'");

    sandbox.write("warmed.cl", source("", "no_such_name"));
    sandbox.clstash(["cache", "warm", "warmed.cl"]).exits(1);
    assert!(sandbox.clstash(["explain"]).ok().stdout.starts_with("failed   warmed.cl on "));
}

#[test]
fn an_option_that_was_ignored_is_named() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu).env("CLSTASH_IGNORE_OPTIONS", "-DJOB=*");
    sandbox.write("k.cl", source("", "V"));
    sandbox.build(&source("", "V"), "-DV=1 -DJOB=1");
    assert_has(&sandbox.clstash(["explain"]).ok().stdout, "left -DJOB=1 out of the key");
    let text = sandbox.clstash(["explain", "k.cl", "--options", "-DV=1 -DJOB=2"]).ok().stdout;
    assert!(text.starts_with("hit") && text.contains("left -DJOB=2 out of the key"), "{text}");
}

#[test]
fn only_related_entries_are_read_however_they_came_into_the_cache() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    for number in 0..50 {
        sandbox.fake_build(&format!("kernel void other{number}() {{}}"));
    }
    sandbox.write("k.cl", source("", "N"));
    sandbox.clstash(["cache", "warm", "k.cl", "--options", "-DN=1"]).ok();
    sandbox.json("cache export bundle.tar.zst");
    sandbox.json("cache import bundle.tar.zst --dir imported");

    let entries_read = |command: &mut Command| {
        let strace = ["strace", "-f", "--seccomp-bpf", "-z", "-e", "trace=openat", "-o", "opened"];
        let ran = sandbox.through(&strace, command).ok();
        assert_has(&(ran.stdout + &ran.stderr), "-DN=1 is now -DN=");
        let opened = std::fs::read_to_string(sandbox.path("opened")).unwrap();
        let keys = opened.split("/v1/entries/").skip(1).map(|rest| &rest[..64]);
        keys.collect::<BTreeSet<_>>().len()
    };
    let explain = || sandbox.clstash(["explain", "k.cl", "--options", "-DN=2"]);
    assert_eq!(entries_read(&mut explain()), 1);
    assert_eq!(entries_read(explain().env("CLSTASH_DIR", "imported")), 1);
    assert_eq!(
        entries_read(explain().env("CLSTASH_DIR", "new").env("CLSTASH_READ_DIRS", "cache")),
        1
    );

    // An earlier release wrote no labels.
    std::fs::remove_file(sandbox.path("cache/v1/labels")).unwrap();
    assert_eq!([(); 2].map(|()| entries_read(&mut explain())), [51, 1]);

    let line = sandbox.program("app", &["source", &source("", "N"), "build", "-DN=3"]);
    assert!(entries_read(&mut sandbox.under_run(&["--json"], &line)) <= 2);
    assert!(entries_read(&mut sandbox.clstash(["explain", "--last", "1"])) <= 1);
}
