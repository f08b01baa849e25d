//! Descriptors that stay open between an application's calls.
//!
//! A daemon closes every descriptor that it doesn't know, and its own files and sockets then get the
//! same numbers. Using or closing such a number would harm it, and could hand it a secret.

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::fs::SeekFrom;

/// A socket, a pipe or a file that is neither used nor closed once the application has closed it.
#[derive(Debug)]
pub struct Retained<T: AsFd> {
    open: Option<T>,
    identity: OpenFile,
}

/// A device and an inode, and the position in a file.
type OpenFile = (u64, u64, Option<u64>);

#[allow(clippy::unnecessary_cast, reason = "the types differ between targets")]
fn identity(open: impl AsFd) -> io::Result<OpenFile> {
    let status = rustix::fs::fstat(&open)?;
    Ok((status.st_dev as u64, status.st_ino as u64, rustix::fs::tell(&open).ok()))
}

impl<T: AsFd> Retained<T> {
    /// A file must be read at explicit offsets from now on. It is given a position of its own, which
    /// tells it from any other opening of the same file.
    pub fn new(open: T) -> io::Result<Self> {
        static POSITION: AtomicU32 = AtomicU32::new(1 << 30);
        let position = POSITION.fetch_add(1, Ordering::Relaxed);
        // A socket or a pipe has no position, and needs none.
        let _ = rustix::fs::seek(&open, SeekFrom::Start(position.into()));
        Ok(Self { identity: identity(&open)?, open: Some(open) })
    }

    /// Fails if the application has closed it.
    pub fn get(&self) -> io::Result<&T> {
        match &self.open {
            Some(open) if identity(open).is_ok_and(|now| now == self.identity) => Ok(open),
            _ => Err(io::Error::other("the application has closed its descriptor")),
        }
    }
}

impl<T: AsFd> Drop for Retained<T> {
    fn drop(&mut self) {
        if self.get().is_err() {
            std::mem::forget(self.open.take());
        }
    }
}
