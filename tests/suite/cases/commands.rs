//! `cache list`, `verify`, `prune` and `clear`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use clstash::testing::base::key::{Digest, Key};
use clstash::testing::object::ObjectId;
use serde_json::{Value, json};

use super::local;
use crate::common::fake::{self, Fake};
use crate::common::{Run, Sandbox, assert_has, files_below};

const READERS: [&str; 5] =
    ["cache list", "cache stats", "cache verify", "explain", "cache prune --dry-run"];
const WRITERS: [&str; 3] = ["cache verify --repair", "cache prune", "cache clear"];

fn pin(sandbox: &Sandbox, id: ObjectId) {
    sandbox.cache().tiers().root().unwrap().pin(id.key).unwrap();
}

#[test]
fn the_list_tells_each_entrys_program_and_uses_most_recent_first() {
    for sandbox in Sandbox::each_store() {
        let build = |source, options| {
            Fake::default().build_for(&sandbox.cache(), source, options, &["a \"GPU\"\x1b[2J"]);
        };
        build("kernel void first() {}", "-D N=4");
        build("kernel void second() {}", "");
        build("kernel void first() {}", "-D N=4");
        let listed = sandbox.json("cache list");
        let shown = |at: usize| {
            json!(["name", "options", "hits", "device"].map(|name| &listed["entries"][at][name]))
        };
        assert_eq!(shown(0), json!(["first", ["-DN=4"], 1, "a \"GPU\"\x1b[2J"]));
        assert_eq!(shown(1), json!(["second", [], 0, "a \"GPU\"\x1b[2J"]));
        let table = sandbox.clstash(["cache", "list"]).ok().stdout;
        assert!(table.lines().count() == 3 && table.contains("-DN=4") && !table.contains('\x1b'));
    }
}

#[test]
fn a_long_list_is_whole_and_its_slow_reader_keeps_no_application_waiting() {
    // More than are read while the store is held once.
    const MANY: usize = 1100;
    let sandbox = Sandbox::new().env("CLSTASH_STORE", "sled");
    let oldest = sandbox.fake_entry("kernel void oldest() {}", 0);
    let cache = sandbox.cache();
    let held = local(&cache).hold().unwrap();
    for number in 1..MANY {
        let id = ObjectId::entry(Key(Digest::of(&number.to_le_bytes())));
        local(&cache).put(id, b"garbage").unwrap();
    }
    drop(held);

    let table = sandbox.clstash(["cache", "list"]).ok().stdout;
    assert_eq!(table.lines().count(), 1 + MANY);
    assert_has(table.lines().last().unwrap(), "oldest");
    assert_eq!(sandbox.json("cache show oldest")["entries"][0]["key"], oldest.key.to_string());

    let mut command = sandbox.clstash(["cache", "list", "--json"]);
    let mut lister = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(lister.stdout.take().unwrap());
    // It has begun, and the rest is more than a pipe holds.
    output.fill_buf().unwrap();
    local(&cache).put(oldest, b"garbage").unwrap();
    assert!(lister.try_wait().unwrap().is_none());
    let listed: Value = serde_json::from_reader(output).unwrap();
    assert!(lister.wait().unwrap().success());
    assert_eq!(listed["entries"].as_array().unwrap().len(), MANY);
    assert_eq!(listed["entries"][MANY - 1]["key"], oldest.key.to_string());
    assert_eq!(listed["entries"][0]["state"], "unreadable");
}

#[test]
fn no_command_makes_a_cache_that_is_not_there() {
    for sandbox in Sandbox::each_store() {
        READERS.iter().chain(&WRITERS).for_each(|command| drop(sandbox.json(command)));
        assert!(!sandbox.path("cache").exists());
        sandbox.write("cache/notes", "");
        READERS.iter().chain(&WRITERS).for_each(|command| drop(sandbox.json(command)));
        assert!(!sandbox.path("cache/v1").exists());
    }
}

#[test]
fn a_read_only_cache_answers_as_a_writable_one_and_refuses_changes() {
    for sandbox in Sandbox::each_store() {
        (0..2).for_each(|_| _ = sandbox.fake_entry("a", 20_000));
        sandbox.json("cache stats");
        sandbox.fake_entry("a", 20_000);
        let on_mount =
            |command: &str| sandbox.read_only(sandbox.clstash(command.split(' ')).arg("--json"));
        assert_eq!(on_mount("cache stats").ok().json()["hits"], 2);
        for command in READERS.into_iter().filter(|command| *command != "cache stats") {
            assert_eq!(on_mount(command).ok().json(), sandbox.json(command), "{command}");
        }
        assert_has(&on_mount("cache prune --max-size 0").exits(1).stderr, "Read-only");
        assert_has(&on_mount("cache clear").exits(1).stderr, "Read-only");
        for command in WRITERS {
            sandbox.clstash(command.split(' ')).env("CLSTASH_MODE", "read-only").exits(2);
        }
        assert_eq!(sandbox.entries().len(), 1);
    }
}

#[test]
fn verify_names_damage_and_repair_removes_only_that() {
    for sandbox in Sandbox::each_store() {
        let [sound, cut] = ["a", "b"].map(|source| sandbox.fake_entry(source, 0));
        assert_eq!(sandbox.json("cache verify")["sound"], 4);
        let recipe = sandbox.json("cache list")["entries"][0]["recipe"].as_str().unwrap().parse();
        let recipe = ObjectId::recipe(recipe.unwrap());
        sandbox.put(cut, &sandbox.get(cut).unwrap()[..99]);
        sandbox.put(recipe, b"garbage");
        let found = sandbox.clstash(["cache", "verify"]).exits(1);
        assert_has(&found.stdout, &format!("{cut}: it has been cut short"));
        assert_has(&found.stdout, &format!("{recipe}: it is not in clstash's format"));
        assert_has(&found.stderr, "--repair");
        assert_eq!(sandbox.json("cache list")["entries"][0]["state"], "unreadable");
        assert_eq!(sandbox.json("cache verify --repair")["damaged"].as_array().unwrap().len(), 2);
        assert_eq!(sandbox.json("cache verify")["sound"], 2);
        assert_eq!(sandbox.entries(), [sound]);
    }
}

#[test]
fn repair_removes_a_fifo_under_an_entrys_name_without_waiting_on_it() {
    let sandbox = Sandbox::new();
    let path = format!("cache/v1/{}", sandbox.fake_entry("a", 0));
    std::fs::remove_file(sandbox.path(&path)).unwrap();
    sandbox.command("mkfifo").arg(&path).ok();
    assert_has(&sandbox.json("cache verify --repair").to_string(), "not a regular file");
    assert_eq!(sandbox.entries(), []);
}

#[test]
fn newer_formats_are_reported_and_never_removed() {
    for sandbox in Sandbox::each_store() {
        let id = sandbox.fake_entry("a", 0);
        let (newer, later) = (sandbox.make_newer(id), sandbox.write("cache/v2/entries/x", "2"));
        assert_eq!(sandbox.json("cache verify --repair")["newer"][0]["object"], id.to_string());
        sandbox.json("cache prune --max-size 0");
        sandbox.json("cache prune --older-than 0 --absent-devices");
        assert_eq!(sandbox.get(id), Some(newer));
        assert_has(&sandbox.clstash(["cache", "list"]).ok().stdout, "needs a newer clstash");
        sandbox.json("cache clear");
        assert!(later.exists());
    }
}

#[test]
fn pruning_by_size_takes_the_least_recently_used_and_pinned_entries_last() {
    for sandbox in Sandbox::each_store() {
        let [pinned, used, _, _, last] =
            ["a", "b", "c", "d", "e"].map(|it| sandbox.fake_entry(it, 100_000));
        pin(&sandbox, pinned);
        sandbox.fake_entry("b", 100_000);
        assert_eq!(sandbox.json("cache prune")["entries"], 0);
        assert_eq!(sandbox.json("cache prune --max-size 350k --dry-run")["entries"], 2);
        assert_eq!(sandbox.entries().len(), 5);
        assert!(sandbox.json("cache prune --max-size 350k")["freed"].as_u64().unwrap() >= 200_000);
        assert!([pinned, used, last].iter().all(|id| sandbox.get(*id).is_some()));
        sandbox.json("cache prune --older-than 0 --absent-devices");
        assert_eq!(sandbox.entries(), [pinned]);
        sandbox.json("cache prune --max-size 0");
        assert_eq!(sandbox.entries(), []);
    }
}

#[test]
fn pruning_by_age_goes_by_the_last_use() {
    for sandbox in Sandbox::each_store() {
        let [old, renewed] = ["a", "b"].map(|source| sandbox.fake_entry(source, 0));
        assert_eq!(sandbox.json("cache prune --older-than 1d")["entries"], 0);
        let between = SystemTime::now();
        std::thread::sleep(Duration::from_millis(1000));
        sandbox.fake_build("b");
        let cache = sandbox.cache();
        let _held = cache.hold().unwrap();
        let local = (cache.tiers().root().unwrap(), super::local(&cache));
        let (max_size, older_than) = (cache.config().max_size, between.elapsed().ok());
        let pruning =
            clstash::testing::cli::catalogue::Pruning { max_size, older_than, devices: None };
        let removed =
            clstash::testing::cli::catalogue::Catalogue::new(local).to_remove(&pruning).unwrap();
        let is_removed = |id| removed.iter().any(|object| object.id == id);
        assert!(is_removed(old) && !is_removed(renewed));
    }
}

#[test]
fn absent_devices_are_not_pruned_where_no_driver_answers() {
    let sandbox = Sandbox::new();
    sandbox.fake_entry("a", 0);
    let mut prune = sandbox.clstash(["cache", "prune", "--absent-devices"]);
    assert_has(
        &prune.env("OCL_ICD_VENDORS", sandbox.path("cache")).exits(2).stderr,
        "no OpenCL device",
    );
    assert_eq!(sandbox.entries().len(), 1);
}

#[test]
fn a_full_disk_can_be_looked_at_pruned_and_cleared() {
    fake::act(|cache, _| {
        let driver = Fake::padded(500_000);
        (0..16).for_each(|n| drop(driver.build(cache, &n.to_string())));
        let clstash = |command: &str| {
            let mut clstash = std::process::Command::new(crate::common::executable());
            clstash.args(command.split(' ')).arg("--json").ok().json()
        };
        fake::fill_disk("cache/filler");
        assert_eq!(clstash("cache stats")["misses"], 16);
        assert_eq!(clstash("cache prune --max-size 1.2M")["entries"], 14);
        assert!(driver.build(cache, "new").is_miss() && cache.fault().is_none());
        fake::fill_disk("cache/more filler");
        assert!(clstash("cache clear")["freed"].as_u64().unwrap() > 1_500_000);
    });
    for sandbox in Sandbox::each_store() {
        sandbox.on_own_disk("16m", &sandbox.actor("")).ok();
    }
}

#[test]
fn clearing_empties_both_stores_and_leaves_what_clstash_did_not_make() {
    let sandbox = Sandbox::new();
    pin(&sandbox, sandbox.fake_entry("a", 0));
    let sandbox = sandbox.env("CLSTASH_STORE", "sled");
    sandbox.fake_entry("a", 0);
    sandbox.json("cache stats");
    let foreign = ["notes", "v1/notes", "v1/entries/notes"]
        .map(|it| sandbox.write(format!("cache/{it}"), "mine"));
    sandbox.json("cache clear");
    let mut left = files_below(&sandbox.path("cache"));
    assert!(foreign.iter().all(|file| left.contains(file)));
    left.retain(|it| {
        !foreign.contains(it) && it.extension().is_none_or(|it| it != "lock" && it != "TAG")
    });
    assert!(left.is_empty(), "{left:?}");
}
