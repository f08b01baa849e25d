//! Locks on files, which keep out only those who ask for them too.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;

/// Takes the file's lock, unless another handle has it.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    file.try_lock()
}

/// Takes a share of the file's lock, unless another handle has it all.
pub fn try_lock_shared(file: &File) -> Result<(), TryLockError> {
    file.try_lock_shared()
}

/// Lets the lock go, if this handle has it. Closing is not enough: a child forked meanwhile shares
/// the open file.
pub fn unlock(file: &File) {
    let _ = file.unlock();
}

/// Keeps `file` open, with its lock, for as long as this process lives. It is mapped, so that it takes
/// no descriptor, which the application could notice or close.
#[allow(unsafe_code)]
pub fn keep_open_until_exit(file: File) -> io::Result<()> {
    // SAFETY: the mapping is new, and can't be read or written.
    let mapped = unsafe {
        libc::mmap(std::ptr::null_mut(), 1, libc::PROT_NONE, libc::MAP_SHARED, file.as_raw_fd(), 0)
    };
    if mapped == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(()) }
}
