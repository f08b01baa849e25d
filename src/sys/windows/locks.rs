//! Locks on files, which keep out only those who ask for them too.
//!
//! Windows's locks are mandatory: other handles can't read or write the bytes that are locked, and
//! `File::try_lock` locks them all. So these lock one byte, past the end of any file.
#![allow(unsafe_code)]

use std::fs::{File, TryLockError};
use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::Foundation::ERROR_LOCK_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{
    LOCK_FILE_FLAGS, LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFile,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::win32::{check, is_one_of};

/// The upper half of the locked byte's offset, which is 2^62.
const OFFSET_HIGH: u32 = 1 << 30;

/// Takes the file's lock, unless another handle has it.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    lock(file, LOCKFILE_EXCLUSIVE_LOCK)
}

/// Takes a share of the file's lock, unless another handle has it all.
pub fn try_lock_shared(file: &File) -> Result<(), TryLockError> {
    lock(file, 0)
}

fn lock(file: &File, kind: LOCK_FILE_FLAGS) -> Result<(), TryLockError> {
    let mut place = OVERLAPPED::default();
    place.Anonymous.Anonymous.OffsetHigh = OFFSET_HIGH;
    let flags = kind | LOCKFILE_FAIL_IMMEDIATELY;
    // SAFETY: the handle is open, and the call is over when it returns.
    match check(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &raw mut place) }) {
        Err(error) if is_one_of(&error, &[ERROR_LOCK_VIOLATION]) => Err(TryLockError::WouldBlock),
        other => other.map_err(TryLockError::Error),
    }
}

/// Lets the lock go, if this handle has it. After a mere close, Windows may take its time.
pub fn unlock(file: &File) {
    // SAFETY: the handle is open.
    unsafe { UnlockFile(file.as_raw_handle(), 0, OFFSET_HIGH, 1, 0) };
}

/// Keeps `file` open, with its lock, for as long as this process lives.
pub fn keep_open_until_exit(file: File) -> std::io::Result<()> {
    std::mem::forget(file);
    Ok(())
}
