//! Reads and replaces whole files.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{create_private_dirs, open_to_read, persist, temp_file_for};
use crate::base::units::Size;

/// Reads a regular file of at most `limit` bytes. A FIFO or a device is an error, not a wait.
pub fn read_regular(path: &Path, limit: u64) -> io::Result<(Vec<u8>, Metadata)> {
    let mut file = open_to_read(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
    }
    if metadata.len() > limit {
        let problem = format!("it is larger than the limit of {}", Size(limit));
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
    }
    let mut bytes = vec![0; metadata.len() as usize];
    file.read_exact(&mut bytes)?;
    Ok((bytes, metadata))
}

/// The whole of `file`, which must still have this `length`.
pub(super) fn read_unchanged(file: File, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length as usize + 1);
    file.take(length + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 != length {
        return Err(io::Error::other("its size changed as it was read"));
    }
    Ok(bytes)
}

/// Whether `path` is a regular file with exactly these contents.
pub fn has_contents(path: &Path, contents: &[u8]) -> bool {
    read_regular(path, contents.len() as u64).is_ok_and(|(found, _)| found == contents)
}

/// Whether the library at `path` has `text` in it.
pub fn holds(path: &Path, text: &str) -> bool {
    let library = read_regular(path, 256 << 20);
    library.is_ok_and(|(bytes, _)| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
}

/// Replaces a file by rename, without syncing it. It is as private as [`create_private_dirs`] makes
/// its directory.
pub fn replace_private_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let dir = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    create_private_dirs(dir)?;
    let mut file = NamedTempFile::new_in(dir)?;
    file.write_all(contents)?;
    persist(file, path)
}

/// New contents for a file of the user's, which take its place at once or not at all. Whoever could
/// use the file still can, and a link to it stays a link.
pub struct Replacement {
    file: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    /// Starts empty. There need be no file at `path` yet.
    pub fn of(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        Ok(Self { file: temp_file_for(&path)?, path })
    }

    /// Where the contents go.
    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// Syncs the contents, and puts them in place.
    pub fn commit(self) -> io::Result<()> {
        self.file().sync_all()?;
        persist(self.file, &self.path)
    }
}
