//! File locks with bounded waits. The system drops a lock when its process dies.

use std::fs::{File, OpenOptions, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::Root;
use crate::base::error::Result;
use crate::base::key::{Digest, Key};
use crate::base::retry;
use crate::sys;

/// An exclusive lock on a file in a cache. Where the file system has no locks, it excludes nobody.
pub struct FileLock {
    file: File,
    path: PathBuf,
    temporary: bool,
}

impl FileLock {
    /// Locks the file `name`, asking `keep_waiting` each time that it is found locked.
    pub fn acquire(
        root: &Root,
        name: &str,
        mut keep_waiting: impl FnMut(&File) -> bool,
    ) -> Result<Option<Self>> {
        let path = root.path(name);
        let attempt = || {
            let file = match root.create_file(name, OpenOptions::new().read(true).write(true)) {
                Ok(file) => file,
                Err(error) => return Some(Err(error)),
            };
            // It is closed between attempts. On Windows, its holder could not remove it otherwise.
            match sys::try_lock(&file) {
                // A lock on a file that its last holder has just removed excludes nobody.
                Ok(()) if !sys::is_at(&file, &path) && keep_waiting(&file) => None,
                Err(TryLockError::WouldBlock) if keep_waiting(&file) => None,
                Err(TryLockError::WouldBlock) => Some(Ok(None)),
                _ => Some(Ok(Some(file))),
            }
        };
        let file = retry::poll(Duration::MAX, attempt).unwrap_or(Ok(None))?;
        Ok(file.map(|file| Self { file, path, temporary: name.starts_with("tmp/") }))
    }

    /// Locks the file `name`, unless that takes longer than `patience`.
    pub fn within(root: &Root, name: &str, patience: Duration) -> Result<Option<Self>> {
        let start = Instant::now();
        Self::acquire(root, name, |_| start.elapsed() < patience)
    }

    /// The locked file.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Where the file was when it was locked.
    pub fn path(&self) -> &std::path::Path {
        &self.path
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        if self.temporary && sys::is_at(&self.file, &self.path) {
            let _ = sys::remove_file(&self.path);
        }
        sys::unlock(&self.file);
    }
}

/// Whether somebody holds the lock on the file at `path`.
pub fn is_held(path: &std::path::Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(sys::try_lock_shared(&file), Err(TryLockError::WouldBlock)))
}

/// The right to compile one key. Its file holds a digest that names the holder.
pub struct KeyLock(#[expect(dead_code, reason = "kept for its drop")] FileLock);

impl KeyLock {
    /// Takes the key's lock. Gives `None` after `patience`, or at once if this thread has it, as it
    /// does when the library builds in a process that also has the layer.
    pub fn acquire(root: &Root, key: Key, patience: Duration) -> Result<Option<Self>> {
        let me = Digest::of(sys::thread_name().as_bytes()).0;
        let start = Instant::now();
        let lock = FileLock::acquire(root, &format!("tmp/{key}.lock"), |file| {
            let mut holder = [0; 32];
            if sys::read_at(file, &mut holder, 0).is_ok() && holder == me {
                return false;
            }
            start.elapsed() < patience
        })?;
        if let Some(lock) = &lock {
            // This fails on a full disk, where the lock still works.
            let _ = sys::write_at(lock.file(), &me, 0);
        }
        Ok(lock.map(Self))
    }
}
