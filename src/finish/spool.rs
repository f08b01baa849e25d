//! What applications report to `clstash run`: records that any number of processes append to one file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ahead::Batch;
use super::report::Row;
use super::{Requester, Shortfall};
use crate::base::retry;
use crate::recipe::explain::Description;
use crate::store::records::{self, Mark};
use crate::sys;

/// The variable that names the spool. It holds the version, since the formats may differ.
pub const VARIABLE: &str = "CLSTASH_RUN_4";
/// The variable that turns the layer off.
pub const SWITCH: &str = "CLSTASH_LAYER";
/// The loader's list of layers.
pub const LAYERS: &str = "OPENCL_LAYERS";
/// A copy of that list which the loader leaves alone.
pub const ALL_LAYERS: &str = "CLSTASH_RUN_LAYERS";
/// The copy of the layer that `run` has put in that list.
pub const CHOSEN_LAYER: &str = "CLSTASH_RUN_LAYER";
/// An installed layer's usual file name, without the system's prefix and extension.
pub const LAYER_FILE_STEM: &str = "clstash_layer";
/// What the layer calls itself.
pub const LAYER_NAME: &str = "clstash: the compiled-program cache's layer";

const MARK: &Mark = b"\0cls";

/// One thing that happened in the command.
#[derive(Debug, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "nearly all are the large one")]
pub enum Notice {
    /// A loader has loaded the layer, in the process with this id.
    Loaded(u32),
    /// A build has ended on one device. If no store had its entry, with what went into the key.
    Built(Row, Option<Description>),
    /// Work may be left for this entry, once the command has ended.
    Left(Requester, Description),
    /// A build waits for these programs to be compiled ahead.
    Batch(Batch),
    /// The one notice that `run` itself writes: it has done what it could of the batch with this id.
    BatchEnded(u64),
    /// A loader would have loaded the layer, but [`SWITCH`] is off.
    SwitchedOff,
    /// A build has begun. Its process may be killed before it can report the outcome.
    Began,
    /// One that began has ended.
    Ended,
    /// The application has made a program from binaries of its own.
    OwnBinary,
    /// The entry that was loaded for this program and device left the driver something to compile.
    FellShort(String, Shortfall),
}

/// The file that stands beside `spool` for as long as no notice has been lost. Removing it needs no
/// disk space and no descriptor, so it works where writing doesn't.
pub fn seal(spool: &Path) -> PathBuf {
    spool.with_extension("clstash-whole")
}

/// Whether this process runs under `clstash run`.
pub fn is_under_run() -> bool {
    std::env::var_os(VARIABLE).is_some()
}

/// The spool of the `clstash run` above this process, if there is one that it may write to.
fn own_spool() -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(VARIABLE)?);
    // Whoever set the variable must not have an elevated process write to just any file.
    let is_safe =
        !sys::is_elevated() || (seal(&path).exists() && sys::other_writer_above(&path).is_none());
    is_safe.then_some(path)
}

/// Sends notices to the `clstash run` above this process, if there is one and it is still listening.
pub fn send<I: IntoIterator<Item = Notice>>(notices: impl FnOnce() -> I) {
    if let Some(path) = own_spool() {
        append(&path, notices);
    }
}

/// Adds notices to the spool at `path`, and says whether it could.
pub fn append<I: IntoIterator<Item = Notice>>(path: &Path, notices: impl FnOnce() -> I) -> bool {
    // It is opened for each use, since applications close descriptors that they don't know.
    let is_sent = sys::open_own_to_append(path).is_some_and(|mut spool| {
        let frame = |notice| records::frame(MARK, &notice);
        let framed: Vec<_> = notices().into_iter().flat_map(frame).collect();
        // One write keeps processes' notices apart.
        spool.write(&framed).is_ok_and(|written| written == framed.len())
    });
    if !is_sent {
        let _ = std::fs::remove_file(seal(path));
    }
    is_sent
}

/// Sends `question`, and waits for the answer, for `limit` at most.
pub fn ask(question: Notice, is_answer: impl Fn(&Notice) -> bool, limit: Duration) {
    let Some(path) = own_spool() else { return };
    let Ok(mut read) = path.metadata().map(|it| it.len()) else { return };
    if append(&path, || [question]) {
        retry::poll(limit, || match read_on(&path, &mut read) {
            Ok(notices) => notices.iter().any(&is_answer).then_some(()),
            // Nobody is listening any more.
            Err(_) => Some(()),
        });
    }
}

/// The notices that follow the first `read` bytes of the spool at `path`. Those count as read too.
pub fn read_on(path: &Path, read: &mut u64) -> io::Result<Vec<Notice>> {
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(*read))?;
    file.read_to_end(&mut bytes)?;
    let (notices, places): (Vec<_>, Vec<_>) = records::read(MARK, &bytes).unzip();
    *read += places.last().map_or(0, |last| last.end as u64);
    Ok(notices)
}

/// The notices in a spool, and whether that is all of it. A full disk can cut one short.
pub fn read(bytes: &[u8]) -> (Vec<Notice>, bool) {
    let (notices, places): (Vec<_>, Vec<_>) = records::read(MARK, bytes).unzip();
    (notices, places.iter().map(ExactSizeIterator::len).sum::<usize>() == bytes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_that_was_cut_short_is_reported_and_spares_those_before_it() {
        let whole = records::frame(MARK, &Notice::Loaded(1)).repeat(2);
        let count = |bytes| (read(bytes).0.len(), read(bytes).1);
        assert_eq!(count(&whole), (2, true));
        assert_eq!(count(&whole[..whole.len() - 1]), (1, false));
    }
}
