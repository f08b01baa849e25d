//! Pushes each program as soon as it is warm, so that a warm that is killed loses little.

use std::collections::BTreeSet;

use super::StoppableRemote;
use crate::base::error::Result;
use crate::base::key::Key;
use crate::cli::transfer::{CopyOutcome, Filter, Outgoing, Tally};
use crate::object::startup::Startup;
use crate::object::{Kind, ObjectId};

/// After this many failures in a row, the remote is taken to be down rather than to dislike one object.
const MAX_FAILURES: usize = 3;

/// Sends objects one by one. Those that fail get a second try at the end.
pub struct Pusher<'a> {
    remote: &'a StoppableRemote,
    vouch: bool,
    tally: Tally,
    unsent: Vec<ObjectId>,
    /// The start-up files that have had their try.
    offered: BTreeSet<ObjectId>,
    /// The errors since the last success.
    failures: Vec<String>,
}

impl<'a> Pusher<'a> {
    /// With `vouch`, it signs even what came from elsewhere with no trusted signature.
    pub fn new(remote: &'a StoppableRemote, vouch: bool) -> Self {
        Self {
            remote,
            vouch,
            tally: Tally::default(),
            unsent: Vec::new(),
            offered: BTreeSet::new(),
            failures: Vec::new(),
        }
    }

    /// Sends the recipe of the entry `key`, if one is recorded, and its driver's start-up files. They
    /// must go before the entry, since a warm that finds that at the remote records no recipe.
    pub fn push_companions(&mut self, key: Key) {
        let Some(entry) = self.remote.cache.tiers().local_entry(key) else { return };
        let description = &entry.meta().description;
        self.push(ObjectId::recipe(description.recipe));
        // These get one try, and a remote that doesn't take them is not thereby down.
        let id = Startup::id(&description.identity);
        if self.offered.insert(id) {
            self.tally.add(id, self.send(id).unwrap_or_else(CopyOutcome::refused));
        }
    }

    /// Tries once more what could not be sent, and gives the account of it all.
    pub fn finish(mut self) -> Tally {
        self.failures.clear();
        // From the last, so that a few objects that the remote never takes don't keep out the rest.
        while let Some(id) = self.unsent.pop() {
            let outcome = self.attempt(id).unwrap_or_else(CopyOutcome::Refused);
            self.tally.add(id, outcome);
        }
        self.tally.refused.sort();
        self.tally
    }

    /// Sends one object.
    pub fn push(&mut self, id: ObjectId) {
        match self.attempt(id) {
            Ok(outcome) => self.tally.add(id, outcome),
            Err(_) => self.unsent.push(id),
        }
    }

    fn attempt(&mut self, id: ObjectId) -> Result<CopyOutcome, String> {
        if let Some(last) = self.failures.get(MAX_FAILURES - 1) {
            return Err(last.clone());
        }
        let sent = self.send(id).map_err(|error| error.to_string());
        match &sent {
            Ok(CopyOutcome::Copied(_) | CopyOutcome::Present) => self.failures.clear(),
            Ok(_) => {}
            Err(why) => self.failures.push(why.clone()),
        }
        sent
    }

    /// Sends the copy in the first store that has one fit to leave.
    fn send(&self, id: ObjectId) -> Result<CopyOutcome> {
        let cache = &self.remote.cache;
        let mut outcome = match id.kind {
            Kind::Entry => CopyOutcome::refused("it was evicted at once; raise CLSTASH_MAX_SIZE"),
            _ => CopyOutcome::PassedOver,
        };
        for (store, _) in cache.tiers().on_disk() {
            let filter = &Filter::default();
            let outgoing =
                Outgoing { store, trust: cache.tiers().trust(), filter, vouch: self.vouch };
            match outgoing.prepare(id)? {
                Ok(bytes) => {
                    let copied = CopyOutcome::Copied(bytes.len());
                    let was_sent = self.remote.offer(id, bytes)?;
                    return Ok(if was_sent { copied } else { CopyOutcome::Present });
                }
                Err(CopyOutcome::PassedOver) => {}
                Err(refusal) => outcome = refusal,
            }
        }
        Ok(outcome)
    }
}
