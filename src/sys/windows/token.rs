//! Who this process runs as.
#![allow(unsafe_code)]

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null_mut;
use std::sync::OnceLock;

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::ConvertSidToStringSidW;
use windows_sys::Win32::Security::{
    GetTokenInformation, PSID, SID_AND_ATTRIBUTES, TOKEN_INFORMATION_CLASS, TOKEN_QUERY,
    TokenElevationType, TokenElevationTypeFull, TokenIntegrityLevel, TokenUser,
};
use windows_sys::Win32::System::SystemServices::SECURITY_MANDATORY_MEDIUM_RID;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::win32::{check, owned};

/// This user's security identifier, as in `S-1-5-21-1-2-3-1001`.
pub fn user() -> io::Result<&'static str> {
    static USER: OnceLock<String> = OnceLock::new();
    if let Some(user) = USER.get() {
        return Ok(user);
    }
    let user = identifier(TokenUser)?;
    Ok(USER.get_or_init(|| user))
}

/// Whether this process has rights that its user's others lack, as after "Run as administrator".
/// Those others can change the user's files and variables, so this one must not trust them.
///
/// A service's account has no such other processes, and nor has an administrator without UAC.
pub fn is_elevated() -> bool {
    static IS_ELEVATED: OnceLock<bool> = OnceLock::new();
    *IS_ELEVATED.get_or_init(|| !matches!(elevation(), Ok(kind) if kind != TokenElevationTypeFull))
}

fn elevation() -> io::Result<i32> {
    let token = own_token()?;
    let mut kind = 0;
    let mut length = size_of::<i32>() as u32;
    let answer = (&raw mut kind).cast();
    // SAFETY: the answer has the class's type, and that length.
    check(unsafe {
        GetTokenInformation(
            token.as_raw_handle(),
            TokenElevationType,
            answer,
            length,
            &raw mut length,
        )
    })?;
    Ok(kind)
}

/// Whether this process is above the medium integrity level, as elevated ones and services are.
pub fn has_high_integrity() -> bool {
    let label = identifier(TokenIntegrityLevel).unwrap_or_default();
    let level = label.rsplit('-').next().and_then(|level| level.parse::<i32>().ok());
    level.is_some_and(|level| level > SECURITY_MANDATORY_MEDIUM_RID)
}

/// For a `class` whose answer starts with an identifier.
fn identifier(class: TOKEN_INFORMATION_CLASS) -> io::Result<String> {
    let token = own_token()?;
    // An identifier has at most 68 bytes.
    let mut answer = [0_u64; 16];
    let start = answer.as_mut_ptr();
    let mut length = size_of_val(&answer) as u32;
    // SAFETY: the buffer has that length, and its first field points to an identifier within it.
    unsafe {
        let token = token.as_raw_handle();
        check(GetTokenInformation(token, class, start.cast(), length, &raw mut length))?;
        text_of((*start.cast::<SID_AND_ATTRIBUTES>()).Sid)
    }
}

fn own_token() -> io::Result<OwnedHandle> {
    let mut token = null_mut();
    // SAFETY: the handle can be written, and is then ours.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &raw mut token))?;
        owned(token)
    }
}

/// # Safety
/// `identifier` points to one.
pub unsafe fn text_of(identifier: PSID) -> io::Result<String> {
    let mut units = null_mut();
    // SAFETY: the text has a terminator, and is ours to free.
    unsafe {
        check(ConvertSidToStringSidW(identifier, &raw mut units))?;
        let length = (0..).take_while(|&at| *units.add(at) != 0).count();
        let text = String::from_utf16_lossy(std::slice::from_raw_parts(units, length));
        LocalFree(units.cast());
        Ok(text)
    }
}
