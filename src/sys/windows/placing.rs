//! Puts files where other processes will load or open them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{access, files, replacing, token};
use crate::sys::{Changes, Users, bytes_of};

/// What a library is renamed to end with, when it is replaced or removed while it is loaded.
const SET_ASIDE: &str = ".clstash-old";

/// A number that tells this user's directories from those of the machine's other users.
pub fn user_number() -> u32 {
    let last_part = token::user().ok().and_then(|user| user.rsplit('-').next());
    last_part.and_then(|part| part.parse().ok()).unwrap_or_default()
}

/// This user's directory `name` in `parent`, unless anyone else could change or replace it.
pub fn private_dir(parent: &Path, name: &str) -> Option<PathBuf> {
    let parent = std::path::absolute(parent).ok()?;
    if parent.ancestors().any(access::can_be_rearranged) {
        return None;
    }
    let dir = parent.join(name);
    let _ = access::create_private_dir(&dir);
    let found = dir.symlink_metadata().ok()?;
    (found.is_dir() && access::other_writer(&dir, &found).is_none()).then_some(dir)
}

/// Always fails: other processes can open only a file that is in a directory.
pub fn memory_file(_contents: &[u8], _changes: Changes) -> io::Result<(File, PathBuf)> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Puts a library in place, for whoever its directory allows. Processes that have the old one
/// loaded go on.
pub fn publish_library(path: &Path, contents: &[u8], _users: Users) -> io::Result<()> {
    let mut file = files::ordinary_temp_file(path.parent().unwrap_or(path))?;
    file.write_all(contents)?;
    crate::base::error::if_present(remove_library(path))?;
    replacing::persist(file, path)
}

/// Removes a library. One that is loaded can only be renamed, and goes at a later call.
pub fn remove_library(path: &Path) -> io::Result<()> {
    let dir = path.parent().unwrap_or(path);
    for file in fs::read_dir(dir)?.flatten() {
        if bytes_of(&file.file_name()).ends_with(SET_ASIDE.as_bytes()) {
            let _ = fs::remove_file(file.path());
        }
    }
    path.symlink_metadata()?;
    // The name is free at once, which after a removal it may not be.
    let aside =
        tempfile::Builder::new().suffix(SET_ASIDE).make_in(dir, |to| replacing::rename(path, to));
    aside.map(drop)
}

/// Fails: no path leads to a file in one process alone.
pub fn path_in_this_process(_file: &File) -> io::Result<PathBuf> {
    Err(io::ErrorKind::Unsupported.into())
}
