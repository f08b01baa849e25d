//! The system's code page, in which loaders and some compilers take paths.
#![allow(unsafe_code)]

use std::ffi::{OsStr, OsString};
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Globalization::{CP_ACP, MultiByteToWideChar, WideCharToMultiByte};

/// What `bytes` mean in it.
pub fn decode(bytes: &[u8]) -> OsString {
    let mut units = vec![0; bytes.len()];
    let size = bytes.len() as i32;
    // SAFETY: both buffers have that size.
    let length =
        unsafe { MultiByteToWideChar(CP_ACP, 0, bytes.as_ptr(), size, units.as_mut_ptr(), size) };
    OsString::from_wide(&units[..length as usize])
}

/// Whether it has every letter of `text`.
pub fn can_spell(text: &OsStr) -> bool {
    let units: Vec<_> = text.encode_wide().collect();
    let mut bytes = vec![0; 4 * units.len()];
    // SAFETY: both buffers have their sizes given.
    let length = unsafe {
        let (count, size) = (units.len() as i32, bytes.len() as i32);
        WideCharToMultiByte(
            CP_ACP,
            0,
            units.as_ptr(),
            count,
            bytes.as_mut_ptr(),
            size,
            null(),
            null_mut(),
        )
    };
    decode(&bytes[..length as usize]) == text
}
