//! Locks on files, which keep out only those who ask for them too.

use std::fs::{File, TryLockError};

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
