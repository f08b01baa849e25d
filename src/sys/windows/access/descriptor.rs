//! Security descriptors: a file's owner and its access list.
#![allow(unsafe_code)]

use std::io;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, GetNamedSecurityInfoW, SDDL_REVISION_1,
    SE_FILE_OBJECT,
};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, ACE_HEADER, DACL_SECURITY_INFORMATION, GetAce, INHERIT_ONLY_ACE,
    OWNER_SECURITY_INFORMATION, PSECURITY_DESCRIPTOR, SECURITY_ATTRIBUTES, SetFileSecurityW,
};
use windows_sys::Win32::System::SystemServices::{
    ACCESS_ALLOWED_ACE_TYPE, ACCESS_ALLOWED_CALLBACK_ACE_TYPE,
};

use crate::sys::windows::token;
use crate::sys::windows::win32::{check, check_code, wide, wide_path};

/// The identifier that stands for every user.
pub const EVERYONE: &str = "S-1-1-0";

/// All rights for the system and the administrators.
const ADMINISTRATORS: &str = "(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)";

/// A descriptor that Windows has allocated.
pub struct Descriptor(PSECURITY_DESCRIPTOR);

impl Descriptor {
    /// For this user, the system and the administrators alone. It inherits nothing, and all that is
    /// made below a directory inherits it.
    pub fn private() -> io::Result<Self> {
        let user = token::user()?;
        Self::parse(&format!("D:P(A;OICI;FA;;;{user}){ADMINISTRATORS}"))
    }

    /// As [`Descriptor::private`], but out of the reach of this user's unelevated processes.
    pub fn for_administrators() -> io::Result<Self> {
        Self::parse(&format!("O:BAD:P{ADMINISTRATORS}"))
    }

    fn parse(text: &str) -> io::Result<Self> {
        let text = wide(text);
        let mut made = Self(null_mut());
        // SAFETY: the text has a terminator, and the descriptor can be written.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &raw mut made.0,
                null_mut(),
            )
        })?;
        Ok(made)
    }

    /// What gives it to a new file. They point to `self`.
    pub fn attributes(&self) -> SECURITY_ATTRIBUTES {
        let length = size_of::<SECURITY_ATTRIBUTES>() as u32;
        SECURITY_ATTRIBUTES { nLength: length, lpSecurityDescriptor: self.0, bInheritHandle: 0 }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: it is null, or ours to free.
        unsafe { LocalFree(self.0) };
    }
}

/// Gives the file at `to` the access list of the one at `from`.
pub fn copy_access_list(from: &Path, to: &Path) -> io::Result<()> {
    let from = wide_path(from)?;
    let to = wide_path(to)?;
    let mut descriptor = Descriptor(null_mut());
    // SAFETY: the path has a terminator, and the descriptor can be written.
    check_code(unsafe {
        GetNamedSecurityInfoW(
            from.as_ptr(),
            SE_FILE_OBJECT,
            DACL_SECURITY_INFORMATION,
            null_mut(),
            null_mut(),
            null_mut(),
            null_mut(),
            &raw mut descriptor.0,
        )
    })?;
    // SAFETY: the path has a terminator, and Windows has just made the descriptor.
    check(unsafe { SetFileSecurityW(to.as_ptr(), DACL_SECURITY_INFORMATION, descriptor.0) })
}

/// Rights that an access list gives to a user or a group.
pub struct Grant {
    pub to: String,
    pub rights: u32,
    /// Whether they are only for what is made below the directory, and not for the directory itself.
    pub only_below: bool,
}

/// A file's owner, and all that its access list allows. What the list denies is left out.
pub fn read(path: &Path) -> io::Result<(String, Vec<Grant>)> {
    let path = wide_path(path)?;
    let mut descriptor = Descriptor(null_mut());
    let mut owner = null_mut();
    let mut list = null_mut();
    // SAFETY: the path has a terminator, and the answers can be written.
    check_code(unsafe {
        GetNamedSecurityInfoW(
            path.as_ptr(),
            SE_FILE_OBJECT,
            OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
            &raw mut owner,
            null_mut(),
            &raw mut list,
            null_mut(),
            &raw mut descriptor.0,
        )
    })?;
    // FAT has neither, and keeps nobody out.
    if owner.is_null() || list.is_null() {
        return Ok((EVERYONE.to_owned(), Vec::new()));
    }
    let mut grants = Vec::new();
    // SAFETY: the owner and the list are in the descriptor. Both types of entry start alike.
    unsafe {
        for index in 0..(*list).AceCount {
            let mut entry = null_mut();
            check(GetAce(list, index.into(), &raw mut entry))?;
            let header = *entry.cast::<ACE_HEADER>();
            if let ACCESS_ALLOWED_ACE_TYPE | ACCESS_ALLOWED_CALLBACK_ACE_TYPE =
                header.AceType.into()
            {
                let entry = entry.cast::<ACCESS_ALLOWED_ACE>();
                grants.push(Grant {
                    to: token::text_of((&raw mut (*entry).SidStart).cast())?,
                    rights: (*entry).Mask,
                    only_below: u32::from(header.AceFlags) & INHERIT_ONLY_ACE != 0,
                });
            }
        }
        Ok((token::text_of(owner)?, grants))
    }
}
