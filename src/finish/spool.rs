//! What the layer tells `clstash run`: notices that any number of processes append to one file.
//!
//! ```text
//! spool  = notice*
//! notice = length:u32le bincode checksum
//! ```

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;

use serde::{Deserialize, Serialize};

use crate::base::key::Key;
use crate::finish::report::Row;
use crate::object::envelope;
use crate::recipe::explain::Description;
use crate::recipe::identity::Identity;
use crate::sys;

/// The variable that names the spool. It holds the version, since the formats may differ.
pub const VARIABLE: &str = "CLSTASH_RUN_1";
/// The variable that turns the layer off.
pub const SWITCH: &str = "CLSTASH_LAYER";
/// The loader's list of layers.
pub const LAYERS: &str = "OPENCL_LAYERS";
/// A copy of that list which the loader leaves alone.
pub const ALL_LAYERS: &str = "CLSTASH_RUN_LAYERS";
/// What the layer calls itself.
pub const LAYER_NAME: &str = "clstash: the compiled-program cache's layer";

/// One thing that happened in the command.
#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    /// A loader has loaded the layer.
    Loaded,
    /// A build has ended on one device. If no store had its entry, with what went into the key.
    Built(Row, Option<Description>),
    /// An entry is to be made or finished.
    Unfinished(Job),
}

/// A recorded recipe whose entry for one device is absent, or lacks the code for a launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// The program's name.
    pub name: String,
    /// The recipe's key.
    pub recipe: Key,
    /// The device.
    pub identity: Identity,
    /// Where that device, and the cache, are to be found.
    pub setting: Setting,
}

/// As much of a process's surroundings as chooses its drivers and its cache. No credentials.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Setting {
    /// The variables that [`Setting::covers`], and those in the device's identity.
    pub variables: BTreeMap<OsString, OsString>,
    /// The working directory, from which their paths may start.
    pub directory: Option<OsString>,
}

impl Setting {
    /// This process's, in which a device has `identity`.
    pub fn here(identity: &Identity) -> Self {
        let wanted =
            |name: &str| Self::covers(name) || identity.facts.contains_key(&format!("${name}"));
        let mut variables: BTreeMap<_, _> =
            std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(wanted)).collect();
        // An application may bring a loader of its own, which knows other drivers.
        let loader = sys::library::loaded_library("libOpenCL.so");
        variables.extend(loader.map(|path| ("OPENCL_DYLIB_PATH".into(), path.into())));
        Self { variables, directory: std::env::current_dir().ok().map(Into::into) }
    }

    /// Whether the variable `name` is part of a setting.
    pub fn covers(name: &str) -> bool {
        const PREFIXES: &str = "CLSTASH_ OCL_ OPENCL_ POCL_ CUDA_ RUSTICL_ MESA_ CLOVER_ AMD_ GPU_ \
                                HSA_ ROCR_ IGC_ NEO ZE_ XDG_CACHE_HOME XDG_CONFIG_HOME";
        let is_ours = ["CLSTASH_TOKEN", "CLSTASH_REMOTE", VARIABLE, ALL_LAYERS].contains(&name);
        ["HOME", "PATH", "LD_LIBRARY_PATH"].contains(&name)
            || (!is_ours && PREFIXES.split(' ').any(|prefix| name.starts_with(prefix)))
    }
}

/// A spool that is open for appending.
pub struct Spool(File);

impl Spool {
    /// The spool of the `clstash run` above this process, while that is still listening. It is
    /// opened for each use, since applications close descriptors that they don't know.
    pub fn inherited() -> Option<Self> {
        sys::open_own_to_append(std::env::var_os(VARIABLE)?.as_ref()).map(Self)
    }

    /// Appends in one write, which keeps processes' notices apart.
    pub fn append(mut self, notices: impl IntoIterator<Item = Notice>) {
        let _ = self.0.write(&notices.into_iter().flat_map(frame).collect::<Vec<_>>());
    }
}

fn frame(notice: Notice) -> Vec<u8> {
    let body = envelope::with_checksum(envelope::encode(&notice));
    [&(body.len() as u32).to_le_bytes()[..], &body].concat()
}

/// The notices in a spool, and whether that is all of it. A full disk can cut one short.
pub fn read(mut bytes: &[u8]) -> (Vec<Notice>, bool) {
    let next = || {
        let (length, rest) = bytes.split_first_chunk()?;
        let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        let notice = envelope::decode(envelope::without_checksum(body)?).ok()?;
        bytes = rest;
        Some(notice)
    };
    (std::iter::from_fn(next).collect(), bytes.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_that_was_cut_short_is_reported_and_spares_those_before_it() {
        let whole = [frame(Notice::Loaded), frame(Notice::Loaded)].concat();
        let count = |bytes| (read(bytes).0.len(), read(bytes).1);
        assert_eq!(count(&whole), (2, true));
        assert_eq!(count(&whole[..whole.len() - 1]), (1, false));
    }

    #[test]
    fn a_setting_has_no_credentials() {
        assert!(Setting::covers("POCL_DEVICES") && Setting::covers("CLSTASH_DIR"));
        for name in ["CLSTASH_TOKEN", "CLSTASH_REMOTE", "AWS_SECRET_ACCESS_KEY"] {
            assert!(!Setting::covers(name), "{name}");
        }
    }
}
