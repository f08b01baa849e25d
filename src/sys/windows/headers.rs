//! The scanner's calls to the operating system.
//!
//! Clang takes a name for UTF-8, and another compiler may take it to be in the system's code page.
//! Where they would differ over a header, opening it is an error, so that the build is not cached.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use super::file_id::{FileId, change_time};
use super::{code_page, files};
use crate::sys::bytes_of;

/// Stands for a name that is not UTF-8. No file's name can hold it.
const UNREADABLE: &str = "<not UTF-8>";

/// What two paths to one file or directory have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inode(FileId);

impl Inode {
    pub fn of(metadata: &Metadata) -> Self {
        metadata.stamp.0
    }

    pub fn at(path: &Path) -> Option<Self> {
        FileId::at(path).ok().map(Self)
    }
}

/// Changes whenever a file does, even if its time of modification is set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(Inode, i64);

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        metadata.stamp
    }
}

/// What is known of a file that has been opened.
pub struct Metadata {
    stamp: Stamp,
    length: u64,
}

impl Metadata {
    pub fn len(&self) -> u64 {
        self.length
    }
}

pub fn path(bytes: &[u8]) -> &Path {
    Path::new(str::from_utf8(bytes).unwrap_or(UNREADABLE))
}

pub fn bytes(path: &Path) -> &[u8] {
    bytes_of(path.as_os_str())
}

/// Gives nothing where a compiler would search on: if the path leads nowhere, or to a directory.
pub fn open(path: &Path) -> io::Result<Option<(File, Metadata)>> {
    if path.iter().any(|name| name == UNREADABLE) {
        return Err(io::Error::other("compilers disagree on what that name means"));
    }
    let file = match files::open_to_read(path) {
        Ok(file) => file,
        Err(_) if path.is_dir() => return Ok(None),
        Err(error) if !leads_nowhere(&error) => return Err(error),
        Err(_) if exists_in_code_page(path) => {
            return Err(io::Error::other("its name is in the system's code page, not in UTF-8"));
        }
        Err(_) => return Ok(None),
    };
    let metadata = file.metadata()?;
    let stamp = Stamp(Inode(FileId::of(&file)?), change_time(&file)?);
    Ok(Some((file, Metadata { stamp, length: metadata.len() })))
}

/// A name is invalid if it holds a quote, as some readings of the options leave it.
fn leads_nowhere(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename
    )
}

/// Text in a code page for Chinese, say, may happen to be valid UTF-8 too.
fn exists_in_code_page(path: &Path) -> bool {
    if bytes(path).is_ascii() {
        return false;
    }
    let mut reached = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) if !reached.join(name).exists() => {
                reached.push(code_page::decode(bytes_of(name)));
            }
            other => reached.push(other),
        }
    }
    reached.is_file()
}

/// The whole of the file that `metadata` describes.
pub fn read(file: File, metadata: &Metadata) -> io::Result<Vec<u8>> {
    crate::sys::read_unchanged(file, metadata.length)
}
