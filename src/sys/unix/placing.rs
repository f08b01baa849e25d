//! Puts files where other processes will load or open them.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{other_writer, persist};
use crate::sys::{Changes, Users};

/// A number that tells this user's directories from those of the machine's other users.
pub fn user_number() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// This user's directory `name` in `parent`, unless anyone else could change or replace it.
pub fn private_dir(parent: &Path, name: &str) -> Option<PathBuf> {
    let me = user_number();
    let create = |dir: &Path| drop(DirBuilder::new().mode(0o700).create(dir));
    let is_safe = |dir: &Path| {
        dir.metadata().is_ok_and(|it| {
            let is_sticky = it.mode() & 0o1000 != 0 && [0, me].contains(&it.uid());
            is_sticky || other_writer(dir, &it).is_none()
        })
    };
    // A new home has no `.cache` yet.
    if parent.parent().is_some_and(is_safe) {
        create(parent);
    }
    let parent = parent.canonicalize().ok()?;
    let dir = parent.ancestors().all(is_safe).then(|| parent.join(name))?;
    create(&dir);
    let found = dir.symlink_metadata().ok()?;
    (found.is_dir() && found.uid() == me && found.mode() & 0o077 == 0).then_some(dir)
}

/// A file that needs no directory, and the path by which others can open it while this lives.
#[cfg(target_os = "linux")]
pub fn memory_file(contents: &[u8], changes: Changes) -> io::Result<(File, PathBuf)> {
    use rustix::fs::{MemfdFlags, SealFlags};

    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(rustix::fs::memfd_create("clstash", flags)?);
    file.write_all(contents)?;
    let seals = match changes {
        Changes::None => SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW,
        Changes::Growth => SealFlags::SHRINK,
    };
    rustix::fs::fcntl_add_seals(&file, seals)?;
    let path = PathBuf::from(format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()));
    path.metadata().map(|_| (file, path))
}

/// Puts a library in place by renaming, so that processes that have the old one loaded go on.
pub fn publish_library(path: &Path, contents: &[u8], users: Users) -> io::Result<()> {
    let mode = match users {
        Users::ThisOne => 0o500,
        Users::All => 0o755,
    };
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(contents)?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    persist(file, path)
}

/// Removes a library. Processes that have it loaded go on.
pub fn remove_library(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

/// A path that leads to `file` in this process alone, for as long as it is open.
pub fn path_in_this_process(file: &File) -> io::Result<PathBuf> {
    // `/proc` may count threads otherwise than this process does, so it is asked.
    let thread = fs::read_link("/proc/thread-self")?;
    let thread = thread.file_name().unwrap_or_default().display();
    let path = PathBuf::from(format!("/proc/self/task/{thread}/fd/{}", file.as_raw_fd()));
    path.metadata().map(|_| path)
}
