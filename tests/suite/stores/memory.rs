//! What the sled store keeps open, which is what takes memory. The benchmarks measure how much.

use std::fs::{self, File};

use super::{MIB, assert_holds, bytes, id, open};
use crate::common::Sandbox;

const SIZE: usize = 400_000;

/// sled locks the log of a database for as long as it has it open.
fn open_generations(sandbox: &Sandbox) -> usize {
    let generations = fs::read_dir(sandbox.path("cache/v1/sled.data")).unwrap();
    let logs = generations.map(|it| File::open(it.unwrap().path().join("db")).unwrap());
    logs.filter(|log| log.try_lock().is_err()).count()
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
    for (index_growth, expected_closings) in [(0, 0), (64 * MIB, 2)] {
        let sandbox = Sandbox::new().env("CLSTASH_STORE", "sled");
        let store = open(&sandbox, 1024 * MIB);
        let _held = store.hold().unwrap();
        // An index is weighed by its log, so this stands for some 300,000 rows.
        let log = File::options().write(true).open(sandbox.path("cache/v1/sled/db")).unwrap();
        log.set_len(log.metadata().unwrap().len() + index_growth).unwrap();

        let mut closings = 0;
        for n in 0..25 {
            store.put(id(n), &bytes(n, SIZE)).unwrap();
            closings += usize::from(open_generations(&sandbox) == 0);
        }
        assert_eq!(closings, expected_closings);
        (0..25).for_each(|n| assert_holds(&*store, n, SIZE));
    }
}
