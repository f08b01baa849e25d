//! Replaces an entry's binary by one that leaves the driver nothing to compile.

use std::path::Path;

use opencl3::context::Context;

use super::real::ClDriver;
use super::{nvidia, pocl};
use crate::config::Config;
use crate::object::entry::{Artifact, Entry, State};
use crate::opencl::handle::RawDevice;
use crate::recipe::{Recipe, Step};

/// An entry to finish, in a process that does nothing else.
pub struct Unfinished<'a> {
    /// A context for the entry's device alone.
    pub context: &'a Context,
    /// The driver for that context.
    pub driver: ClDriver<'a>,
    /// The device.
    pub device: RawDevice,
    /// The entry as it is.
    pub entry: &'a Entry,
    /// The PoCL cache directory that applications use, which this process's own is not.
    pub pocl_cache: Option<&'a Path>,
}

impl Unfinished<'_> {
    /// The finished entry, unless this one is as finished as it can be. Launches that the driver is
    /// found to have seen are added to `recipe`.
    pub fn finish(&self, recipe: &mut Recipe, config: &Config) -> Option<Entry> {
        let mut meta = self.entry.meta().clone();
        let identity = &meta.description.identity;
        let artifact = self.entry.artifact().ok()?;
        if matches!(recipe.step, Step::Compile(_)) || artifact.answers.kernels.is_empty() {
            return None;
        }
        let (is_pocl, is_nvidia) = (pocl::VENDOR.makes(identity), nvidia::VENDOR.makes(identity));
        recipe.add_launches(meta.launches.iter().cloned());
        if is_pocl {
            recipe.add_launches(pocl::finish::launches_seen(self, &artifact));
        }
        let plain = meta.state == State::Plain && (config.machine_code || !is_nvidia);
        if !plain && recipe.launches.is_subset(&meta.launches) {
            return None;
        }

        let finished: Option<Result<Artifact, String>> = if is_pocl {
            Some(pocl::finish::add_launch_code(self, recipe, &artifact))
        } else if is_nvidia {
            plain.then(|| nvidia::finish::assemble(self, recipe, &artifact))
        } else {
            Some(Ok(artifact.clone()))
        };
        meta.launches.clone_from(&recipe.launches);
        let (state, artifact) = match finished {
            Some(Ok(finished)) => (State::Finished, finished),
            Some(Err(why)) => (State::Kept(why), artifact),
            None => (meta.state, artifact),
        };
        meta.state = state;
        Entry::new(&meta, &artifact).ok().filter(|_| recipe.changed_header().is_none())
    }
}
