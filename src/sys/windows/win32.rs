//! Turns the conventions of Windows's functions into Rust's.
#![allow(unsafe_code)]

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::io::{FromRawHandle, OwnedHandle};
use std::path::{Component, Path, Prefix};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::core::BOOL;

/// The most units that a path can have.
const LONGEST_PATH: usize = 32768;

/// Functions refuse a path of this many units or more, unless it starts with `\\?\`.
const LONGEST_PLAIN_PATH: usize = 248;

/// For a function that gives zero if it fails.
pub fn check(succeeded: BOOL) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// For a function that gives its error's code, or zero.
pub fn check_code(code: u32) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code as i32)) }
}

/// Whether `error` has one of these codes.
pub fn is_one_of(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as u32)))
}

/// # Safety
/// A function has just given `handle`, for the caller to close.
pub unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and has no other owner.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// `text` in UTF-16, with a terminator.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// As [`wide`], in a form that functions take however long it is.
pub fn wide_path(path: &Path) -> io::Result<Vec<u16>> {
    let path = std::path::absolute(path)?;
    let plain = wide(&path);
    let (start, skipped) = match path.components().next() {
        _ if plain.len() < LONGEST_PLAIN_PATH => return Ok(plain),
        Some(Component::Prefix(prefix)) => match prefix.kind() {
            Prefix::Disk(_) => (r"\\?\", 0),
            Prefix::UNC(..) => (r"\\?\UNC", 1),
            _ => return Ok(plain),
        },
        _ => return Ok(plain),
    };
    Ok(start.encode_utf16().chain(plain.into_iter().skip(skipped)).collect())
}

/// The path that `fill` writes to a buffer of the given size. It gives the length, or zero.
pub fn read_path(fill: impl FnOnce(*mut u16, u32) -> u32) -> io::Result<OsString> {
    let mut buffer = Vec::with_capacity(LONGEST_PATH);
    match fill(buffer.as_mut_ptr(), LONGEST_PATH as u32) as usize {
        0 => Err(io::Error::last_os_error()),
        LONGEST_PATH.. => Err(io::ErrorKind::InvalidFilename.into()),
        length => {
            // SAFETY: so many units have been written.
            unsafe { buffer.set_len(length) };
            Ok(OsString::from_wide(&buffer))
        }
    }
}
