//! Any number of entries, made as copies of real ones for devices that no machine has.

use std::path::Path;

use clstash::Cache;
use clstash::testing::object::entry::{Artifact, Entry, Meta};
use clstash::testing::object::{Kind, ObjectId};

use crate::Fallible;

pub struct Copies {
    originals: Vec<(Meta, Artifact)>,
    made: usize,
}

impl Copies {
    /// Copies of the entries in the cache `dir`, with binaries `scale` times as long.
    pub fn of(dir: &Path, scale: usize) -> Fallible<Self> {
        let cache = Cache::open(dir)?;
        let store = cache.tiers().local().ok_or("no store")?;
        let mut originals = Vec::new();
        for object in store.list(Kind::Entry)? {
            let entry = Entry::open(object.id.key, store.get(object.id)?.ok_or("it has gone")?)?;
            let mut artifact = entry.artifact()?;
            artifact.binary = artifact.binary.repeat(scale);
            originals.push((entry.meta().clone(), artifact));
        }
        Ok(Self { originals, made: 0 })
    }

    pub fn next(&mut self) -> Fallible<(ObjectId, Entry)> {
        let turn = self.made.checked_rem(self.originals.len()).ok_or("there is no entry")?;
        let (meta, artifact) = &mut self.originals[turn];
        meta.description.identity.facts.insert("copy".to_owned(), self.made.to_string());
        self.made += 1;
        let copy = Entry::new(meta, artifact)?;
        Ok((ObjectId::entry(copy.key()), copy))
    }
}
