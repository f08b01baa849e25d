//! `clstash cache warm` and `clstash devices`, through the real executable.

mod reports;

use std::process::{Child, Stdio};

use clstash::testing::object::Kind;
use rustix::process::{Pid, Signal, kill_process};

use crate::common::app::source;
use crate::common::{Driver, Ran, Run, Sandbox, assert_has, files_below, fixture, wait_until};

/// Keeps the preprocessor busy for ever, in little memory.
pub fn endless_source() -> String {
    let levels = (1..48).map(|n| format!("#define L{n} L{0} L{0}\n", n - 1));
    format!("#define L0\n{}L47\n", levels.collect::<String>())
}

fn entries(sandbox: &Sandbox) -> usize {
    sandbox.cache().tiers().local().unwrap().list(Kind::Entry).unwrap().len()
}

pub fn workers(parent: &Child) -> Vec<Pid> {
    let list = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", parent.id()));
    list.unwrap().split_whitespace().filter_map(|it| Pid::from_raw(it.parse().ok()?)).collect()
}

#[test]
fn the_fixtures_warm_once_and_the_example_hits() {
    let sandbox = Sandbox::new();
    let warm = |flags: &[&str]| {
        let mut command = sandbox.clstash(["cache", "warm", "--json"]);
        command.arg(fixture("")).args(flags);
        command
    };
    let example = crate::common::executable().with_file_name("examples/gemm");
    assert_eq!(warm(&["--check"]).exits(1).counts(), [0, 10, 0, 0]);
    assert!(!sandbox.path("cache").exists());

    let cold = warm(&[]).ok();
    assert_eq!(cold.counts(), [0, 10, 0, 0]);
    assert_has(&cold.stderr, "succeeded with a log");
    assert!(!cold.stderr.contains("clstash: warning"), "{cold:#?}");
    let row = &cold.json()["programs"][1];
    assert_eq!((&row["name"], &row["outcome"]), (&"gemm.cl TILE=8 WORK=1".into(), &"miss".into()));
    assert!(row["key"].as_str().unwrap().len() == 64 && row["millis"].as_f64().unwrap() > 0.0);

    assert_eq!(warm(&[]).ok().counts(), [10, 0, 0, 0]);
    assert_eq!(warm(&["--check"]).ok().counts(), [10, 0, 0, 0]);
    assert_has(&sandbox.command(example).arg("--require-hit").ok().stdout, "the product is right");
}

#[test]
fn a_manifest_as_people_save_it_makes_the_applications_keys() {
    for sandbox in Sandbox::each_store() {
        let body = source("#include <b.h>", "A + B + (T)N");
        sandbox.write("é dir/a.h", "\u{feff}#define A 100\r\n");
        sandbox.write("é dir/inc/b.h", "#define B 20");
        sandbox.write("é dir/k.cl", format!("\u{feff}{body}"));
        sandbox.write("app/b.h", "#define B 20");
        let manifest = "\u{feff}[[program]]\r\nsources = ['a.h', 'k.cl']\r\noptions = '-I inc'\r\n\
                        matrix = { N = [1, 2], T = ['unsigned int'] }\r\n";
        sandbox.write("é dir/m.toml", manifest);
        let warm =
            sandbox.clstash(["cache", "warm", "é dir/m.toml", "--options", "-w", "--json"]).ok();
        let reply = sandbox
            .build(&format!("#define A 100\r\n{body}"), "-Iapp -DN=2 -D T=\"unsigned int\" -w");
        assert!(reply.outcome.is_hit() && reply.value == 122, "{reply:?}");
        assert_eq!(warm.json()["programs"][1]["key"].as_str(), reply.key.as_deref());
    }
}

#[test]
fn headers_beside_a_file_are_found_without_an_option() {
    let sandbox = Sandbox::new();
    let program = source("#include \"v.h\"", "V");
    sandbox.write("my kernels/k.cl", &program);
    sandbox.write("my kernels/v.h", "#define V 2");
    sandbox.write("installed/v.h", "#define V 2");
    sandbox.clstash(["cache", "warm", "my kernels"]).ok();
    let reply = sandbox.build(&program, "-I installed");
    assert!(reply.outcome.is_hit() && reply.value == 2, "{reply:?}");
}

#[test]
fn a_failure_prints_its_log_and_costs_one_program() {
    let sandbox = Sandbox::new();
    sandbox.write("src/a.cl", std::fs::read(fixture("kernels/fails.cl")).unwrap());
    sandbox.write("src/deep/b.cl", source("", "1"));
    sandbox.write("src/now.cl", source("", "sizeof(__TIME__)"));
    sandbox.write("src/.#b.cl", "an editor's file");
    let ran = sandbox.clstash(["cache", "warm", "src", "--jobs", "1"]).exits(1);
    for part in [
        "FAILED   a.cl",
        "miss     deep/b.cl",
        "bypass   now.cl",
        "0 hit, 1 missed, 1 bypassed, 1 failed",
    ] {
        assert_has(&ran.stdout, part);
    }
    assert_has(&ran.stderr, "undeclared_name");
    assert_eq!(entries(&sandbox), 1);
    sandbox.clstash(["cache", "warm", "src/now.cl", "--check"]).exits(1);
}

#[test]
fn a_miss_says_what_changed() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", source("", "N"));
    sandbox.clstash(["cache", "warm", "k.cl", "--options", "-DN=4"]).ok();
    let check = sandbox
        .clstash(["cache", "warm", "k.cl", "--options", "-DN=8", "--check", "--json"])
        .exits(1);
    assert_eq!(check.json()["programs"][0]["reason"], "option -DN=4 is now -DN=8");
}

#[test]
fn a_compiler_that_hangs_is_stopped_at_the_time_limit() {
    let sandbox = Sandbox::new();
    sandbox.write("endless.cl", endless_source());
    let ran = sandbox
        .clstash(["cache", "warm", "endless.cl", "endless.cl", "-j1", "--timeout", "1s", "--json"])
        .exits(1);
    assert_eq!(ran.counts(), [0, 0, 0, 2]);
    assert_has(&ran.stderr, "time limit of 1s");
}

#[test]
fn a_compiler_that_swells_is_stopped_at_the_memory_limit() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    // Each level is expanded whole, in memory, before the next is begun.
    let nested = "TWICE(".repeat(40) + "x" + &")".repeat(40);
    sandbox.write("swells.cl", format!("#define TWICE(x) x x\n{nested}\n"));
    sandbox.write("k.cl", source("", "1"));
    let mut warm = sandbox.clstash(["cache", "warm", "swells.cl", "k.cl", "-j1", "--json"]);
    let ran = warm.args(["--max-memory", "400MiB"]).exits(1);
    assert_eq!(ran.counts(), [0, 1, 0, 1]);
    assert_has(&ran.stderr, "memory limit of 400 MiB");
}

#[test]
fn the_largest_programs_start_first_and_the_report_keeps_the_order_given() {
    let sandbox = Sandbox::new();
    sandbox.write("src/a.cl", "#error small");
    sandbox.write("src/b.cl", endless_source());
    sandbox.write("src/c.cl", endless_source() + " ");
    let ran = sandbox.clstash(["cache", "warm", "src", "-j2", "--timeout=1s", "--json"]).exits(1);
    assert_has(ran.stderr.lines().find(|line| line.contains(".cl on ")).unwrap(), "time limit");
    assert!(!ran.stderr.starts_with("clstash: a.cl"), "{ran:#?}");
    assert_eq!(ran.json()["programs"][0]["name"], "a.cl");
}

#[test]
fn a_compiler_that_crashes_costs_one_program() {
    let sandbox = Sandbox::new();
    sandbox.write("crash.cl", "#pragma clang __debug crash\n");
    sandbox.write("k.cl", source("", "1"));
    let ran = sandbox.clstash(["cache", "warm", "crash.cl", "k.cl", "-j1", "--json"]).exits(1);
    assert_eq!(ran.counts(), [0, 1, 0, 1]);
    assert_has(&ran.stderr, "the compiler crashed");
}

#[test]
fn ctrl_c_keeps_what_is_finished_and_leaves_no_worker() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", source("", "1"));
    sandbox.write("endless.cl", endless_source());
    sandbox.write("tmp/keep", "");
    let mut warm = sandbox.clstash(["cache", "warm", "k.cl", "endless.cl", "-j1"]);
    let output = std::fs::File::create(sandbox.path("output")).unwrap();
    let warm = warm
        .env("TMPDIR", sandbox.path("tmp"))
        .stdout(output)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let printed = || std::fs::read_to_string(sandbox.path("output")).unwrap();
    wait_until("the second program starts", || {
        printed().contains("k.cl") && !workers(&warm).is_empty()
    });
    let running = workers(&warm);
    kill_process(Pid::from_child(&warm), Signal::INT).unwrap();
    assert_has(
        &Ran::expect(warm.wait_with_output().unwrap(), 130).stderr,
        "interrupted with 1 to go",
    );
    assert_has(&printed(), "0 hit, 1 missed");
    assert!(running.into_iter().all(|pid| rustix::process::test_kill_process(pid).is_err()));
    assert_eq!(files_below(&sandbox.path("tmp")).len(), 1);
    assert!(sandbox.build(&source("", "1"), "").outcome.is_hit());
}

#[test]
fn progress_shows_on_a_terminal_alone() {
    let sandbox = Sandbox::new().env("TERM", "xterm").env("CLSTASH", crate::common::executable());
    sandbox.write("k.cl", source("", "1"));
    let terminal =
        sandbox.command("script").args(["-qec", "\"$CLSTASH\" cache warm k.cl", "/dev/null"]).ok();
    assert_has(&terminal.stdout, "warming 0/1");
    assert_eq!(sandbox.clstash(["cache", "warm", "k.cl"]).ok().stderr, "");
}

#[test]
fn every_device_is_warmed_unless_some_are_chosen() {
    let sandbox = Sandbox::new().env("POCL_DEVICES", "basic pthread pthread");
    sandbox.write("k.cl", source("", "1"));
    sandbox.write("m.toml", "[[program]]\nsources = ['k.cl']\ndevices = ['gpu', 'name=pthread']");
    let warm = |arguments: &[&str]| {
        sandbox.clstash(["cache", "warm", "--json"]).args(arguments).ok().counts()
    };
    assert_eq!(warm(&["m.toml"]), [1, 1, 0, 0]);
    assert_eq!(warm(&["k.cl", "--device", "1", "--device", "cpu,index=2"]), [2, 0, 0, 0]);
    assert_eq!(warm(&["k.cl"]), [2, 1, 0, 0]);
    assert_eq!(entries(&sandbox), 2);
    sandbox.clstash(["cache", "warm", "m.toml", "--device", "basic", "--check"]).exits(2);
}

#[test]
fn wrong_usage_exits_with_2_and_names_the_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", source("", "1"));
    sandbox.write("m.toml", "[[program]]\nsources = ['k.cl']\noptoins = ''");
    sandbox.write("empty/notes.txt", "");
    for (arguments, cause) in [
        (&["m.toml"][..], "m.toml, line 3: unknown field `optoins`"),
        (&["absent.cl"], "absent.cl: No such file"),
        (&["empty"], "no .cl or .spv file"),
        (&["k.cl", "--device", "gpu"], "no device matches \"gpu\""),
        (&["k.cl", "--jobs", "0"], "--jobs"),
        (&[], "FILE|DIR|MANIFEST"),
    ] {
        assert_has(&sandbox.clstash(["cache", "warm"]).args(arguments).exits(2).stderr, cause);
    }
    for (name, value) in [("CLSTASH_MODE", "read-only"), ("CLSTASH_MAX_SIZE", "lots")] {
        assert_has(
            &sandbox.clstash(["cache", "warm", "k.cl"]).env(name, value).exits(2).stderr,
            name,
        );
    }
}

#[test]
fn a_program_that_cannot_be_stored_is_a_failure() {
    let sandbox = Sandbox::new().env("CLSTASH_MAX_SIZE", "10kB");
    sandbox.write("k.cl", source("", "1"));
    assert_has(&sandbox.clstash(["cache", "warm", "k.cl"]).exits(1).stdout, "was not stored");
}

#[test]
fn platforms_without_devices_are_passed_over() {
    let sandbox = Sandbox::new();
    for name in ["pocl.icd", "rusticl.icd"] {
        sandbox.write(
            format!("vendors/{name}"),
            std::fs::read(format!("/etc/OpenCL/vendors/{name}")).unwrap(),
        );
    }
    let listed = sandbox
        .clstash(["devices", "--json"])
        .env("OCL_ICD_VENDORS", sandbox.path("vendors"))
        .ok()
        .json();
    let [device] = &listed["devices"].as_array().unwrap()[..] else { panic!("{listed}") };
    assert_eq!((&device["index"], &device["type"]), (&0.into(), &"cpu".into()));
    assert_has(&sandbox.clstash(["devices"]).ok().stdout, device["name"].as_str().unwrap());
}

#[test]
fn without_a_device_or_a_loader_it_says_what_to_install() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", source("", "1"));
    sandbox.write("lib/libOpenCL.so.1", "not a library");
    for arguments in [&["devices"][..], &["cache", "warm", "k.cl"]] {
        let stderr = |name, value| sandbox.clstash(arguments).env(name, value).exits(2).stderr;
        assert_has(&stderr("OCL_ICD_VENDORS", sandbox.path("lib")), "apt install pocl-opencl-icd");
        assert_has(
            &stderr("LD_LIBRARY_PATH", sandbox.path("lib")),
            "apt install ocl-icd-libopencl1",
        );
    }
}

/// Two trees with the same relative paths, and a file that is named from the starting directory.
fn a_worker_keeps_nothing_from_one_program_to_the_next(sandbox: &Sandbox, device: &str) {
    let program = source("#include \"v.h\"", "V");
    for (dir, value) in [("a", 1), ("b", 2), (".", 3)] {
        sandbox.write(format!("{dir}/inc/v.h"), format!("#define V {value}\n"));
        sandbox.write(format!("{dir}/k.cl"), &program);
        sandbox
            .write(format!("{dir}/m.toml"), "[[program]]\nsources = ['k.cl']\noptions = '-I inc'");
    }
    let arguments =
        ["cache", "warm", "a/m.toml", "b/m.toml", "m.toml", "-j1", "--json", "--device"];
    assert_eq!(sandbox.clstash(arguments).arg(device).ok().counts(), [0, 3, 0, 0]);
    for (options, value) in [("-I a/inc", 1), ("-I b/inc", 2), ("-I inc", 3)] {
        let reply = sandbox.build(&program, options);
        assert!(reply.outcome.is_hit() && reply.value == value, "{reply:?}");
    }
}

#[test]
fn one_worker_builds_each_tree_from_its_own_headers() {
    a_worker_keeps_nothing_from_one_program_to_the_next(&Sandbox::new(), "cpu");
    a_worker_keeps_nothing_from_one_program_to_the_next(
        &Sandbox::new().driver(Driver::Pocl7),
        "cpu",
    );
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_nvidia_one_worker_builds_each_tree_from_its_own_headers() {
    a_worker_keeps_nothing_from_one_program_to_the_next(
        &Sandbox::new().driver(Driver::Nvidia),
        "gpu",
    );
}
