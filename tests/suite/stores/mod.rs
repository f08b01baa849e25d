//! One suite for both local stores.

mod access;
mod basics;
mod faults;
mod generations;
mod limit;

use std::sync::Arc;

use clstash::testing::base::key::{Digest, Key};
use clstash::testing::object::ObjectId;
use clstash::testing::store;
use clstash::testing::store::{LocalStore, Root};
use clstash::{Cache, Config, Size};

use crate::common::Sandbox;

const MIB: u64 = 1 << 20;

fn id(number: usize) -> ObjectId {
    ObjectId::entry(Key(Digest::of(&number.to_le_bytes())))
}

/// Contents that differ from one object to the next.
fn bytes(number: usize, size: usize) -> Vec<u8> {
    number.to_le_bytes().repeat(size / 8)
}

fn root(sandbox: &Sandbox) -> Arc<Root> {
    Arc::new(Root::new(&sandbox.path("cache"), &Config::default()))
}

fn open(sandbox: &Sandbox, limit: u64) -> Box<dyn LocalStore> {
    store::open_local(sandbox.cache().config().store, root(sandbox), Size(limit))
}

fn local(cache: &Cache) -> &dyn LocalStore {
    cache.local().unwrap()
}

fn disk_use(sandbox: &Sandbox) -> u64 {
    use std::os::unix::fs::MetadataExt;
    let files = crate::common::files_below(&sandbox.path("cache"));
    files.iter().flat_map(|file| file.metadata()).map(|it| it.blocks() * 512).sum()
}

#[track_caller]
fn assert_holds(store: &dyn LocalStore, number: usize, size: usize) {
    assert!(store.get(id(number)).unwrap() == Some(bytes(number, size)), "{number} is not whole");
}
