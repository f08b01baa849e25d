//! What mends sled's faults, and must know its files to do so. It hangs on a full disk, can't open
//! what it can't write, trips over what a kill leaves, and syncs none of its large values.

use std::fs::{self, DirEntry, File};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::HOLDER_PATIENCE;
use crate::base::error::{Error, IoContext, Result, StoreFault, if_present};
use crate::base::retry;
use crate::base::units::Size;
use crate::sys;
use crate::sys::Scratch;
use crate::sys::advice::TEMP_VARIABLE;

/// sled hangs on a full disk, so it isn't let near one.
const RESERVE: u64 = 4 << 20;

/// sled frees space a segment at a time, so its default of 512 KiB swamps a small cache.
const SEGMENT_SIZE: usize = 32 << 10;

/// What sled may cache of small values. Large ones are the session's to count. It applies the limit
/// only now and then, so it holds some thousands of leaves beyond it.
const CACHE_SIZE: u64 = 1 << 20;

/// sled's log, which holds all but the large values.
pub(super) const LOG: &str = "db";

/// Where sled keeps large values, in files that it never changes.
const BLOBS: &str = "blobs";

/// Fails unless `size` bytes can be written in `path` with room to spare.
pub fn check_room(path: &Path, size: u64) -> Result<()> {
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

pub(super) fn scratch(size: u64) -> Result<Scratch> {
    let mut roomy = sys::temp_dirs().into_iter().filter(|dir| check_room(dir, size).is_ok());
    roomy.find_map(|dir| Scratch::new(&dir).ok()).ok_or_else(|| {
        let problem = format!(
            "the database needs {} of working space; point {TEMP_VARIABLE} at a disk that has it, or run \
             `clstash cache clear`",
            Size(RESERVE.saturating_add(size + size / 4))
        );
        Error::store(std::env::temp_dir().display(), problem)
    })
}

/// Makes a stand-in for a database that can't be written. It links to the large values.
pub(super) fn stand_in(path: &Path) -> Result<Scratch> {
    let stand_in = scratch(0)?;
    if path.exists() {
        copy(path, stand_in.path(), Blobs::Linked).at("copy", path)?;
    }
    check_room(stand_in.path(), 0)?;
    Ok(stand_in)
}

/// The files of the database in `path`, but for its large values.
fn own_files(path: &Path) -> impl Iterator<Item = DirEntry> {
    let all = fs::read_dir(path).into_iter().flatten().flatten();
    all.filter(|file| file.file_type().is_ok_and(|kind| kind.is_file()))
}

pub(super) fn open_sled(path: &Path) -> Result<sled::Db> {
    // A kill during `open` leaves one of these, and it can make the next `open` fail.
    for file in own_files(path) {
        if file.path().extension().is_some_and(|extension| extension == "generating") {
            let _ = fs::remove_file(file.path());
        }
    }
    await_release(path);
    let config = sled::Config::new().path(path).segment_size(SEGMENT_SIZE);
    let db = guarded(path, || config.cache_capacity(CACHE_SIZE).flush_every_ms(None).open())?;
    if !db.was_recovered() {
        // A kill before the first flush leaves values that sled overlooks, and then collides with.
        for number in blobs(path).at("list", path)? {
            fs::remove_file(blob_path(path, number)).at("recover", path)?;
        }
    }
    Ok(db)
}

pub(super) fn close(db: sled::Db, path: &Path) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(db)));
    await_release(path);
}

/// sled's threads, and with them its own lock, can outlive the handle for a moment.
fn await_release(path: &Path) {
    let Ok(file) = File::open(path.join(LOG)) else { return };
    retry::poll(HOLDER_PATIENCE, || match sys::try_lock(&file) {
        Err(fs::TryLockError::WouldBlock) => None,
        _ => Some(()),
    });
    sys::unlock(&file);
}

/// The numbers of the large values. Later ones have higher numbers.
fn blobs(path: &Path) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for file in fs::read_dir(path.join(BLOBS))? {
        numbers.extend(file?.file_name().to_str().and_then(|name| name.parse::<u64>().ok()));
    }
    Ok(numbers)
}

/// The file of the large value `number`.
fn blob_path(path: &Path, number: u64) -> PathBuf {
    path.join(BLOBS).join(number.to_string())
}

/// Syncs the large values numbered `from` and up, and then the log. Gives the number to go on from.
pub(super) fn sync_values(path: &Path, from: u64) -> io::Result<u64> {
    let mut next = from;
    for number in blobs(path)?.into_iter().filter(|number| *number >= from) {
        if_present(sys::sync_file(&blob_path(path, number)))?;
        next = next.max(number + 1);
    }
    if next > from {
        sys::sync_dir(&path.join(BLOBS))?;
    }
    sys::sync_file(&path.join(LOG))?;
    Ok(next)
}

/// Syncs the files that sled makes as it opens a database.
pub(super) fn sync_layout(path: &Path) -> io::Result<()> {
    own_files(path).try_for_each(|file| if_present(sys::sync_file(&file.path())).map(drop))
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

/// Copies a database. The copies are writable, whatever the originals are.
pub(super) fn copy(from: &Path, to: &Path, blobs: Blobs) -> io::Result<()> {
    for file in WalkDir::new(from) {
        let file = file?;
        let within = file.path().strip_prefix(from).map_err(io::Error::other)?;
        let target = to.join(within);
        if file.file_type().is_dir() || file.depth() == 0 {
            fs::create_dir_all(target)?;
        } else if blobs == Blobs::Linked && within.starts_with(BLOBS) {
            sys::link(file.path(), &target)?;
        } else if file.file_type().is_file() {
            io::copy(&mut File::open(file.path())?, &mut File::create(target)?)?;
        }
    }
    Ok(())
}
