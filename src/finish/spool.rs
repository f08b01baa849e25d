//! What applications tell `clstash run`: records that any number of processes append to one file.

use std::ffi::OsString;
use std::io::Write;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::report::Row;
use crate::base::error::Error;
use crate::cache::Served;
use crate::opencl::handle::RawDevice;
use crate::recipe::Recipe;
use crate::recipe::explain::Description;
use crate::store::records::{self, Mark};
use crate::sys;

/// The variable that names the spool. It holds the version, since the formats may differ.
pub const VARIABLE: &str = "CLSTASH_RUN_2";
/// The variable that turns the layer off.
pub const SWITCH: &str = "CLSTASH_LAYER";
/// The loader's list of layers.
pub const LAYERS: &str = "OPENCL_LAYERS";
/// A copy of that list which the loader leaves alone.
pub const ALL_LAYERS: &str = "CLSTASH_RUN_LAYERS";
/// What the layer calls itself.
pub const LAYER_NAME: &str = "clstash: the compiled-program cache's layer";

const MARK: &Mark = b"\0cls";

/// One thing that happened in the command.
#[derive(Debug, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "nearly all are the large one")]
pub enum Notice {
    /// A loader has loaded the layer.
    Loaded,
    /// A build has ended on one device. If no store had its entry, with what went into the key.
    Built(Row, Option<Description>),
    /// The cache in this directory may get jobs.
    Cache(OsString),
}

/// Tells the `clstash run` above this process, if there is one and it is still listening.
pub fn tell<I: IntoIterator<Item = Notice>>(notices: impl FnOnce() -> I) {
    // It is opened for each use, since applications close descriptors that they don't know.
    let spool = std::env::var_os(VARIABLE).and_then(|path| sys::open_own_to_append(path.as_ref()));
    if let Some(mut spool) = spool {
        let framed = notices().into_iter().flat_map(|notice| records::frame(MARK, &notice));
        // One write keeps processes' notices apart.
        let _ = spool.write(&framed.collect::<Vec<_>>());
    }
}

/// Tells of a build that succeeded.
pub fn tell_served(recipe: &Recipe, served: &[Served], took: Duration) {
    let notice =
        |one: &Served| Notice::Built(Row::new(&recipe.name, one, took), one.absent(recipe));
    tell(|| served.iter().map(notice));
}

/// Tells of a build that the driver rejected.
pub fn tell_failed(name: &str, devices: &[RawDevice], error: &Error, took: Duration) {
    let reason = error.code().map_or(error.to_string(), |code| format!("the build failed: {code}"));
    let row = |device: &RawDevice| Row::failed(name, &device.name(), &reason, took);
    tell(|| devices.iter().map(|device| Notice::Built(row(device), None)));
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
        let whole = records::frame(MARK, &Notice::Loaded).repeat(2);
        let count = |bytes| (read(bytes).0.len(), read(bytes).1);
        assert_eq!(count(&whole), (2, true));
        assert_eq!(count(&whole[..whole.len() - 1]), (1, false));
    }
}
