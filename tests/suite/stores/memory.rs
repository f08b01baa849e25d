//! What the sled store keeps open, which is what takes memory. The benchmarks measure how much.

use std::fs::{self, File};

use super::{MIB, bytes, id, open};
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
