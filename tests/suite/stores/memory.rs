//! What the sled store keeps open, which is what takes memory. The benchmarks measure how much.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::PathBuf;

use super::{MIB, assert_holds, bytes, id, open};
use crate::common::{Sandbox, files_below};

const SIZE: usize = 400_000;

/// sled locks the log of a database for as long as it has it open.
fn open_generations(sandbox: &Sandbox) -> usize {
    let generations = fs::read_dir(sandbox.path("cache/v1/sled.data")).unwrap();
    let logs = generations.map(|it| File::open(it.unwrap().path().join("db")).unwrap());
    logs.filter(|log| log.try_lock().is_err()).count()
}

/// sled makes a snapshot, under a new name, each time it opens a database that has changed.
fn snapshots(sandbox: &Sandbox) -> Vec<PathBuf> {
    let mut files = files_below(&sandbox.path("cache/v1/sled.data"));
    files.retain(|file| file.file_stem().is_some_and(|stem| stem == "snap"));
    files
}

#[test]
fn a_finished_generation_is_closed() {
    let sandbox = Sandbox::new().env("CLSTASH_STORE", "sled");
    let store = open(&sandbox, 8 * MIB);
    let _held = store.hold().unwrap();
    for n in 0..12 {
        store.put(id(n), &bytes(n, SIZE)).unwrap();
        assert_eq!(open_generations(&sandbox), 1, "after {n}");
    }
}

#[test]
fn a_large_index_takes_its_room_from_the_generation_being_filled() {
    for (index_growth, reopenings) in [(0, 0), (64 * MIB, 2)] {
        let sandbox = Sandbox::new().env("CLSTASH_STORE", "sled");
        let store = open(&sandbox, 1024 * MIB);
        let _held = store.hold().unwrap();
        // An index is weighed by its log, so this stands for some 300,000 rows.
        let log = File::options().write(true).open(sandbox.path("cache/v1/sled/db")).unwrap();
        log.set_len(log.metadata().unwrap().len() + index_growth).unwrap();

        let mut seen = BTreeSet::new();
        for n in 0..25 {
            store.put(id(n), &bytes(n, SIZE)).unwrap();
            seen.extend(snapshots(&sandbox));
        }
        assert_eq!(seen.len(), reopenings, "{seen:?}");
        (0..25).for_each(|n| assert_holds(&*store, n, SIZE));
    }
}
