//! History in sled, folded from the journal. Folding leaves the journal as it is.
//!
//! ```text
//! "uses" key -> EntryUses     "miss" number -> Event     "folded" -> (file, Folded)*     in bincode
//! ```
//!
//! The database remembers uses and misses after the journal has dropped them. Without it, history
//! is whatever the journal still holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sled::{Batch, Db};

use super::Catalogue;
use crate::base::error::Result;
use crate::base::key::{Digest, Key};
use crate::base::log;
use crate::object::Kind;
use crate::object::envelope::{decode, encode};
use crate::store::database::Database;
use crate::store::journal::{Event, Totals};
use crate::store::{Root, journal};

const USES: &[u8] = b"uses";
const MISS: &[u8] = b"miss";
const FOLDED: &str = "folded";

/// How many misses and bypasses are remembered.
const MAX_MISSES: usize = 200;

/// What a cache has done.
#[derive(Clone, Default)]
pub struct History {
    /// Every build since the cache was made or cleared.
    pub totals: Totals,
    /// How each entry has been used.
    pub uses: BTreeMap<Key, EntryUses>,
    /// The latest misses and bypasses, numbered in order.
    pub(super) misses: BTreeMap<u64, Event>,
    /// For each of the journal's files, known by its first record, since rotation renames it.
    folded: BTreeMap<Digest, Folded>,
}

/// How one entry has been used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryUses {
    /// How often it was loaded.
    pub hits: u64,
    /// The compile time that this saved.
    pub saved: Duration,
}

/// How far one file has been read, and what that came to.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Folded {
    length: usize,
    totals: Totals,
}

pub(super) fn database(root: &Arc<Root>) -> Database {
    Database::new(root.clone(), "catalogue").impatient()
}

impl Catalogue<'_> {
    /// The history up to now. A damaged database is made anew, and a busy one is done without.
    pub fn history(&self) -> Result<History> {
        if !self.root.is_in_use()? {
            return Ok(History::default());
        }
        let listed = self.store.list(Kind::Entry).ok();
        let present = listed.map(|objects| objects.iter().map(|it| it.id.key).collect());
        let database = database(self.root);
        let update = || History::update(&database, self.root, present.as_ref());
        let history = update().or_else(|error| {
            if error.is_damage() { database.destroy().and_then(|()| update()) } else { Err(error) }
        });
        Ok(history.unwrap_or_else(|error| {
            log::debug(format_args!("reading the journal alone: {error}"));
            History::default().fold(self.root)
        }))
    }
}

impl History {
    /// Forgets the uses of entries that are not `present`, which bounds the database.
    fn update(database: &Database, root: &Root, present: Option<&BTreeSet<Key>>) -> Result<Self> {
        let session = database.open()?;
        let old = session.with(Self::load)?;
        let mut new = old.clone().fold(root);
        new.uses.retain(|key, _| present.is_none_or(|present| present.contains(key)));
        if session.check_writable(0).is_ok() {
            session.with(|db| db.apply_batch(new.changes(&old)).and_then(|()| db.flush()))?;
        }
        Ok(new)
    }

    fn fold(mut self, root: &Root) -> Self {
        let files = journal::files(root);
        let mut known = std::mem::take(&mut self.folded);
        self.totals = journal::dropped(&files[0]);
        for bytes in &files {
            let Some((_, first)) = journal::read(bytes).next() else { continue };
            let name = Digest::of(&bytes[..first]);
            // A file that is rotated while being read is read twice.
            if self.folded.contains_key(&name) {
                continue;
            }
            let mut folded = known.remove(&name).unwrap_or_default();
            let start = folded.length.min(bytes.len());
            for (event, end) in journal::read(&bytes[start..]) {
                folded.length = start + end;
                folded.totals.count(&event);
                self.remember(event);
            }
            self.totals.add(&folded.totals);
            self.folded.insert(name, folded);
        }
        self
    }

    fn remember(&mut self, event: Event) {
        if let (true, Some(key)) = (event.outcome.is_hit(), event.key) {
            let uses = self.uses.entry(key).or_default();
            uses.hits += 1;
            uses.saved = uses.saved.saturating_add(event.saved);
        } else {
            self.misses.insert(self.misses.keys().last().map_or(0, |last| last + 1), event);
            if self.misses.len() > MAX_MISSES {
                self.misses.pop_first();
            }
        }
    }

    fn load(db: &Db) -> sled::Result<Self> {
        let mut history = Self::default();
        for row in db.iter() {
            let (name, value) = row?;
            if let Some(key) = name.strip_prefix(USES) {
                history.uses.insert(value_of(key)?, value_of(&value)?);
            } else if let Some(number) = name.strip_prefix(MISS) {
                history.misses.insert(value_of(number)?, value_of(&value)?);
            } else {
                history.folded = value_of(&value)?;
            }
        }
        Ok(history)
    }

    fn rows(&self) -> BTreeMap<Vec<u8>, Vec<u8>> {
        let uses = self.uses.iter().map(|(key, it)| ([USES, &encode(key)].concat(), encode(it)));
        let misses = self.misses.iter().map(|(at, it)| ([MISS, &encode(at)].concat(), encode(it)));
        uses.chain(misses).chain([(FOLDED.into(), encode(&self.folded))]).collect()
    }

    /// One batch, so that no kill leaves an event counted but not marked as read.
    fn changes(&self, old: &Self) -> Batch {
        let (old, new) = (old.rows(), self.rows());
        let mut batch = Batch::default();
        for name in old.keys().filter(|name| !new.contains_key(*name)) {
            batch.remove(&name[..]);
        }
        for (name, value) in new.into_iter().filter(|(name, value)| old.get(name) != Some(value)) {
            batch.insert(name, value);
        }
        batch
    }
}

fn value_of<T: DeserializeOwned>(bytes: &[u8]) -> sled::Result<T> {
    decode(bytes).map_err(|why| sled::Error::Unsupported(why.to_string()))
}
