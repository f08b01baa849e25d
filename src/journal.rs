//! The append-only record of builds, which the catalogue is folded from.
//!
//! ```text
//! journal = record*
//! record  = "\0clj" length:u32 event checksum:u128      length counts event and checksum
//! ```
//!
//! A record is one `write` in append mode, so writers need no lock. A reader skips what is torn.
//! A full journal is renamed to `journal.old`, which bounds the two.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::config::Size;
use crate::envelope::{decode, encode, with_checksum, without_checksum};
use crate::error::{IoContext, Result};
use crate::explain::Description;
use crate::key::Key;
use crate::outcome::Outcome;
use crate::store::Root;

/// The journal's files, older first.
pub const FILES: [&str; 2] = ["journal.old", "journal"];

const MARK: &[u8] = b"\0clj";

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

/// Adds `event` to the journal of a cache whose size limit is `cache_limit`.
pub fn append(root: &Root, cache_limit: Size, event: &Event) -> Result<()> {
    let [old, current] = FILES;
    let path = root.path(current);
    let body = with_checksum(encode(event));
    let record = [MARK, &(body.len() as u32).to_le_bytes(), &body].concat();
    let mut file = root.create_file(current, OpenOptions::new().append(true))?;
    file.write_all(&record).at("write", &path)?;
    let full = (cache_limit.0 / 64).clamp(16 << 10, 16 << 20);
    // Two writers that both find it full can lose the older history, which only statistics miss.
    if file.metadata().at("read", &path)?.len() > full && crate::os::is_at(&file, &path) {
        let _ = fs::rename(&path, root.path(old));
    }
    Ok(())
}

/// The sound records in `bytes`, each with the offset of its end.
pub fn read(bytes: &[u8]) -> impl Iterator<Item = (Event, usize)> {
    memchr::memmem::find_iter(bytes, MARK).filter_map(|mark| {
        let start = mark + MARK.len() + 4;
        let length = u32::from_le_bytes(*bytes[mark + MARK.len()..].first_chunk()?);
        let end = start.checked_add(length as usize)?;
        Some((decode(without_checksum(bytes.get(start..end)?)?).ok()?, end))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::Tier;

    fn event(name: &str) -> Event {
        Event::now(name, None, Outcome::Hit(Tier::Local))
    }

    #[test]
    fn a_torn_record_costs_only_itself() {
        let dir = tempfile::tempdir().unwrap();
        let root = Root::new(dir.path(), false, true);
        append(&root, Size(0), &event("first")).unwrap();
        let whole = fs::read(root.path("journal")).unwrap();
        fs::write(root.path("journal"), [&whole, &whole[..whole.len() - 3]].concat()).unwrap();
        append(&root, Size(0), &event("third")).unwrap();
        let bytes = fs::read(root.path("journal")).unwrap();
        assert_eq!(read(&bytes).map(|(it, _)| it.name).collect::<Vec<_>>(), ["first", "third"]);
    }

    #[test]
    fn the_journal_stays_bounded() {
        let dir = tempfile::tempdir().unwrap();
        let root = Root::new(dir.path(), false, true);
        (0..5000).for_each(|_| append(&root, Size(1 << 20), &event("name")).unwrap());
        let size: u64 =
            FILES.iter().flat_map(|it| root.path(it).metadata()).map(|it| it.len()).sum();
        assert!((16 << 10..33 << 10).contains(&size), "{size}");
    }
}
