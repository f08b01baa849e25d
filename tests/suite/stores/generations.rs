//! What only the sled store has: generations, and the migration of release 0.1.0's one database.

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
        let root = cache.root().unwrap().clone();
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
fn what_the_old_release_stores_after_a_migration_is_migrated_too() {
    let sandbox = sled_sandbox();
    let store = open(&sandbox, MIB);
    (0..5).for_each(|n| store.put(id(n), &bytes(n, 100_000)).unwrap());
    // As it does when it evicts, it has replaced the index with a database of its own.
    lay_old_database(&sandbox);
    (5..10).for_each(|n| store.put(id(n), &bytes(n, 50_000)).unwrap());
    assert_holds_old(&*store, &old_objects());
    (10..30).for_each(|n| store.put(id(n), &bytes(n, 100_000)).unwrap());
    assert!(disk_use(&sandbox) < MIB + MIB / 10);
}

/// Around the size at which sled gives a value a file of its own.
const SIZES: [usize; 7] = [0, 200, 4000, 8096, 8104, 9000, 100_000];

fn size_of(number: usize) -> usize {
    SIZES[number % SIZES.len()]
}

/// The file of each generation that has this `name`.
fn in_each_generation(sandbox: &Sandbox, name: &str) -> Vec<PathBuf> {
    let files = files_below(&sandbox.path("cache/v1/sled.data")).into_iter();
    let mut files = Vec::from_iter(files.filter(|file| file.ends_with(name)));
    files.sort();
    assert!(files.len() > 1, "{files:?}");
    files
}

#[test]
fn objects_of_any_size_are_read_without_opening_a_generation_even_once_moved() {
    let sandbox = sled_sandbox();
    let store = open(&sandbox, 4 * MIB);
    let held = store.hold().unwrap();
    let pinned = 0..SIZES.len();
    for n in 0..200 {
        store.put(id(n), &bytes(n, size_of(n))).unwrap();
        if pinned.contains(&n) {
            super::root(&sandbox).pin(id(n).key).unwrap();
        }
    }
    drop(held);
    assert!(!sandbox.path("cache/v1/sled.data/0").exists());
    store.remove(&[id(190)]).unwrap();

    for log in in_each_generation(&sandbox, "db") {
        fs::remove_file(&log).unwrap();
        fs::create_dir(&log).unwrap();
    }
    for n in pinned.chain(170..190).chain(191..200) {
        assert_holds(&*store, n, size_of(n));
    }
}

#[test]
fn shortcuts_that_a_power_cut_has_lost_or_spoilt_lose_no_object() {
    let sandbox = sled_sandbox();
    let store = open(&sandbox, 2 * MIB);
    let _held = store.hold().unwrap();
    (0..35).for_each(|n| store.put(id(n), &bytes(n, size_of(n))).unwrap());
    let tables = in_each_generation(&sandbox, "shortcuts");
    let of_the_first = fs::read(&tables[0]).unwrap();
    let zeros = vec![0; of_the_first.len()];
    for spoilt in [&of_the_first[..], &of_the_first[..17], &zeros, &[0xff; 500]] {
        tables.iter().for_each(|table| fs::write(table, spoilt).unwrap());
        (0..35).for_each(|n| assert_holds(&*store, n, size_of(n)));
    }
    tables.iter().for_each(|table| fs::remove_file(table).unwrap());
    store.put(id(35), &bytes(35, size_of(35))).unwrap();
    (0..36).for_each(|n| assert_holds(&*store, n, size_of(n)));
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
                    // Without a shortcut, so many reads are more than a session keeps in memory.
                    let _ = fs::remove_file(sandbox.path("cache/v1/sled.data/0/shortcuts"));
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
