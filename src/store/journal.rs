//! The append-only record of builds, which the catalogue is folded from.
//!
//! It holds [records](super::records): events, marked `\0clj`; failures, marked `\0clf`; and
//! totals, marked `\0clt`. Each is one `write` in append mode, so writers need no lock.
//! A full journal is renamed to `journal.old`, which bounds the two. Just before, it is given the
//! totals of all that is dropped with the file it replaces.

use super::records::{self, Mark};
use std::collections::BTreeMap;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::Write;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::base::error::{DeviceLog, ErrorCode, IoContext, Result};
use crate::base::key::Key;
use crate::base::outcome::Outcome;
use crate::base::units::Size;

use crate::recipe::explain::Description;
use crate::store::Root;
use crate::sys;

/// The journal's files, older first.
pub const FILES: [&str; 2] = ["journal.old", "journal"];

const EVENT: &Mark = b"\0clj";
const FAILURE: &Mark = b"\0clf";
const TOTALS: &Mark = b"\0clt";

/// The size at which the journal of a large cache is full.
const MAX_SIZE: u64 = 4 << 20;

/// One build of one program for one device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// When it ended, since 1970.
    pub time: Duration,
    /// What people call the program.
    pub name: String,
    /// The entry's key, unless it was bypassed.
    pub key: Option<Key>,
    /// How it went.
    pub outcome: Outcome,
    /// For a hit, the source build's time less the load's.
    pub saved: Duration,
    /// For a miss, what went into the key.
    pub description: Option<Description>,
}

impl Event {
    /// An event that happens now, with no time saved and no description.
    pub fn now(name: &str, key: Option<Key>, outcome: Outcome) -> Self {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { time, name: name.to_owned(), key, outcome, saved: Duration::ZERO, description: None }
    }
}

/// A build that the compiler rejected, on one device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    /// When it ended, since 1970.
    pub time: Duration,
    /// What people call the program.
    pub name: String,
    /// The device's name.
    pub device: String,
    /// What the driver returned.
    pub code: String,
    /// The start of the log's first line that speaks of an error.
    pub first_error: Option<String>,
}

impl Failure {
    /// A failure that happens now.
    pub fn now(name: &str, code: ErrorCode, DeviceLog { device, log }: &DeviceLog) -> Self {
        let first_error = log.lines().find(|line| line.to_ascii_lowercase().contains("error"));
        Self {
            time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            name: name.to_owned(),
            device: device.clone(),
            code: code.to_string(),
            first_error: first_error.map(|line| line.trim().chars().take(400).collect()),
        }
    }
}

/// What some builds came to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// Hits, by the code of their tier.
    pub hits: BTreeMap<String, u64>,
    /// Misses, by the code of their reason.
    pub misses: BTreeMap<String, u64>,
    /// Bypasses, by the code of their reason.
    pub bypasses: BTreeMap<String, u64>,
    /// The compile time that the hits saved.
    pub saved: Duration,
}

impl Totals {
    /// Counts one more build.
    pub fn count(&mut self, event: &Event) {
        let (counts, code) = match &event.outcome {
            Outcome::Hit(tier) => (&mut self.hits, tier.code()),
            Outcome::Miss(reason) => (&mut self.misses, reason.code()),
            Outcome::Bypass(reason) => (&mut self.bypasses, reason.code()),
        };
        *counts.entry(code.to_owned()).or_default() += 1;
        self.saved = self.saved.saturating_add(event.saved);
    }

    /// Counts the builds of `other` too.
    pub fn add(&mut self, other: &Self) {
        let ours = [&mut self.hits, &mut self.misses, &mut self.bypasses];
        for (ours, theirs) in ours.into_iter().zip([&other.hits, &other.misses, &other.bypasses]) {
            theirs.iter().for_each(|(code, count)| *ours.entry(code.clone()).or_default() += count);
        }
        self.saved = self.saved.saturating_add(other.saved);
    }
}

/// Adds `event` to the journal of a cache whose size limit is `cache_limit`.
pub fn append(root: &Root, cache_limit: Size, event: &Event) -> Result<()> {
    append_record(root, cache_limit, EVENT, event)
}

/// As [`append`], for a build that failed.
pub fn append_failure(root: &Root, cache_limit: Size, failure: &Failure) -> Result<()> {
    append_record(root, cache_limit, FAILURE, failure)
}

fn append_record(
    root: &Root,
    cache_limit: Size,
    mark: &Mark,
    value: &impl Serialize,
) -> Result<()> {
    let [old, current] = FILES;
    let path = root.path(current);
    let file = root.create_file(current, OpenOptions::new().append(true))?;
    write(&file, mark, value).at("write", &path)?;
    let full = (cache_limit.0 / 64).clamp(16 << 10, MAX_SIZE);
    let size = file.metadata().at("read", &path)?.len();
    // One writer rotates, and the others don't wait for it, unless it seems to have been stopped.
    let my_turn =
        || !matches!(sys::try_lock(&file), Err(TryLockError::WouldBlock)) || size > 2 * full;
    if size > full && my_turn() && sys::is_at(&file, &path) {
        let bytes = contents(root, old);
        let mut totals = dropped(&bytes);
        read(&bytes).for_each(|(event, _)| totals.count(&event));
        write(&file, TOTALS, &totals).at("write", &path)?;
        if sys::is_at(&file, &path) {
            sys::rename(&path, &root.path(old)).at("rename", &path)?;
        }
    }
    Ok(())
}

fn write(mut file: &File, mark: &Mark, value: &impl Serialize) -> std::io::Result<()> {
    file.write_all(&records::frame(mark, value))
}

fn contents(root: &Root, name: &str) -> Vec<u8> {
    sys::read_regular(&root.path(name), 16 * MAX_SIZE).map(|(bytes, _)| bytes).unwrap_or_default()
}

/// The contents of [`FILES`]. A rotation meanwhile can make both the same file, but hides neither.
pub fn files(root: &Root) -> [Vec<u8>; 2] {
    let current = contents(root, FILES[1]);
    [contents(root, FILES[0]), current]
}

/// The sound events in `bytes`, each with the offset of its end.
pub fn read(bytes: &[u8]) -> impl Iterator<Item = (Event, usize)> {
    records::read(EVENT, bytes).map(|(event, place)| (event, place.end))
}

/// The sound failures in `bytes`.
pub fn failures(bytes: &[u8]) -> impl Iterator<Item = Failure> {
    records::read(FAILURE, bytes).map(|(failure, _)| failure)
}

/// The totals of the builds that came before `old`, the contents of `journal.old`.
pub fn dropped(old: &[u8]) -> Totals {
    records::read(TOTALS, old).last().map(|(totals, _)| totals).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::base::outcome::Tier;

    fn event(name: &str) -> Event {
        Event::now(name, None, Outcome::Hit(Tier::Local))
    }

    #[test]
    fn a_torn_record_costs_only_itself() {
        let dir = tempfile::tempdir().unwrap();
        let root = Root::new(dir.path(), &crate::config::Config::default());
        append(&root, Size(0), &event("first")).unwrap();
        let whole = fs::read(root.path("journal")).unwrap();
        fs::write(root.path("journal"), [&whole, &whole[..whole.len() - 3]].concat()).unwrap();
        append(&root, Size(0), &event("third")).unwrap();
        let bytes = fs::read(root.path("journal")).unwrap();
        assert_eq!(read(&bytes).map(|(it, _)| it.name).collect::<Vec<_>>(), ["first", "third"]);
    }

    #[test]
    fn the_journal_stays_bounded_and_loses_no_count() {
        let dir = tempfile::tempdir().unwrap();
        let root = Root::new(dir.path(), &crate::config::Config::default());
        (0..5000).for_each(|_| append(&root, Size(1 << 20), &event("name")).unwrap());
        let size: u64 =
            FILES.iter().flat_map(|it| root.path(it).metadata()).map(|it| it.len()).sum();
        assert!((16 << 10..33 << 10).contains(&size), "{size}");
        let files = files(&root);
        let kept = files.iter().flat_map(|bytes| read(bytes)).count() as u64;
        assert_eq!(dropped(&files[0]).hits["local"] + kept, 5000);
    }
}
