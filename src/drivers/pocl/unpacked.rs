//! Bounds what has been unpacked into PoCL's cache, which PoCL itself never tidies.
//!
//! Each directory has a file `in-use`. Every process that has loaded from there holds a share of its
//! lock until it ends, since PoCL may need the files at any launch. Its length is that of the binary,
//! and its time that of the last load.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use super::unpack::{OWN, is_shared, names_in};
use crate::base::sync::locked_soon;
use crate::base::units::Size;
use crate::sys;

const IN_USE: &str = "in-use";

/// The directories that this process holds.
static HELD: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Keeps `dir`, which is for a binary of `size` bytes, until this process ends. Says whether it is new.
pub fn hold(dir: &Path, size: usize) -> io::Result<bool> {
    let path = dir.join(IN_USE);
    let is_new = !path.exists();
    if !is_new && locked_soon(&HELD).is_some_and(|held| held.contains(dir)) {
        return Ok(false);
    }
    sys::check_may_make(dir.parent().unwrap_or(dir))?;
    sys::create_private_dirs(dir)?;
    let file = open(&path)?;
    if matches!(sys::try_lock_shared(&file), Err(TryLockError::WouldBlock))
        || !sys::is_at(&file, &path)
    {
        return Err(io::Error::other("it is being removed"));
    }
    file.set_len(size as u64)?;
    file.set_modified(SystemTime::now())?;
    sys::keep_open_until_exit(file)?;
    if let Some(mut held) = locked_soon(&HELD) {
        held.insert(dir.to_owned());
    }
    Ok(is_new)
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

/// Removes the least recently loaded directories from PoCL's cache, until the rest fit in `limit`.
/// Those that a running process uses stay.
pub fn trim(limit: Size) {
    let Some(own) = super::CACHE.dir().map(|cache| cache.join(OWN)) else { return };
    let describe = |name: String| {
        let dir = own.join(name);
        let marker = dir.join(IN_USE).metadata().ok();
        let loaded = marker.as_ref().and_then(|it| it.modified().ok());
        (loaded, marker.map_or(1, |it| it.len()), dir)
    };
    let mut dirs = Vec::from_iter(names_in(&own).filter(|name| is_shared(name)).map(describe));
    dirs.sort();

    let mut total: u64 = dirs.iter().map(|(_, size, _)| size).sum();
    for (_, size, dir) in dirs {
        if total > limit.0 && remove_unless_in_use(&dir).is_ok() {
            total -= size;
        }
    }
}

fn remove_unless_in_use(dir: &Path) -> io::Result<()> {
    let marker = open(&dir.join(IN_USE))?;
    sys::try_lock(&marker)?;
    // A load that comes now finds no directory, rather than half of one.
    let bin = tempfile::tempdir_in(dir.parent().unwrap_or(dir))?;
    fs::rename(dir, bin.path().join("removed"))
}
