//! The commands and slips that users of other caches bring with them.

use serde_json::json;

use crate::common::app::source;
use crate::common::fake::Fake;
use crate::common::{Run, Sandbox, assert_has};

impl Sandbox {
    #[track_caller]
    fn text(&self, words: &str) -> String {
        self.clstash(words.split(' ')).ok().stdout
    }

    fn fake_program(&self, name: &str, options: &str, devices: &[&'static str]) -> String {
        let source = format!("kernel void {name}() {{}}");
        let build = Fake::default().build_for(&self.cache(), &source, options, devices);
        build.devices[0].key().unwrap().to_string()
    }
}

#[test]
fn show_gives_an_entrys_facts_launches_log_and_recipe() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", source("#warning mind\n#include \"v.h\"", "V"));
    sandbox.write("inc/v.h", "#define V 7");
    let manifest = "[[program]]\nname = 'blur'\nsources = ['k.cl']\noptions = '-I inc -D N=4'\n\
                    launches = [{ kernel = 'k', global = [64], local = [8] }]";
    sandbox.write("clstash.toml", manifest);
    let warmed = sandbox.json("cache warm clstash.toml");
    let key = warmed["programs"][0]["key"].as_str().unwrap();

    let plain = sandbox.text(&format!("cache show {}", &key[..8]));
    for part in [key, "blur", "-DN=4", "inc/v.h", "k in groups of 8x1x1", "platform", "mind"] {
        assert_has(&plain, part);
    }
    assert!(!plain.contains("#define V 7"));
    assert_has(&sandbox.text("cache show blur --source"), "inc/v.h ---\n#define V 7\n");
    let shown = &sandbox.json("cache show blur --source")["entries"][0];
    assert_eq!(shown["kernels"], json!(["k"]));
    assert_has(shown["sources"][0]["text"].as_str().unwrap(), "out[0] = V;");
    assert_has(&sandbox.clstash(["cache", "show", "blu"]).exits(1).stderr, "no entry has");
}

#[test]
fn remove_takes_a_key_or_a_name_and_leaves_what_others_need() {
    for sandbox in Sandbox::each_store() {
        let first = sandbox.fake_program("blur", "", &["one", "two"]);
        sandbox.fake_program("blur", "-DN=2", &["one"]);
        let kept = sandbox.fake_program("blur_wide", "", &["one"]);
        sandbox.json("cache pin");
        let removed = |wanted: &str| {
            let report = sandbox.json(&format!("cache remove {wanted}"));
            json!([report["entries"], report["recipes"]])
        };
        assert_eq!(removed(&first[..12]), json!([1, 0]));
        assert_eq!(removed("blur"), json!([2, 2]));
        assert_eq!(sandbox.entries()[0].key.to_string(), kept);
        assert_eq!(sandbox.cache().tiers().root().unwrap().pins().unwrap().len(), 2);
        for wanted in ["blur", "", &kept[..1]] {
            sandbox.clstash(["cache", "remove", wanted]).exits(1);
        }
        assert_eq!(sandbox.entries().len(), 1);
    }
}

#[test]
fn zero_starts_the_counts_afresh_and_keeps_the_entries() {
    let sandbox = Sandbox::new();
    let counts = |words| {
        let stats = sandbox.json(words);
        json!([stats["entries"], stats["hits"], stats["misses"]])
    };
    assert_eq!(counts("cache stats --zero"), json!([0, 0, 0]));
    assert!(!sandbox.path("cache").exists());
    (0..3).for_each(|_| drop(sandbox.fake_build("a")));
    assert_eq!(counts("cache stats"), json!([1, 2, 1]));
    assert_eq!(counts("cache stats --zero"), json!([1, 0, 0]));
    sandbox.fake_build("a");
    assert_eq!(counts("cache stats"), json!([1, 1, 0]));
}

#[test]
fn dir_prints_the_path_alone() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.text("cache dir"), format!("{}\n", sandbox.path("cache").display()));
}

#[test]
fn config_says_where_each_value_came_from_and_hides_secrets() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("c.toml", "max-size = '1 GiB'\nmode = 'off'\ntoken = 'hunter2'");
    let sandbox = sandbox
        .env("CLSTASH_CONFIG", &file)
        .env("CLSTASH_MODE", "read-only")
        .env("CLSTASH_READ_TOKEN", "hunter2")
        .env("CLSTASH_REMOTE", "https://me:hunter2@127.0.0.1/c?key=hunter2");
    let report = sandbox.json("config --store sled");
    let setting = |name: &str| {
        let row = report["settings"].as_array().unwrap().iter().find(|row| row["name"] == name);
        json!([row.unwrap()["value"], row.unwrap()["source"]])
    };
    assert_eq!(setting("max_size"), json!(["1 GiB", "file"]));
    assert_eq!(setting("mode"), json!(["read-only", "variable"]));
    assert_eq!(setting("store"), json!(["sled", "flag"]));
    assert_eq!(setting("ca_file"), json!([null, "default"]));
    assert_eq!(setting("remote"), json!(["https://hidden@127.0.0.1/c?hidden", "variable"]));
    assert_has(&sandbox.text("config"), file.to_str().unwrap());
    for words in ["config", "config --json", "config --remote http://me:1/hunter2@127.0.0.1"] {
        assert!(!sandbox.text(words).contains("hunter2"), "{words}");
    }
}

#[test]
fn a_command_or_compiler_option_in_the_wrong_place_is_pointed_to_the_right_one() {
    let sandbox = Sandbox::new();
    let refusal = |words: &str| sandbox.clstash(words.split(' ')).exits(2).stderr;
    assert_has(&refusal("warm k.cl"), "`clstash cache warm`");
    assert_has(&refusal("stats"), "`clstash cache stats`");
    assert_has(&refusal("cache clean"), "`clstash cache clear`");
    for words in ["cache warm k.cl -DN=4", "cache warm -I inc k.cl", "explain k.cl -cl-mad-enable"]
    {
        assert_has(&refusal(words), "go in --options");
    }
    assert!(!refusal("cache list -D").contains("--options"));
}

#[test]
fn a_mistyped_variable_gets_one_warning_with_the_name_meant() {
    let sandbox = Sandbox::new().env("CLSTASH_MAXSIZE", "1G").env("CLSTASH_PORT", "tcp://x");
    sandbox.write("k.cl", source("", "1"));
    assert_eq!(
        sandbox.clstash(["cache", "warm", "--check", "k.cl"]).exits(1).stderr,
        "clstash: warning: CLSTASH_MAXSIZE is not a setting, and has no effect; did you mean \
         CLSTASH_MAX_SIZE?\n"
    );
}

#[test]
fn a_table_fits_the_terminal_and_is_whole_in_a_pipe() {
    let sandbox = Sandbox::new().env("CLSTASH", crate::common::executable());
    let options = format!("-DLONG={}", "宽".repeat(100));
    let key = sandbox.fake_program(&"n".repeat(90), &options, &["fake"]);
    assert_has(&sandbox.text("cache list"), &options);
    let mut terminal = sandbox.command("script");
    terminal.args([
        "-qec",
        "stty cols 100 rows 20; \"$CLSTASH\" cache list 2>/dev/null",
        "/dev/null",
    ]);
    let shown = terminal.ok().stdout;
    let width = |line: &str| line.chars().map(|it| if it == '宽' { 2 } else { 1 }).sum::<usize>();
    assert!(shown.lines().all(|line| width(line) <= 100), "{shown}");
    for part in [&key[..12], "nnnn…", "-DLONG=宽"] {
        assert_has(&shown, part);
    }
}

#[test]
fn an_escape_sequence_in_a_name_is_never_printed_raw() {
    let sandbox = Sandbox::new().env("CLSTASH_LOG", "info");
    let name = "a\x1b[2Jb.cl";
    sandbox.write(name, source("#warning \x1b[2J", "1"));
    for arguments in [
        &["cache", "warm", name][..],
        &["cache", "list"],
        &["cache", "show", name, "--source"],
        &["explain"],
        &["explain", name],
    ] {
        let ran = sandbox.clstash(arguments).ok();
        assert_has(&ran.stdout, r"a\u{1b}[2Jb.cl");
        assert!(!ran.stdout.contains('\x1b') && !ran.stderr.contains('\x1b'), "{ran:?}");
    }
}

#[test]
fn entries_for_another_driver_are_named_with_the_command_that_rebuilds_them() {
    const REBUILD: &str = "`clstash cache warm --recorded`";
    let sandbox = Sandbox::new();
    sandbox.fake_program("k", "", &["old card"]);
    let listed = sandbox.clstash(["cache", "list"]).ok();
    assert_has(&listed.stdout, "doesn't fit");
    assert_has(&listed.stderr, "1 entry doesn't fit this machine; it is for old card");
    assert_has(&listed.stderr, REBUILD);
    assert_has(&sandbox.text("doctor"), &format!("To mend it: {REBUILD}"));
    sandbox.text("cache export b.tar.zst");
    let imported = sandbox.clstash(["cache", "import", "b.tar.zst", "--dir", "other"]).ok();
    assert_has(&imported.stderr, REBUILD);

    sandbox.text("cache warm --recorded");
    let entries = &sandbox.json("cache list")["entries"];
    assert_eq!([&entries[0]["fits"], &entries[1]["fits"]], [true, false]);
    assert_has(&sandbox.clstash(["cache", "list"]).ok().stderr, "prune --absent-devices");
}

#[test]
fn doctor_gives_a_remedy_for_an_absent_directory_and_a_mistyped_variable() {
    let sandbox = Sandbox::new();
    let absent = sandbox.path("absent");
    let sandbox = sandbox.env("CLSTASH_READ_DIRS", absent).env("CLSTASH_MAXSIZE", "1G");
    let report = sandbox.clstash(["doctor"]).env("OCL_ICD_VENDORS", "none.icd").exits(1).stdout;
    assert_has(&report, "it does not exist\n         To mend it: mount it");
    assert_has(&report, "To mend it: set CLSTASH_MAX_SIZE");
    assert_has(&report, "no OpenCL device was found\n         To mend it: Install your GPU's");
}
