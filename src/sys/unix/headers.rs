//! The scanner's calls to the operating system.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

/// What two paths to one file or directory have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inode(u64, u64);

impl Inode {
    pub fn of(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }

    pub fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::of)
    }
}

/// Changes whenever a file does. Unlike the time of modification, `ctime` can't be set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(Inode, i64, i64);

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self(Inode::of(metadata), metadata.ctime(), metadata.ctime_nsec())
    }
}

pub fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// Opens without waiting, even for a FIFO. Gives nothing where a compiler would search on: if the
/// path leads nowhere, or to a directory.
pub fn open(path: &Path) -> io::Result<Option<(File, Metadata)>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = match rustix::fs::open(path, flags, Mode::empty()) {
        Ok(descriptor) => File::from(descriptor),
        Err(Errno::NOENT | Errno::NOTDIR | Errno::NAMETOOLONG) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    let metadata = file.metadata()?;
    Ok((!metadata.is_dir()).then_some((file, metadata)))
}

/// The whole of a regular file that `metadata` describes.
pub fn read(file: File, metadata: &Metadata) -> io::Result<Vec<u8>> {
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    crate::sys::read_unchanged(file, metadata.len())
}
