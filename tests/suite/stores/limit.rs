//! The size limit.

use std::fs;
use std::path::Path;

use super::{MIB, assert_holds, bytes, disk_use, disk_use_below, id, local, open, root};
use crate::common::{Run, Sandbox, fake, files_below};

#[test]
fn ten_times_the_limit_leaves_the_disk_near_it_and_well_used() {
    for (limit, size) in [(MIB, 8000), (MIB, 60_000), (8 * MIB, 400_000)] {
        for sandbox in Sandbox::each_store() {
            let (store, fitting) = (open(&sandbox, limit), limit as usize / size);
            let _held = store.hold().unwrap();
            for n in 0..10 * fitting {
                store.put(id(n), &bytes(n, size)).unwrap();
                store.touch(&[id(0)]).unwrap();
                let (used, kept) = (disk_use(&sandbox), store.list_all().unwrap().len());
                let state = format!("{}: {kept} of {size} take {used}", sandbox.store());
                assert!(used <= limit + limit / 10, "{state}");
                assert!(kept > n || kept >= fitting * 45 / 100, "{state}");
            }
            assert_holds(&*store, 0, size);
            assert_holds(&*store, 10 * fitting - 1, size);
            assert_eq!(store.get(id(1)).unwrap(), None);
        }
    }
}

#[test]
fn large_objects_take_little_more_disk_than_their_size() {
    for sandbox in Sandbox::each_store() {
        let store = open(&sandbox, 1 << 30);
        for round in 0..4 {
            let _held = (round % 2 == 0).then(|| store.hold().unwrap());
            (25 * round..25 * (round + 1))
                .for_each(|n| store.put(id(n), &bytes(n, 200_000)).unwrap());
        }
        assert!(disk_use(&sandbox) < 25_000_000, "{}", disk_use(&sandbox));
    }
}

#[test]
fn neither_hits_nor_replacements_grow_the_disk() {
    // In a process of its own: sled reuses no log while a thread is inside any other database.
    fake::act(|cache, _| {
        let store = local(cache);
        let _held = store.hold().unwrap();
        store.put(id(0), &bytes(0, 80)).unwrap();
        (0..100).for_each(|_| store.put(id(1), &bytes(1, 100_000)).unwrap());
        (0..30_000).for_each(|_| store.touch(&[id(1)]).unwrap());
        let used = disk_use_below(Path::new("cache"));
        assert!((100_000..MIB + MIB / 4).contains(&used), "{used}");
    });
    for sandbox in Sandbox::each_store() {
        sandbox.actor("").env("CLSTASH_MAX_SIZE", "1MiB").ok();
        assert_holds(&*open(&sandbox, MIB), 0, 80);
    }
}

#[test]
fn pinned_objects_go_last_and_their_pins_with_them() {
    for sandbox in Sandbox::each_store() {
        let (store, root) = (open(&sandbox, MIB), root(&sandbox));
        let _held = store.hold().unwrap();
        store.put(id(0), &bytes(0, 100_000)).unwrap();
        root.pin(id(0).key).unwrap();
        (1..40).for_each(|n| store.put(id(n), &bytes(n, 100_000)).unwrap());
        assert_holds(&*store, 0, 100_000);
        for n in 40..80 {
            root.pin(id(n).key).unwrap();
            store.put(id(n), &bytes(n, 100_000)).unwrap();
        }
        assert!(disk_use(&sandbox) < MIB + MIB / 10);
        assert!(store.get(id(0)).unwrap().is_none() && !root.is_pinned(id(0).key));
    }
}

#[test]
fn a_lowered_limit_holds_from_the_next_store() {
    for sandbox in Sandbox::each_store() {
        let store = open(&sandbox, 64 * MIB);
        (0..10).for_each(|n| store.put(id(n), &bytes(n, 400_000)).unwrap());
        open(&sandbox, MIB).put(id(10), &bytes(10, 400_000)).unwrap();
        assert!(disk_use(&sandbox) <= MIB);
        assert_holds(&*store, 10, 400_000);
    }
}

#[test]
fn the_limit_holds_whatever_is_done_to_the_ledger_or_the_files() {
    let harms: [fn(&Sandbox); 4] = [
        |it| fs::remove_file(it.path("cache/v1/ledger")).unwrap(),
        |it| drop(it.write("cache/v1/ledger", "garbage".repeat(99))),
        |it| drop(it.write("cache/v1/ledger", [&b"ledger 2"[..], &[0xff; 99]].concat())),
        |it| fs::remove_dir_all(it.path("cache/v1/entries")).unwrap(),
    ];
    for harm in harms {
        let sandbox = Sandbox::new();
        let store = open(&sandbox, MIB);
        (0..15).for_each(|n| store.put(id(n), &bytes(n, 100_000)).unwrap());
        harm(&sandbox);
        (15..30).for_each(|n| store.put(id(n), &bytes(n, 100_000)).unwrap());
        assert_eq!(store.list_all().unwrap().len(), 10);
        (20..30).for_each(|n| assert_holds(&*store, n, 100_000));
    }
}

#[test]
fn a_stopped_holder_of_the_ledger_is_passed_by() {
    let sandbox = Sandbox::new();
    let store = open(&sandbox, MIB);
    store.put(id(0), &bytes(0, 100_000)).unwrap();
    let stopped = fs::File::open(sandbox.path("cache/v1/ledger")).unwrap();
    stopped.lock().unwrap();
    (1..30).for_each(|n| store.put(id(n), &bytes(n, 100_000)).unwrap());
    assert_eq!(store.list_all().unwrap().len(), 10);
}

#[test]
fn new_objects_outlast_those_that_were_stored_under_tomorrows_date() {
    const TOMORROW: &str = "#include <time.h>\n#include <unistd.h>\n#include <sys/syscall.h>\n\
        int clock_gettime(clockid_t clock, struct timespec *time) {\
            int failed = syscall(SYS_clock_gettime, clock, time);\
            if (clock == CLOCK_REALTIME) time->tv_sec += 86400;\
            return failed; }";
    fake::act(|cache, _| {
        (0..15).for_each(|n| local(cache).put(id(n), &bytes(n, 100_000)).unwrap())
    });
    for sandbox in Sandbox::each_store() {
        let mut fill = sandbox.actor("");
        fill.env("LD_PRELOAD", sandbox.shim(TOMORROW)).env("CLSTASH_MAX_SIZE", "1MiB").ok();
        let store = open(&sandbox, MIB);
        assert!(store.list_all().unwrap().iter().all(|object| object.used.elapsed().is_err()));
        (15..20).for_each(|n| store.put(id(n), &bytes(n, 100_000)).unwrap());
        (15..20).for_each(|n| assert_holds(&*store, n, 100_000));
    }
}

#[test]
fn caches_that_are_copied_together_are_within_the_limit_after_the_next_store() {
    let sandbox = Sandbox::new();
    for first in [0, 10, 20] {
        let other = Sandbox::new();
        (first..first + 10).for_each(|n| open(&other, MIB).put(id(n), &bytes(n, 100_000)).unwrap());
        sandbox.command("cp").arg("-a").arg(other.path("cache")).arg(".").ok();
    }
    assert_eq!(files_below(&sandbox.path("cache/v1/entries")).len(), 30);
    let store = open(&sandbox, MIB);
    store.put(id(30), &bytes(30, 100_000)).unwrap();
    assert_eq!(store.list_all().unwrap().len(), 10);
    assert_holds(&*store, 30, 100_000);
}

#[test]
fn a_store_that_nobody_else_has_changed_is_not_counted_again() {
    let sandbox = Sandbox::new();
    let store = open(&sandbox, MIB);
    store.put(id(0), &bytes(0, 80)).unwrap();
    // Only a count could find that the file has grown, since its directory stays the same.
    fs::write(sandbox.path(format!("cache/v1/{}", id(0))), bytes(0, 2 << 20)).unwrap();
    (1..4).for_each(|n| store.put(id(n), &bytes(n, 80)).unwrap());
    assert_eq!(store.list_all().unwrap().len(), 4);
}
