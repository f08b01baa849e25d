//! `cache stats`, and the catalogue behind it.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use clstash::Size;
use clstash::testing::store::database::Database;
use serde_json::{Value, json};

use crate::common::fake::Fake;
use crate::common::{Run, Sandbox, assert_has, files_below};

/// All that the commands take from the catalogue.
fn history(sandbox: &Sandbox) -> Value {
    let mut stats = sandbox.json("cache stats");
    stats["disk"].take();
    json!([stats, sandbox.json("cache list"), sandbox.json("explain")])
}

fn with_history(sandbox: &Sandbox) {
    let slow = Fake::while_compiling(|| std::thread::sleep(Duration::from_millis(20)));
    let cache = sandbox.cache();
    for source in ["a", "a", "b", "__TIME__"] {
        slow.build(&cache, source);
    }
    sandbox.json("cache stats");
    sandbox.put(sandbox.fake_entry("b", 0), b"");
    sandbox.fake_build("b");
}

#[test]
fn builds_are_counted_by_reason_and_once_however_often_they_are_folded() {
    for sandbox in Sandbox::each_store() {
        with_history(&sandbox);
        let first = history(&sandbox);
        assert_eq!(first[0]["hits_by_tier"], json!({ "memory": 1, "local": 1 }));
        assert_eq!(first[0]["misses_by_reason"], json!({ "absent": 2, "damaged": 1 }));
        assert_eq!(first[0]["bypassed_by_reason"], json!({ "time-macro": 1 }));
        assert_eq!((&first[0]["entries"], &first[0]["misses"]), (&2.into(), &3.into()));
        assert_eq!(history(&sandbox), first);
        let text = sandbox.clstash(["cache", "stats"]).ok().stdout;
        assert_has(
            &text.split_whitespace().collect::<Vec<_>>().join(" "),
            "misses 3 (50%) absent 2",
        );
    }
}

#[test]
fn time_saved_is_the_build_time_less_the_load() {
    let sandbox = Sandbox::new();
    let id = sandbox.fake_entry("a", 0);
    let entry =
        clstash::testing::object::entry::Entry::open(id.key, sandbox.get(id).unwrap()).unwrap();
    let meta = clstash::testing::object::entry::Meta {
        build_time: Duration::from_secs(3600),
        ..entry.meta().clone()
    };
    sandbox.put(
        id,
        clstash::testing::object::entry::Entry::new(&meta, &entry.artifact().unwrap())
            .unwrap()
            .bytes(),
    );
    (0..2).for_each(|_| assert!(sandbox.fake_build("a").is_hit()));
    let saved = sandbox.json("cache stats")["saved_millis"].as_f64().unwrap();
    assert!((7e6..7.2e6).contains(&saved), "{saved}");
    assert_eq!(sandbox.json("cache list")["entries"][0]["saved_millis"], saved);
}

#[test]
fn a_deleted_garbled_or_busy_catalogue_changes_no_answer() {
    for sandbox in Sandbox::each_store() {
        with_history(&sandbox);
        let (expected, dir) = (history(&sandbox), sandbox.path("cache/v1/catalogue"));
        fs::remove_dir_all(&dir).unwrap();
        assert_eq!(history(&sandbox), expected);

        files_below(&dir).iter().for_each(|file| drop(sandbox.write(file, "garbage: ".repeat(99))));
        assert_eq!(history(&sandbox), expected);

        let root = Arc::clone(sandbox.cache().tiers().root().unwrap());
        let held = Database::new(root, "catalogue").open().expect("it was made anew");
        assert!(held.with(|db| Ok(db.len())).unwrap() > 0);
        assert_eq!(history(&sandbox), expected);
    }
}

#[test]
fn totals_outlast_the_journal_and_uses_do_where_they_were_folded() {
    let sandbox = Sandbox::new();
    let cache = sandbox.cache_with(|config| config.max_size = Size(1 << 20));
    let build =
        |source, times| (0..times).for_each(|_| drop(Fake::default().build(&cache, source)));
    for _ in 0..10 {
        build("folded", 100);
        sandbox.json("cache stats");
    }
    build("unfolded", 2000);
    let stats = sandbox.json("cache stats");
    assert_eq!((&stats["hits"], &stats["misses"]), (&2998.into(), &2.into()));
    assert!(stats["disk"].as_u64().unwrap() < 300_000, "{stats}");
    assert_eq!(sandbox.json("cache list")["entries"][1]["hits"], 999);
    fs::remove_dir_all(sandbox.path("cache/v1/catalogue")).unwrap();
    assert_eq!(sandbox.json("cache stats")["hits"], 2998);
}
