//! Takes a program's shaders from a worker's own cache, where no other program has any.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use super::{Shaders, shader_cache};
use crate::base::error::{IoContext, Result};
use crate::base::retry;
use crate::drivers::vendor::{Finishing, Unfinished};
use crate::object::entry::Artifact;
use crate::object::envelope;
use crate::sys::this_process;

/// Mesa's threads have the lowest priority, so on a busy machine they may take long.
const WRITE_WAIT: Duration = Duration::from_secs(60);

/// Removes what Mesa has made as it started, so that whatever comes later is the program's.
pub fn remove_startup_shaders() {
    for (_, path) in written_shaders().unwrap_or_default() {
        let _ = fs::remove_file(path);
    }
}

/// The entry with all that the back end makes when its binary is loaded.
pub fn add_shaders(job: &Unfinished) -> Result<Finishing> {
    // A source build's shaders may have other keys than a load's.
    let program = job.target.load(job.entry.binaries(job.target.config).remove(0))?;
    for name in job.artifact.answers.kernels.keys() {
        program.kernel(name)?;
    }

    let timed_out = std::io::Error::from(std::io::ErrorKind::TimedOut);
    let files = written_shaders().ok_or(timed_out).at("wait for", "Mesa's cache")?;
    let mut shaders = Shaders::new();
    for (key, path) in files {
        shaders.insert(key, fs::read(&path).at("read", &path)?.into());
    }
    if shaders.is_empty() {
        return Ok(Finishing::Kept("its code was not found in Mesa's cache".to_owned()));
    }
    Ok(Finishing::Done(Artifact { shaders: envelope::encode(&shaders), ..job.artifact.clone() }))
}

/// The cache's files by key, once Mesa's threads have written them all.
fn written_shaders() -> Option<Vec<([u8; 20], PathBuf)>> {
    // One look could miss work that passes from one thread to another.
    let is_idle = || (0..3).all(|_| this_process::busy_threads() <= 1);
    retry::poll(WRITE_WAIT, || is_idle().then(shader_cache::files))
}
