//! Reads whole files.

use std::fs::Metadata;
use std::io::{self, Read};
use std::path::Path;

use super::{open_to_read, prefault};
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
    prefault(&mut bytes);
    file.read_exact(&mut bytes)?;
    Ok((bytes, metadata))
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
