//! sled's own files: opening, closing and copying them, and the room that they need.

use std::fs::{self, File};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::HOLDER_PATIENCE;
use crate::base::error::{Error, IoContext, Result, StoreFault, if_present};
use crate::base::units::Size;
use crate::sys;

/// sled hangs on a full disk, so it isn't let near one.
const RESERVE: u64 = 4 << 20;

/// sled frees space a segment at a time, so its default of 512 KiB swamps a small cache.
const SEGMENT_SIZE: usize = 32 << 10;

/// Where sled keeps large values, in files that it never changes.
const BLOBS: &str = "blobs";

/// Fails unless `size` bytes can be written in `path` with room to spare.
pub(super) fn check_room(path: &Path, size: u64) -> Result<()> {
    let free = sys::free_space(path).at("examine", path)?;
    if free < RESERVE.saturating_add(size.saturating_add(size / 4)) {
        let source = io::Error::new(
            io::ErrorKind::StorageFull,
            format!("the disk is full ({} free)", Size(free)),
        );
        return Err(source).at("write", path);
    }
    Ok(())
}

pub(super) fn scratch(size: u64) -> Result<TempDir> {
    let mut roomy = sys::temp_dirs().into_iter().filter(|dir| check_room(dir, size).is_ok());
    roomy.find_map(|dir| sys::private_temp_dir(&dir).ok()).ok_or_else(|| {
        let problem = format!(
            "the database needs {} of working space; point TMPDIR at a disk that has it, or run \
             `clstash cache clear`",
            Size(RESERVE.saturating_add(size + size / 4))
        );
        Error::store(std::env::temp_dir().display(), problem)
    })
}

/// Opens a stand-in for a database that can't be written. It links to the large values.
pub(super) fn open_copy(path: &Path) -> Result<(TempDir, sled::Db)> {
    let copy = scratch(0)?;
    if_present(copy_tree(path, copy.path(), Blobs::Linked)).at("copy", path)?;
    check_room(copy.path(), 0)?;
    let db = open_sled(copy.path())?;
    Ok((copy, db))
}

pub(super) fn open_sled(path: &Path) -> Result<sled::Db> {
    // A kill during `open` leaves one of these, and it can make the next `open` fail.
    for file in fs::read_dir(path).into_iter().flatten().flatten() {
        if file.path().extension().is_some_and(|extension| extension == "generating") {
            let _ = fs::remove_file(file.path());
        }
    }
    await_release(path);
    let config = sled::Config::new().path(path).segment_size(SEGMENT_SIZE);
    guarded(path, || config.cache_capacity(64 << 20).flush_every_ms(None).open())
}

pub(super) fn close(db: Option<sled::Db>, path: &Path) {
    if let Some(db) = db {
        let _ = catch_unwind(AssertUnwindSafe(|| drop(db)));
        await_release(path);
    }
}

/// sled's threads, and with them its own lock, can outlive the handle for a moment.
fn await_release(path: &Path) {
    let Ok(file) = File::open(path.join("db")) else { return };
    let start = Instant::now();
    while matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))
        && start.elapsed() < HOLDER_PATIENCE
    {
        std::thread::sleep(Duration::from_millis(1));
    }
    let _ = file.unlock();
}

/// Syncs the large values numbered `from` and up, which sled itself never does. Gives the number to
/// go on from.
pub(super) fn sync_blobs(path: &Path, from: u64) -> io::Result<u64> {
    let (dir, mut next) = (path.join(BLOBS), from);
    for file in fs::read_dir(&dir)? {
        let file = file?;
        let number = file.file_name().to_str().and_then(|name| name.parse::<u64>().ok());
        if let Some(number) = number.filter(|number| *number >= from) {
            if_present(File::open(file.path()).and_then(|file| file.sync_all()))?;
            next = next.max(number + 1);
        }
    }
    File::open(dir)?.sync_all().map(|()| next)
}

/// sled panics on some kinds of damage.
pub(super) fn guarded<T>(path: &Path, action: impl FnOnce() -> sled::Result<T>) -> Result<T> {
    let damaged = |how: &dyn std::fmt::Display| StoreFault::Damaged(how.to_string()).at(path);
    match catch_unwind(AssertUnwindSafe(action)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(error))) if !is_garbled(&error) => Err(error).at("use", path),
        Ok(Err(error)) => Err(damaged(&error)),
        Err(_) => Err(damaged(&"sled panicked")),
    }
}

fn is_garbled(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
    matches!(error.kind(), InvalidData | NotFound | UnexpectedEof)
}

pub(super) fn remove_tree(path: &Path) -> io::Result<()> {
    if_present(fs::remove_dir_all(path)).map(drop)
}

/// What a copy does with large values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Blobs {
    Copied,
    Linked,
}

/// The copies are writable, whatever the originals are.
pub(super) fn copy_tree(from: &Path, to: &Path, blobs: Blobs) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for file in fs::read_dir(from)? {
        let file = file?;
        let (kind, target) = (file.file_type()?, to.join(file.file_name()));
        if kind.is_dir() {
            copy_tree(&file.path(), &target, blobs)?;
        } else if blobs == Blobs::Linked && from.ends_with(BLOBS) {
            sys::link(&file.path(), &target)?;
        } else if kind.is_file() {
            io::copy(&mut File::open(file.path())?, &mut File::create(target)?)?;
        }
    }
    Ok(())
}
