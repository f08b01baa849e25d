//! One suite for both local stores.

mod access;
mod basics;
mod faults;
mod generations;
mod limit;
mod memory;

use std::path::Path;
use std::sync::Arc;

use clstash::testing::base::key::{Digest, Key};
use clstash::testing::object::{Kind, ObjectId};
use clstash::testing::store;
use clstash::testing::store::{Durability, LocalStore, Root, ServedStore};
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

fn served(sandbox: &Sandbox, root: Arc<Root>) -> Box<dyn ServedStore> {
    store::open(sandbox.cache().config().store, root, Size(64 * MIB), Durability::Kill)
}

/// Every object of one kind, read in pages of `length`.
fn walk_pages(store: &dyn ServedStore, kind: Kind, length: usize) -> Vec<ObjectId> {
    let mut ids = Vec::<ObjectId>::new();
    loop {
        let page = store.page(kind, ids.last().map(|id| id.key), length).unwrap();
        assert!(page.len() <= length);
        ids.extend(page.iter().map(|object| object.id));
        if page.len() < length {
            return ids;
        }
    }
}

fn local(cache: &Cache) -> &dyn LocalStore {
    cache.tiers().local().unwrap()
}

fn disk_use(sandbox: &Sandbox) -> u64 {
    disk_use_below(&sandbox.path("cache"))
}

fn disk_use_below(dir: &Path) -> u64 {
    use std::os::unix::fs::MetadataExt;
    let files = crate::common::files_below(dir);
    files.iter().flat_map(|file| file.metadata()).map(|it| it.blocks() * 512).sum()
}

#[track_caller]
fn assert_holds(store: &dyn LocalStore, number: usize, size: usize) {
    assert!(store.get(id(number)).unwrap() == Some(bytes(number, size)), "{number} is not whole");
}
