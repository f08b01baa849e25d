//! No fault of the cache fails a build. `tests/suite/stores` has kills, forks and busy databases.

use std::process::Command;

use clstash::{Outcome, Size, Tier};

use crate::common::app::source;
use crate::common::fake::{self, Fake};
use crate::common::{Run, Sandbox, assert_has, files_below};

/// With the role `full`, fills the disk first.
fn build_thrice() {
    fake::act(|cache, role| {
        if role == "full" {
            fake::fill_disk("cache/filler");
        }
        (0..3).for_each(|n| assert!(Fake::padded(9000).build(cache, &n.to_string()).is_miss()));
    });
}

/// Checks that the builds print nothing unless asked, and then one warning.
#[track_caller]
fn assert_warns(mut command: Command, warning: &str) {
    assert_eq!(command.ok().stderr, "");
    let printed = command.env("CLSTASH_LOG", "warn").ok().stderr;
    assert_has(&printed, warning);
    assert_eq!(printed.lines().count(), 1, "{printed}");
}

#[test]
fn a_read_only_directory_costs_one_warning() {
    build_thrice();
    for sandbox in Sandbox::each_store() {
        sandbox.fake_entry("other", 0);
        assert_warns(sandbox.read_only(&sandbox.actor("")), "Read-only file system");
    }
}

#[test]
fn no_home_costs_one_warning() {
    build_thrice();
    for sandbox in Sandbox::each_store() {
        let mut homeless = sandbox.actor("");
        homeless.env_remove("HOME").env_remove("CLSTASH_DIR");
        assert_warns(homeless, "set CLSTASH_DIR");
    }
}

#[test]
fn a_full_disk_costs_one_warning() {
    build_thrice();
    for sandbox in Sandbox::each_store() {
        let warning = if sandbox.store() == "dir" { "No space left" } else { "the disk is full" };
        assert_warns(sandbox.on_own_disk("1m", &sandbox.actor("full")), warning);
    }
}

#[test]
fn a_file_in_the_directorys_place_costs_one_warning() {
    build_thrice();
    for sandbox in Sandbox::each_store() {
        let file = sandbox.write("cache", "mine");
        assert_warns(sandbox.actor(""), "cache");
        assert_eq!(std::fs::read(file).unwrap(), b"mine");
    }
}

#[test]
fn a_garbage_database_costs_one_warning_and_is_repaired() {
    build_thrice();
    let sandbox = Sandbox::new().env("CLSTASH_STORE", "sled");
    sandbox.fake_entry("other", 0);
    for file in files_below(&sandbox.path("cache/v1/sled")) {
        sandbox.write(file, "garbage: ".repeat(999));
    }
    assert_warns(sandbox.actor(""), "verify --repair");
    assert_has(&sandbox.clstash(["cache", "verify"]).exits(1).stdout, "database is damaged");
    sandbox.clstash(["cache", "verify", "--repair"]).ok();
    assert!(sandbox.fake_build("a").is_miss() && sandbox.fake_build("a").is_hit());
}

#[test]
fn a_real_kernel_hits_in_a_read_only_cache_and_another_builds() {
    for sandbox in Sandbox::each_store() {
        let build = |value| sandbox.read_only(&sandbox.app(&source("", value), "")).ok().reply();
        sandbox.build(&source("", "1"), "").missed(1, "");
        build("1").hit(1);
        build("2").missed(2, "the source changed");
    }
}

#[test]
fn ten_times_the_limit_keeps_the_disk_near_it_and_what_is_in_use() {
    const LIMIT: u64 = 1 << 20;
    for sandbox in Sandbox::each_store() {
        let cache = sandbox.cache_with(|config| config.max_size = Size(LIMIT));
        let (driver, held) = (Fake::padded(50_000), cache.hold().unwrap());
        for n in 0..210 {
            driver.build(&cache, &n.to_string());
            // Served from memory, which must count as a use on disk too.
            driver.build(&cache, "favourite");
            let used = clstash::testing::store::disk_use(&sandbox.path("cache"));
            assert!(used < LIMIT + LIMIT / 5, "{used} in {}", sandbox.store());
        }
        drop(held);
        let hits = ["favourite", "209", "0"].map(|it| driver.build(&sandbox.cache(), it).is_hit());
        assert_eq!(hits, [true, true, false]);
    }
}

#[test]
fn the_memory_tier_keeps_to_its_size_by_least_recent_use() {
    let sandbox = Sandbox::new();
    let cache = sandbox.cache_with(|config| config.memory_size = Size(350_000));
    let in_memory =
        |source, size| Fake::padded(size).build(&cache, source) == Outcome::Hit(Tier::Memory);
    for source in ["a", "b", "c", "a", "d"] {
        in_memory(source, 100_000);
    }
    assert!(!in_memory("huge", 400_000) && !in_memory("huge", 400_000));
    assert_eq!(["a", "c", "d", "b"].map(|it| in_memory(it, 100_000)), [true, true, true, false]);
}
