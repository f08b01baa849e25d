//! Renames and removes files that others may have open, which is no obstacle here.

use std::path::Path;
use std::{fs, io};

use tempfile::NamedTempFile;

/// Renames a file or a directory, replacing any file at `to`.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}

/// Removes a file.
pub fn remove_file(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

/// Renames a temporary file into place, or else removes it.
pub fn persist(file: NamedTempFile, path: &Path) -> io::Result<()> {
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
