//! What only the sled store has: generations, and the migration of earlier releases' stores.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use clstash::testing::object::{Kind, ObjectId, entry};
use clstash::testing::store::{self, Durability, LocalStore, Root};
use clstash::{Config, Size, StoreKind};

use super::{MIB, assert_holds, bytes, disk_use, id, local, open, served, walk_pages};
use crate::common::{Run, Sandbox, fake, files_below, fixture};

fn sled_sandbox() -> Sandbox {
    Sandbox::new().env("CLSTASH_STORE", "sled")
}

/// Puts release 0.1.0's database in the cache, in place of any that is there.
fn lay_old_database(sandbox: &Sandbox) {
    let _ = fs::remove_dir_all(sandbox.path("cache/v1/sled"));
    let stored = fixture("stored/v1/sled");
    for file in files_below(&stored.join("v1/sled")) {
        let name = sandbox.path("cache").join(file.strip_prefix(&stored).unwrap());
        sandbox.write(name, fs::read(&file).unwrap());
    }
    sandbox.command("chmod").args(["-R", "go-rwx", "cache"]).ok();
}

/// The objects that were put into that database.
fn old_objects() -> Vec<ObjectId> {
    let stored = fixture("stored/v1/dir/v1");
    let name = |file: &PathBuf| file.strip_prefix(&stored).unwrap().to_str().unwrap().parse().ok();
    let ids = Vec::from_iter(files_below(&stored).iter().filter_map(name));
    assert_eq!(ids.len(), 4);
    ids
}

#[track_caller]
fn assert_holds_old(store: &dyn LocalStore, ids: &[ObjectId]) {
    for &id in ids {
        entry::verify(id, &store.get(id).unwrap().unwrap()).unwrap();
    }
}

fn contents(sandbox: &Sandbox) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = files_below(&sandbox.path("cache")).into_iter();
    files.map(|file| (file.clone(), fs::read(file).unwrap())).collect()
}

#[test]
fn an_old_store_survives_a_kill_at_each_step_of_its_migration() {
    fake::act(|cache, _| {
        let root = cache.tiers().root().unwrap().clone();
        let store = store::open(StoreKind::Sled, root, Size(64 * MIB), Durability::PowerCut);
        store.put(id(0), &bytes(0, 40_000)).unwrap();
    });
    let sandbox = sled_sandbox();
    let shim = sandbox.shim(include_str!("../../programs/killer.c"));
    let mut kills_between_renames = 0;
    for step in 1.. {
        let _ = fs::remove_dir_all(sandbox.path("cache"));
        lay_old_database(&sandbox);
        let mut writer = sandbox.actor("");
        writer.env("LD_PRELOAD", &shim).env("KILL_AT", step.to_string());
        let status = writer.output().unwrap().status;
        kills_between_renames += usize::from(!sandbox.path("cache/v1/sled").exists());

        let store = open(&sandbox, 64 * MIB);
        let _held = store.hold().unwrap();
        assert_holds_old(&*store, &old_objects());
        store.put(id(1), &bytes(1, 40_000)).unwrap();
        assert_holds_old(&*store, &old_objects());
        assert_holds(&*store, 1, 40_000);
        assert_eq!(files_below(&sandbox.path("cache/v1/sled/blobs")), [] as [PathBuf; 0]);
        if status.success() {
            assert_holds(&*store, 0, 40_000);
            break;
        }
        assert_eq!(status.signal(), Some(9), "at step {step}");
    }
    assert!(kills_between_renames > 0);
}

#[test]
fn an_old_store_that_is_read_only_serves_hits_and_is_left_as_it_is() {
    let sandbox = sled_sandbox();
    lay_old_database(&sandbox);
    let before = contents(&sandbox);
    let root = Root::read_only(&sandbox.path("cache"), &Config::default());
    let store = served(&sandbox, root.into());
    let mut ids = old_objects();
    assert_holds_old(&*store, &ids);
    store.touch(&ids).unwrap();
    assert_eq!(store.list_all().unwrap().len(), 4);
    ids.sort();
    assert_eq!(Kind::ALL.map(|kind| walk_pages(&*store, kind, 1)).concat(), ids);
    assert!(contents(&sandbox) == before);
}

#[test]
fn an_old_store_is_pruned_without_a_migration_and_evicted_after_one() {
    let sandbox = sled_sandbox();
    lay_old_database(&sandbox);
    let store = open(&sandbox, MIB);
    let ids = old_objects();
    store.remove(&ids[..1]).unwrap();
    assert_eq!(store.list_all().unwrap().len(), 3);
    assert_holds_old(&*store, &ids[1..]);

    let _held = store.hold().unwrap();
    for n in 0..30 {
        store.touch(&ids[1..2]).unwrap();
        store.put(id(n), &bytes(n, 100_000)).unwrap();
    }
    assert_holds_old(&*store, &ids[1..2]);
    assert_eq!(store.get(ids[2]).unwrap(), None);
    assert!(!sandbox.path("cache/v1/sled.data/0").exists());
}

#[test]
fn the_second_releases_store_takes_writes_and_is_evicted_in_its_turn() {
    let sandbox = sled_sandbox();
    let mut copy = sandbox.command("cp");
    copy.args(["-r", "--no-preserve=mode"])
        .arg(fixture("stored/v1-40cf6c8/sled"))
        .arg("cache")
        .ok();
    sandbox.command("chmod").args(["-R", "go-rwx", "cache"]).ok();
    let store = open(&sandbox, 2 * MIB);
    let _held = store.hold().unwrap();
    let old = Vec::from_iter(store.list_all().unwrap().iter().map(|object| object.id));
    assert_eq!(old.len(), 10);
    store.put(id(0), &bytes(0, 80)).unwrap();
    assert_holds_old(&*store, &old);

    for n in 1..40 {
        store.touch(&old[..1]).unwrap();
        store.put(id(n), &bytes(n, 100_000)).unwrap();
    }
    assert_holds_old(&*store, &old[..1]);
    assert!(old[1..].iter().all(|id| store.get(*id).unwrap().is_none()));
}

/// This thread's count of bytes: `rchar` for those read, or `wchar` for those written.
fn count(name: &str) -> u64 {
    let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
    let value = counts.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    value.unwrap().parse().unwrap()
}

#[test]
fn the_first_read_from_a_finished_generation_does_not_read_all_of_it() {
    let sandbox = sled_sandbox();
    // Its generations hold 8 MiB.
    let store = open(&sandbox, 64 * MIB);
    let _held = store.hold().unwrap();
    (0..390).for_each(|n| store.put(id(n), &bytes(n, 20_000)).unwrap());
    let before = count("rchar");
    assert_holds(&*store, 0, 20_000);
    let read = count("rchar") - before;
    // At every opening, sled reads the values at the end of its log twice.
    assert!((20_000..5 * MIB).contains(&read), "{read}");
}

#[test]
fn no_write_copies_more_than_its_share_however_much_must_be_spared() {
    const SIZE: usize = 100_000;
    for limit in [6 * MIB, 18 * MIB] {
        let sandbox = sled_sandbox();
        let store = open(&sandbox, limit);
        let _held = store.hold().unwrap();
        let fitting = limit as usize / SIZE;
        // The oldest two fifths stay: half of those by a pin, and half by their use.
        let fifth = fitting / 5;
        let in_use = Vec::from_iter((fifth..2 * fifth).map(id));
        let mut most = 0;
        for n in 0..fitting * 5 / 4 {
            if n % 4 == 0 {
                store.touch(&in_use).unwrap();
            }
            let before = count("wchar");
            store.put(id(n), &bytes(n, SIZE)).unwrap();
            most = most.max(count("wchar") - before);
            if n < fifth {
                super::root(&sandbox).pin(id(n).key).unwrap();
            }
            assert!(disk_use(&sandbox) < limit + limit / 4, "{n}: {}", disk_use(&sandbox));
        }
        assert!((MIB..MIB * 3 / 2).contains(&most), "{most} with a limit of {limit}");
        (0..2 * fifth).for_each(|n| assert_holds(&*store, n, SIZE));
        assert_eq!(store.get(id(2 * fifth)).unwrap(), None);
    }
}

#[test]
fn use_decides_what_stays_where_one_write_surveys_only_part_of_the_index() {
    const SIZE: usize = 400;
    let sandbox = sled_sandbox();
    let limit = 5 * MIB / 2;
    let store = open(&sandbox, limit);
    let _held = store.hold().unwrap();
    let in_use = Vec::from_iter((0..20).map(id));
    let mut most_kept = 0;
    for n in 0..1800 {
        store.put(id(n), &bytes(n, SIZE)).unwrap();
        if n % 100 == 99 {
            store.touch(&in_use).unwrap();
            most_kept = most_kept.max(store.list_all().unwrap().len());
            assert!(disk_use(&sandbox) < limit + limit / 8, "{n}: {}", disk_use(&sandbox));
        }
    }
    assert!(most_kept > 1024, "{most_kept}");
    (0..20).chain(1500..1800).for_each(|n| assert_holds(&*store, n, SIZE));
    assert_eq!(store.get(id(20)).unwrap(), None);
}

#[test]
fn opening_a_generation_again_and_again_does_not_grow_it() {
    let sandbox = sled_sandbox();
    let store = open(&sandbox, 64 * MIB);
    store.put(id(0), &bytes(0, 100_000)).unwrap();
    let after_reads = || {
        (0..30).for_each(|_| assert_holds(&*store, 0, 100_000));
        disk_use(&sandbox)
    };
    let first = after_reads();
    assert!(after_reads() <= first + 64 * 1024);
}

#[test]
fn a_reader_finds_an_object_while_it_is_moved_and_its_database_is_closed() {
    const LARGE: usize = 1 << 20;
    let sandbox = sled_sandbox();
    let store = open(&sandbox, 8 * MIB);
    let _held = store.hold().unwrap();
    store.put(id(0), &bytes(0, LARGE)).unwrap();
    super::root(&sandbox).pin(id(0).key).unwrap();
    let is_writing = AtomicBool::new(true);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let mut reads = 0;
                while reads < 100 || is_writing.load(Ordering::Relaxed) {
                    // So many reads are more than a session keeps in memory.
                    assert_holds(&*store, 0, LARGE);
                    reads += 1;
                }
            });
        }
        let written = (1..30).try_for_each(|n| store.put(id(n), &bytes(n, LARGE)));
        is_writing.store(false, Ordering::Relaxed);
        written.unwrap();
    });
    assert!(!sandbox.path("cache/v1/sled.data/0").exists());
}

#[test]
fn a_store_that_was_opened_on_a_full_disk_is_written_once_there_is_room() {
    fake::act(|cache, _| {
        let store = local(cache);
        store.put(id(0), &bytes(0, 40_000)).unwrap();
        fake::fill_disk("cache/filler");
        let held = store.hold().unwrap();
        assert_holds(store, 0, 40_000);
        assert!(store.put(id(1), &bytes(1, 40_000)).is_err());
        fs::remove_file("cache/filler").unwrap();
        store.put(id(1), &bytes(1, 40_000)).unwrap();
        drop(held);
        (0..2).for_each(|n| assert_holds(store, n, 40_000));
    });
    let sandbox = sled_sandbox();
    sandbox.on_own_disk("16m", &sandbox.actor("")).ok();
}
