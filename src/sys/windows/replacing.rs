//! Opens, renames and removes files that others may have open.
//!
//! On NTFS, Windows 10 can replace and remove an open file as Linux does, if its holder agrees, as
//! Rust programs do. Virus scanners and indexers may not. On other file systems an open file can't
//! be replaced, and a removed one keeps its name, which nobody can open, until it is closed. Holders
//! soon let go, so these wait for them a little.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::Path;
use std::time::Duration;

use tempfile::NamedTempFile;
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_DELETE_PENDING, ERROR_SHARING_VIOLATION,
};

use super::file_id::open_with_rights;
use super::win32::is_one_of;
use crate::base::retry;

const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Renames a file or a directory, replacing any file at `to`.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    patiently(|| fs::rename(from, to))
}

/// Removes a file.
pub fn remove_file(path: &Path) -> io::Result<()> {
    once_free(path, || fs::remove_file(path))
}

/// Renames a temporary file into place, or else removes it.
pub fn persist(file: NamedTempFile, path: &Path) -> io::Result<()> {
    let (file, temporary) = file.keep().map_err(|failure| failure.error)?;
    drop(file);
    rename(&temporary, path).inspect_err(|_| drop(fs::remove_file(&temporary)))
}

/// Opens a file, once no other process stands in the way.
pub(super) fn open(path: &Path, options: &OpenOptions) -> io::Result<File> {
    once_free(path, || options.open(path))
}

/// Repeats `attempt` while it is refused, for a refusal that may mean "in use".
pub(super) fn patiently<T>(attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    repeat(attempt, || true)
}

/// As [`patiently`], but a lack of rights to `path`, which would last, costs no wait.
pub(super) fn once_free<T>(path: &Path, attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    // The name may have gone between the attempt and the look.
    let mut is_first = true;
    repeat(attempt, || std::mem::take(&mut is_first) || is_being_deleted(path))
}

/// Whether `path` has been removed but is still open. Any other file opens if no right is asked for.
pub(super) fn is_being_deleted(path: &Path) -> bool {
    let is_refused = |path| {
        let refusals = [ERROR_ACCESS_DENIED, ERROR_DELETE_PENDING];
        open_with_rights(path, 0).is_err_and(|error| is_one_of(&error, &refusals))
    };
    is_refused(path) && !path.parent().is_some_and(is_refused)
}

fn repeat<T>(
    mut attempt: impl FnMut() -> io::Result<T>,
    mut denial_may_pass: impl FnMut() -> bool,
) -> io::Result<T> {
    let mut may_pass = |error: &io::Error| {
        is_one_of(error, &[ERROR_SHARING_VIOLATION, ERROR_DELETE_PENDING])
            || (is_one_of(error, &[ERROR_ACCESS_DENIED]) && denial_may_pass())
    };
    let settled = retry::poll(LONGEST_WAIT, || match attempt() {
        Err(error) if may_pass(&error) => None,
        result => Some(result),
    });
    settled.unwrap_or_else(attempt)
}
