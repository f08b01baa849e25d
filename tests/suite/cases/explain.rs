//! `clstash explain`.

use serde_json::{Value, json};

use crate::common::app::source;
use crate::common::fake::Fake;
use crate::common::{Run, Sandbox, assert_has};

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
