//! Kills, full disks, forks, damage, and file systems without locks.
#![allow(unsafe_code)]

use std::fs;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use clstash::StoreKind;

use super::{MIB, assert_holds, bytes, disk_use, id, local, open};
use crate::common::fake::{self, Fake, Running};
use crate::common::{Run, Sandbox, assert_has, files_below};

const SIZE: usize = 40_000;

/// Kills a writer 1,000 times, in opening, writing, evicting and closing alike.
fn survives_kills(store: &str) {
    fake::act(|cache, first| {
        println!("\nstarted");
        for n in first.parse().unwrap().. {
            local(cache).put(id(n), &bytes(n, SIZE)).unwrap();
            println!("stored {n}");
        }
    });
    let sandbox = Sandbox::new().env("CLSTASH_STORE", store).env("CLSTASH_MAX_SIZE", "1MiB");
    let (store, mut random) = (open(&sandbox, MIB), fastrand::Rng::with_seed(1));
    let (mut stored, mut next) = (Vec::new(), 0);
    for round in 0..1000 {
        let mut writer = Running::start(&mut sandbox.actor(next));
        let mut lines = BufReader::new(writer.0.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line == "started"));
        let mut printed = Vec::new();
        // However slow the machine, some rounds get as far as storing.
        if round % 10 == 0 {
            printed.push(lines.next().expect("the writer failed"));
        }
        let longest = if sandbox.store() == "sled" { 15_000 } else { 1000 };
        std::thread::sleep(Duration::from_micros(random.u64(..longest)));
        assert!(writer.0.try_wait().unwrap().is_none(), "the writer failed");
        drop(writer);
        printed.extend(lines);
        stored.extend(printed.iter().map(|line| line["stored ".len()..].parse::<usize>().unwrap()));
        next = stored.last().map_or(0, |last| last + 1);
        // Most rounds leave it to the next writer to recover.
        if round % 7 == 0 {
            let _held = store.hold().unwrap();
            // sled keeps half the limit, and one of those may have been stored but not printed.
            let kept = if sandbox.store() == "sled" { 11 } else { 12 };
            stored.iter().rev().take(kept).for_each(|n| assert_holds(&*store, *n, SIZE));
            for object in store.list_all().unwrap() {
                let found = store.get(object.id).unwrap().unwrap();
                assert_holds(&*store, usize::from_le_bytes(*found.first_chunk().unwrap()), SIZE);
            }
        }
    }
    store.put(id(next), &bytes(next, SIZE)).unwrap();
    assert_eq!(files_below(&sandbox.path("cache/v1/tmp")).len(), 0);
    assert!(disk_use(&sandbox) < MIB + MIB / 4, "{}", disk_use(&sandbox));
}

#[test]
fn every_finished_object_survives_a_thousand_kills_in_dir() {
    survives_kills("dir");
}

#[test]
fn every_finished_object_survives_a_thousand_kills_in_sled() {
    survives_kills("sled");
}

#[test]
fn a_full_disk_refuses_writes_serves_reads_and_can_be_pruned() {
    fake::act(|cache, _| {
        let store = local(cache);
        (0..20).for_each(|n| store.put(id(n), &bytes(n, 400_000)).unwrap());
        fake::fill_disk("cache/filler");
        let error = store.put(id(20), &bytes(20, 400_000)).unwrap_err().to_string();
        assert!(error.contains("disk is full") || error.contains("No space"), "{error}");
        assert_eq!(files_below("cache/v1/tmp".as_ref()).len(), 0);
        assert_holds(store, 19, 400_000);
        store.remove(&(0..18).map(id).collect::<Vec<_>>()).unwrap();
        store.put(id(20), &bytes(20, 400_000)).unwrap();
        (18..=20).for_each(|n| assert_holds(store, n, 400_000));
    });
    for sandbox in Sandbox::each_store() {
        sandbox.on_own_disk("16m", &sandbox.actor("")).ok();
    }
}

#[test]
fn a_read_only_mount_serves_reads_and_refuses_writes() {
    fake::act(|cache, _| {
        [(0, 80), (1, SIZE)].into_iter().for_each(|(n, size)| assert_holds(local(cache), n, size));
        assert_has(&local(cache).put(id(2), b"").unwrap_err().to_string(), "Read-only");
        assert_eq!(local(cache).list_all().unwrap().len(), 2);
    });
    for sandbox in Sandbox::each_store() {
        let store = open(&sandbox, MIB);
        store.put(id(0), &bytes(0, 80)).and(store.put(id(1), &bytes(1, SIZE))).unwrap();
        sandbox.read_only(&sandbox.actor("")).ok();
    }
}

#[test]
fn parent_and_child_both_build_after_a_fork() {
    fake::act(|cache, holding| {
        let driver = Fake::default();
        assert!(driver.build(cache, "before").is_miss());
        let held = (holding == "true").then(|| cache.hold().unwrap());
        // SAFETY: the child only builds with the fake driver, then leaves without unwinding.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let work = std::panic::AssertUnwindSafe(|| {
                drop(held);
                assert!(driver.build(cache, "child").is_miss());
                assert_eq!(cache.fault().is_some(), cache.config().store == StoreKind::Sled);
            });
            // SAFETY: it ends the process.
            unsafe { libc::_exit(std::panic::catch_unwind(work).is_err().into()) };
        }
        assert!(driver.build(cache, "parent").is_miss());
        let mut status = -1;
        // SAFETY: the pointer is to a live integer.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!((status, cache.fault()), (0, None));
    });
    for holding in [false, true] {
        for sandbox in Sandbox::each_store() {
            sandbox.actor(holding).ok();
            let hits = ["before", "parent", "child"]
                .map(|source| Fake::default().build(&sandbox.cache(), source).is_hit());
            assert_eq!(hits, [true, true, sandbox.store() == "dir"]);
        }
    }
}

#[test]
fn no_damage_to_any_file_fails_a_build_and_clearing_mends_it() {
    fake::act(|cache, _| {
        (0..4).for_each(|n| drop(Fake::padded(SIZE).build(cache, &n.to_string())));
    });
    let mut random = fastrand::Rng::with_seed(2);
    for sandbox in Sandbox::each_store() {
        for round in 0..24 {
            let cache = sandbox.cache();
            local(&cache).clear().unwrap();
            let held = (round % 2 == 0).then(|| cache.hold().unwrap());
            (0..3)
                .for_each(|n| assert!(Fake::padded(SIZE).build(&cache, &n.to_string()).is_miss()));
            assert_eq!(cache.fault(), None);
            drop(held);
            let mut files = files_below(&sandbox.path("cache"));
            files.sort();
            for file in files.iter().filter(|_| random.u8(..3) == 0).collect::<Vec<_>>() {
                let mut contents = fs::read(file).unwrap();
                let at = random.usize(..=contents.len().min(3000));
                match round % 4 {
                    0 => random.fill(&mut contents),
                    1 => contents.truncate(at),
                    2 => contents.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 0x10),
                    _ => {
                        fs::remove_file(file).unwrap();
                        continue;
                    }
                }
                fs::write(file, contents).unwrap();
            }
            let ran = sandbox.through(&["timeout", "100"], &sandbox.actor("")).ok();
            assert_eq!(ran.stderr, "", "{} in round {round}", sandbox.store());
        }
    }
}

#[test]
fn a_database_that_stays_busy_costs_one_wait_and_one_warning() {
    fake::act(|cache, _| {
        (0..50).for_each(|n| assert!(Fake::default().build(cache, &n.to_string()).is_miss()));
    });
    let sandbox = Sandbox::new().env("CLSTASH_STORE", "sled").env("CLSTASH_LOG", "warn");
    let _held = sandbox.cache().hold().unwrap();
    let ran = sandbox.through(&["timeout", "100"], &sandbox.actor("")).ok();
    assert_has(&ran.stderr, "another process holds this database");
    assert_eq!(ran.stderr.lines().count(), 1);
}

#[test]
fn builds_go_on_where_the_file_system_has_no_locks() {
    fake::act(|cache, _| {
        (0..40).for_each(|n| drop(Fake::padded(SIZE).build(cache, &n.to_string())));
        // sled won't open without its own lock.
        assert_eq!(cache.fault().is_some(), cache.config().store == StoreKind::Sled);
    });
    for sandbox in Sandbox::each_store() {
        let shim = "#include <errno.h>\nint flock() { errno = ENOLCK; return -1; }";
        let shim = sandbox.shim(shim);
        let sandbox = sandbox.env("LD_PRELOAD", shim).env("CLSTASH_MAX_SIZE", "1MiB");
        let builders: Vec<_> = (0..4).map(|_| Running::start(&mut sandbox.actor(""))).collect();
        builders.into_iter().for_each(|builder| drop(builder.finish()));
        assert!(disk_use(&sandbox) < 2 * MIB);
        let hit = Fake::padded(SIZE).build(&sandbox.cache(), "39").is_hit();
        assert_eq!(hit, sandbox.store() == "dir");
    }
}

#[test]
fn one_damaged_value_in_sled_is_replaced_and_stops_no_eviction() {
    let sandbox = Sandbox::new().env("CLSTASH_STORE", "sled");
    let store = open(&sandbox, MIB);
    (0..10).for_each(|n| store.put(id(n), &bytes(n, SIZE)).unwrap());
    // Damage within the end of sled's log, which it reads on opening, costs the whole database.
    let held = store.hold().unwrap();
    (0..3000).for_each(|_| store.touch(&[id(9)]).unwrap());
    drop(held);
    assert_holds(&*store, 9, SIZE);
    for file in files_below(&sandbox.path("cache/v1/sled.data")) {
        let contents = fs::read(&file).unwrap();
        let holds = |n| memchr::memmem::find(&contents, &bytes(n, 800)).is_some();
        if holds(3) {
            fs::write(file, &contents[..SIZE / 2]).unwrap();
        } else if holds(5) {
            fs::remove_file(file).unwrap();
        }
    }
    assert!(store.get(id(3)).is_err() && store.get(id(5)).is_err());
    store.put(id(3), &bytes(3, SIZE)).unwrap();
    [3, 4, 9].into_iter().for_each(|n| assert_holds(&*store, n, SIZE));
    store.touch(&[id(5)]).unwrap();
    (10..30).for_each(|n| store.put(id(n), &bytes(n, SIZE)).unwrap());
    assert!(disk_use(&sandbox) < MIB + MIB / 10);
    assert_eq!(store.get(id(5)).unwrap(), None);
}

impl Sandbox {
    /// Builds the C functions in `source` as a library for `LD_PRELOAD`.
    pub fn shim(&self, source: &str) -> std::path::PathBuf {
        self.write("shim.c", source);
        self.command("cc").args(["-shared", "-fPIC", "-o", "shim.so", "shim.c"]).ok();
        self.path("shim.so")
    }
}

#[test]
fn a_recipe_that_cannot_be_read_just_now_is_not_replaced() {
    fake::act(|cache, _| assert!(Fake::default().build(cache, "k").is_miss()));
    let sandbox = Sandbox::new().env("CLSTASH_MODE", "refresh");
    sandbox.actor("").ok();
    let recipe = files_below(&sandbox.path("cache/v1/recipes")).remove(0);
    fs::write(&recipe, "with more launches, for all that a failed read shows").unwrap();
    let shim = sandbox.shim(
        r#"#include <errno.h>
           #include <string.h>
           int openat(int, const char *, int, int);
           int open64(const char *path, int flags, int mode) {
               if (strstr(path, "/recipes/")) return errno = EIO, -1;
               return openat(-100, path, flags, mode);
           }"#,
    );
    sandbox.actor("").env("LD_PRELOAD", shim).ok();
    assert!(fs::read(&recipe).unwrap().starts_with(b"with more"));
    sandbox.actor("").ok();
    assert!(fs::read(&recipe).unwrap().starts_with(b"clstash"));
}
