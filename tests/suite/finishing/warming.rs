//! `cache warm` leaves PoCL nothing to compile at the first launch.

use crate::common::app::source;
use crate::common::{Driver, Run, Sandbox, assert_has, files_below};

const MANIFEST: &str = "[[program]]\nsources = ['k.cl']\n";

fn both_pocls() -> impl Iterator<Item = Sandbox> {
    [Driver::Pocl, Driver::Pocl7].into_iter().map(|driver| Sandbox::new().driver(driver))
}

#[test]
fn a_manifests_launch_sizes_are_generated_for_their_own_kernel_alone() {
    for sandbox in both_pocls() {
        let program = source("kernel void other(global int *x) { x[0] = 0; }", "7");
        sandbox.write("k.cl", &program);
        sandbox.write("plain.toml", MANIFEST);
        sandbox.clstash(["cache", "warm", "plain.toml"]).ok();
        let plain = sandbox.app(&program, "").env("CLSTASH_MODE", "read-only").ok().reply();
        assert!(plain.outcome.is_hit() && plain.compiled_at_launch, "{plain:?}");

        sandbox.write(
            "sized.toml",
            format!("{MANIFEST}launches = [{{ kernel = 'k', global = [1] }}]"),
        );
        assert_has(&sandbox.clstash(["cache", "warm", "sized.toml"]).ok().stdout, "finished k.cl");
        let finished = sandbox.build(&program, "");
        assert!(finished.outcome.is_hit() && !finished.compiled_at_launch, "{finished:?}");
        assert_eq!(finished.value, 7);

        let entry = std::fs::read(sandbox.path("cache/v1/entries").join(finished.key.unwrap()));
        let entry = String::from_utf8_lossy(&entry.unwrap()).into_owned();
        assert!(entry.contains("/k/1-1-1") && !entry.contains("/other/1-1-1"));
        assert_has(&sandbox.clstash(["cache", "warm", "sized.toml"]).ok().stdout, "hit      k.cl");
    }
}

#[test]
fn what_a_library_application_launched_is_kept_for_the_next_driver() {
    for sandbox in Sandbox::each_store() {
        let (program, machine) = (source("", "8"), sandbox.path("machine"));
        assert!(
            sandbox
                .app(&program, "")
                .env("POCL_CACHE_DIR", &machine)
                .ok()
                .reply()
                .outcome
                .is_miss()
        );
        let warm = ["cache", "warm", "--recorded", "--json"];
        assert_eq!(
            sandbox.clstash(warm).env("POCL_CACHE_DIR", &machine).ok().counts(),
            [1, 0, 0, 0]
        );
        let hit = sandbox.build(&program, "");
        assert!(hit.outcome.is_hit() && !hit.compiled_at_launch && hit.value == 8, "{hit:?}");

        let upgraded = sandbox.driver(Driver::Pocl7);
        assert_eq!(upgraded.clstash(warm).ok().counts(), [0, 1, 0, 0]);
        let hit = upgraded.build(&program, "");
        assert!(hit.outcome.is_hit() && !hit.compiled_at_launch && hit.value == 8, "{hit:?}");
    }
}

#[test]
fn files_unpacked_without_a_sync_are_mended_and_never_used_by_a_source_build() {
    for sandbox in both_pocls() {
        let driver = sandbox.path("driver");
        let (sandbox, program) = (sandbox.env("POCL_CACHE_DIR", &driver), source("", "9"));
        sandbox.write("k.cl", &program);
        sandbox.write(
            "m.toml",
            format!("{MANIFEST}launches = [{{ kernel = 'k', global = [1], local = [1] }}]"),
        );
        sandbox.clstash(["cache", "warm", "m.toml"]).ok();
        assert!(sandbox.build(&program, "").outcome.is_hit());

        // What a power cut can leave.
        let unpacked = files_below(&driver.join("ZZ"));
        assert!(unpacked.len() >= 2, "{unpacked:?}");
        unpacked.iter().for_each(|file| std::fs::write(file, "").unwrap());
        assert_eq!(sandbox.app(&program, "").env("CLSTASH_MODE", "off").ok().reply().value, 9);
        let hit = sandbox.build(&program, "");
        assert!(hit.outcome.is_hit() && !hit.compiled_at_launch && hit.value == 9, "{hit:?}");
    }
}

#[test]
fn a_launch_size_first_seen_on_a_hit_joins_those_already_there() {
    for sandbox in both_pocls() {
        let (program, machine) = (source("", "3"), sandbox.path("machine"));
        sandbox.write("k.cl", &program);
        sandbox.write(
            "m.toml",
            format!("{MANIFEST}launches = [{{ kernel = 'k', global = [2], local = [2] }}]"),
        );
        sandbox.clstash(["cache", "warm", "m.toml"]).ok();
        assert!(
            sandbox
                .app(&program, "")
                .env("POCL_CACHE_DIR", &machine)
                .ok()
                .reply()
                .compiled_at_launch
        );
        assert!(!sandbox.build(&program, "").compiled_at_launch);
        assert_has(&sandbox.clstash(["cache", "warm", "m.toml"]).ok().stdout, "hit      k.cl");
    }
}

#[test]
fn programs_warmed_one_after_another_each_get_their_own_sizes() {
    for sandbox in both_pocls() {
        sandbox.write("k.cl", source("", "N"));
        let launches = "launches = [{ kernel = 'k', global = [64], local = ['N'] }]";
        sandbox.write("m.toml", format!("{MANIFEST}matrix.N = [4, 8]\n{launches}"));
        sandbox.clstash(["cache", "warm", "m.toml", "-j1"]).ok();
        let sizes = |path| {
            let entry = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
            ["/k/4-1-1", "/k/8-1-1"].map(|variant| entry.contains(variant))
        };
        let mut held =
            Vec::from_iter(files_below(&sandbox.path("cache/v1/entries")).into_iter().map(sizes));
        held.sort();
        assert_eq!(held, [[false, true], [true, false]]);
    }
}
