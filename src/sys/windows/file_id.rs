//! Which file a handle has open.
#![allow(unsafe_code)]

use std::fs::{File, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS, FILE_ID_INFO,
    FILE_INFO_BY_HANDLE_CLASS, FileBasicInfo, FileIdInfo, GetFileInformationByHandle,
    GetFileInformationByHandleEx, GetFinalPathNameByHandleW, VOLUME_NAME_NT,
};

use super::win32::{check, read_path};

/// What two paths to one file or directory have in common, in whatever case they are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    volume: u64,
    number: u128,
}

impl FileId {
    /// That of an open file.
    pub fn of(file: &File) -> io::Result<Self> {
        Self::long(file).or_else(|| Self::short(file)).map_or_else(|| Self::by_name(file), Ok)
    }

    /// That of the file or directory at `path`.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::of(&open_with_rights(path, 0)?)
    }

    /// ReFS needs all 128 bits.
    fn long(file: &File) -> Option<Self> {
        // SAFETY: that is the class's type.
        let id: FILE_ID_INFO = unsafe { information(file, FileIdInfo) }.ok()?;
        let number = u128::from_le_bytes(id.FileId.Identifier);
        (number != 0 && number != u128::MAX)
            .then_some(Self { volume: id.VolumeSerialNumber, number })
    }

    /// FAT and some servers have only 64.
    fn short(file: &File) -> Option<Self> {
        let mut found = BY_HANDLE_FILE_INFORMATION::default();
        // SAFETY: the handle is open, and the answer can be written.
        check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &raw mut found) }).ok()?;
        let number = u64::from(found.nFileIndexHigh) << 32 | u64::from(found.nFileIndexLow);
        let id = Self { volume: found.dwVolumeSerialNumber.into(), number: number.into() };
        (number != 0 && number != u64::MAX).then_some(id)
    }

    /// Other servers give every file the same number, so that all headers would pass for one.
    fn by_name(file: &File) -> io::Result<Self> {
        // SAFETY: the handle is open, and the buffer has that size.
        let name = read_path(|buffer, size| unsafe {
            GetFinalPathNameByHandleW(file.as_raw_handle(), buffer, size, VOLUME_NAME_NT)
        })?;
        Ok(Self { volume: 0, number: twox_hash::XxHash3_128::oneshot(name.as_encoded_bytes()) })
    }
}

/// When the file or any of its attributes last changed.
pub fn change_time(file: &File) -> io::Result<i64> {
    // SAFETY: that is the class's type.
    unsafe { information::<FILE_BASIC_INFO>(file, FileBasicInfo) }.map(|times| times.ChangeTime)
}

/// Opens a file or a directory with these rights and no others. With none, no other process is in
/// the way.
pub fn open_with_rights(path: &Path, rights: u32) -> io::Result<File> {
    OpenOptions::new().access_mode(rights).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

/// # Safety
/// `T` is the type that goes with `class`.
unsafe fn information<T: Default>(file: &File, class: FILE_INFO_BY_HANDLE_CLASS) -> io::Result<T> {
    let mut answer = T::default();
    let size = size_of::<T>() as u32;
    // SAFETY: the handle is open, and the answer has that size.
    check(unsafe {
        GetFileInformationByHandleEx(file.as_raw_handle(), class, (&raw mut answer).cast(), size)
    })?;
    Ok(answer)
}
