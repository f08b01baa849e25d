//! Takes a program's binary from PoCL, without having it generate anything.
//!
//! Asked for a binary, PoCL first generates generic code for every kernel. That takes many times as
//! long as the build, can crash, and is of no use to any launch. But PoCL skips a kernel that it finds
//! a file for, so each is given a [stand-in](super::stand_in) meanwhile.
//!
//! PoCL itself names the directory and packs the bitcode. So a stand-in in the wrong directory can
//! cost time, but can't give wrong code.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::variant::{self, GENERIC, Naming};
use super::{stand_in, unpack};
use crate::base::error::{Error, IoContext, Result};
use crate::base::retry;
use crate::drivers::driver::Driver;
use crate::drivers::vendor::Target;
use crate::object::pocl::Binary;
use crate::opencl::handle::RawProgram;
use crate::sys;

/// File systems allow 255 bytes, and PoCL adds `.o` to a library's name as it makes it.
const LONGEST_FILE_NAME: usize = 253;

/// Stand-ins are in place for a few milliseconds, so whoever has them longer has been stopped.
const LOCK_WAIT: Duration = Duration::from_secs(2);

/// The binary of `program`, which is an executable with these `kernels`. It has no launch code.
pub fn binary(target: &Target, program: &RawProgram, kernels: &[&str]) -> Result<Vec<u8>> {
    let naming = Naming::of(target.identity);
    let paths = Vec::from_iter(kernels.iter().map(|kernel| naming.path(kernel, GENERIC)));
    if paths.iter().flat_map(|path| path.split('/')).any(|name| name.len() > LONGEST_FILE_NAME) {
        return Err(Error::invalid("a kernel's name", "it is too long for PoCL's files"));
    }

    let cache = super::CACHE.dir().unwrap_or_default();
    let is_known = (3..=7).contains(&super::release(target.identity));
    // The user may have left this variable out of the identity.
    let runs_generic_code =
        std::env::var(super::SPECIALISATION).is_ok_and(|it| !it.starts_with('1'));
    // With its cache off, PoCL would compile the second program from scratch.
    let may_stand_in =
        is_known && super::is_cpu(target.identity) && !runs_generic_code && unpack::cache_is_on();
    if may_stand_in
        && cache.is_dir()
        && let Some(library) = stand_in::library(kernels)
    {
        let mut file = tempfile::tempfile_in(&cache).at("write", &cache)?;
        file.write_all(&library).at("write", &cache)?;
        // This is by the clock of the cache's own file system.
        let start = file.metadata().and_then(|it| it.modified()).at("read", &cache)?;
        if let Ok(stand_in) = sys::path_in_this_process(&file) {
            return with_stand_ins(target, &cache, &stand_in, &paths, start);
        }
    }
    with_generic_code(program, &cache)
}

fn with_generic_code(program: &RawProgram, cache: &Path) -> Result<Vec<u8>> {
    // PoCL aborts when it can't write what it has generated.
    if let Some(shortage) = sys::shortage(cache) {
        return Err(io::Error::other(shortage)).at("generate code in", cache);
    }
    let bytes = program.binary()?;
    let Some(mut binary) = Binary::parse(&bytes) else { return Ok(bytes) };
    for kernel in &mut binary.kernels {
        kernel.files.retain(|file| variant::of_path(file.path) == Some(GENERIC));
    }
    Ok(binary.to_bytes())
}

/// `paths` are those of the kernels' generic code, below the program's directory.
fn with_stand_ins(
    target: &Target,
    cache: &Path,
    stand_in: &Path,
    paths: &[String],
    start: SystemTime,
) -> Result<Vec<u8>> {
    // A program keeps the first binary that it gives, so the application's own is not asked. This
    // build is a hit in PoCL's cache.
    let second = target.driver.compile(target.recipe, &[target.device])?;

    let mut links = Links::new(cache)?;
    for dir in built_since(cache, start) {
        paths.iter().try_for_each(|path| links.add(stand_in, dir.join(path)))?;
    }
    let bytes = second.binary()?;
    drop(links);

    let unknown = || Error::invalid("PoCL's binary", "its format is not known");
    let mut binary = Binary::parse(&bytes).ok_or_else(unknown)?;
    binary.kernels.iter_mut().for_each(|kernel| kernel.files.clear());
    Ok(binary.to_bytes())
}

/// The directories of the programs that any process has built from source since `start`.
fn built_since(cache: &Path, start: SystemTime) -> Vec<PathBuf> {
    let children =
        |dir: &Path| fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path());
    let is_recent = |dir: &PathBuf| {
        let built = dir.join("last_accessed").metadata().and_then(|it| it.modified());
        built.is_ok_and(|time| time >= start)
    };
    let groups = children(cache).filter(|group| !group.ends_with(unpack::OWN));
    groups.flat_map(|group| children(&group)).filter(is_recent).collect()
}

/// Links to a stand-in, which lead nowhere for other processes, or after a kill. They are removed
/// when this is dropped. Their directories stay, since PoCL may be about to write there.
struct Links {
    paths: Vec<PathBuf>,
    /// PoCL's cache, locked so that no other process replaces a link that is in use.
    lock: File,
}

impl Links {
    fn new(cache: &Path) -> Result<Self> {
        let lock = File::open(cache).at("lock", cache)?;
        // A file system that has no locks is used without.
        let is_free = || !matches!(sys::try_lock(&lock), Err(TryLockError::WouldBlock));
        if retry::poll(LOCK_WAIT, || is_free().then_some(())).is_none() {
            return Err(io::Error::from(io::ErrorKind::TimedOut)).at("lock", cache);
        }
        Ok(Self { paths: Vec::new(), lock })
    }

    /// Links `path` to `original`, unless PoCL has code there.
    fn add(&mut self, original: &Path, path: PathBuf) -> Result<()> {
        remove_link(&path);
        let dir = path.parent().unwrap_or(&path);
        sys::create_private_dirs(dir).at("create", dir)?;
        match sys::link(original, &path) {
            Ok(()) => self.paths.push(path),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error).at("write", path),
        }
        Ok(())
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        self.paths.iter().for_each(|path| remove_link(path));
        sys::unlock(&self.lock);
    }
}

fn remove_link(path: &Path) {
    if path.is_symlink() {
        let _ = fs::remove_file(path);
    }
}
