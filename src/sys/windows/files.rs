//! Files and file systems.
#![allow(unsafe_code)]

mod retained;

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::os::windows::fs::FileExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;
use std::time::SystemTime;

use tempfile::{NamedTempFile, TempDir};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_READ_ATTRIBUTES, FILE_WRITE_ATTRIBUTES, FILE_WRITE_DATA, GetDiskFreeSpaceExW,
    GetVolumeInformationByHandleW,
};
use windows_sys::Win32::System::SystemServices::FILE_READ_ONLY_VOLUME;

pub use self::retained::Retained;
use super::file_id::{FileId, open_with_rights};
use super::win32::{check, wide_path};
use super::{access, replacing};

/// Makes `link` stand for the file `original`, which never changes. A symbolic link would need a
/// privilege.
pub fn link(original: &Path, link: &Path) -> io::Result<()> {
    fs::hard_link(original, link).or_else(|_| fs::copy(original, link).map(drop))
}

/// Whether this process may write to the file, or add files to the directory, at `path`.
pub fn is_writable(path: &Path) -> bool {
    open_with_rights(path, FILE_WRITE_DATA).is_ok() && !is_on_read_only_volume(path)
}

pub(super) fn is_on_read_only_volume(path: &Path) -> bool {
    let Ok(file) = open_with_rights(path, 0) else { return false };
    let mut flags = 0;
    // SAFETY: the handle is open, and nothing but the flags is asked for.
    unsafe {
        let (handle, name, number) = (file.as_raw_handle(), null_mut(), null_mut());
        GetVolumeInformationByHandleW(handle, name, 0, number, number, &raw mut flags, name, 0);
    }
    flags & FILE_READ_ONLY_VOLUME != 0
}

/// Bytes free for this user on the volume that holds `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    // Only a directory will do, and a share's root needs a final backslash.
    let dir = if path.is_file() { path.with_file_name("") } else { path.join("") };
    let dir = wide_path(&dir)?;
    let mut free = 0;
    // SAFETY: the path has a terminator, and the number can be written.
    check(unsafe { GetDiskFreeSpaceExW(dir.as_ptr(), &raw mut free, null_mut(), null_mut()) })?;
    Ok(free)
}

/// Opens a file for reading. A pipe that has no server is an error, not a wait.
pub fn open_to_read(path: &Path) -> io::Result<File> {
    replacing::open(path, OpenOptions::new().read(true)).map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied if path.is_dir() => {
            io::Error::new(ErrorKind::InvalidInput, "it is not a regular file")
        }
        _ => error,
    })
}

/// Fills `buffer` from `offset`. The file's own position moves too.
pub fn read_at(file: &File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !buffer.is_empty() {
        let count = file.seek_read(buffer, offset)?;
        if count == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        buffer = &mut buffer[count..];
        offset += count as u64;
    }
    Ok(())
}

/// Writes `bytes` at `offset`, by moving the file's own position. No other thread may use it.
pub fn write_at(mut file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}

/// Returns once the file's contents are on the disk.
pub fn sync_file(path: &Path) -> io::Result<()> {
    // Only a handle that may write can be flushed.
    replacing::open(path, OpenOptions::new().write(true))?.sync_all()
}

/// Returns once the directory's names are on the disk, where its file system can be asked that.
pub fn sync_dir(path: &Path) -> io::Result<()> {
    // NTFS can. Windows documents no way to flush a directory, so a refusal is no fault.
    let _ = open_with_rights(path, FILE_WRITE_DATA)?.sync_all();
    Ok(())
}

/// Sets a file's modification time to now.
pub fn touch(path: &Path) -> io::Result<()> {
    let file = replacing::once_free(path, || open_with_rights(path, FILE_WRITE_ATTRIBUTES))?;
    file.set_modified(SystemTime::now())
}

/// When a file or a directory last changed, in this system's units. A copy doesn't keep it.
pub fn change_time(path: &Path) -> io::Result<u64> {
    let file = open_with_rights(path, FILE_READ_ATTRIBUTES)?;
    super::file_id::change_time(&file).map(|time| time as u64)
}

/// Whether `path` still names the open `file`.
pub fn is_at(file: &File, path: &Path) -> bool {
    matches!((FileId::of(file), FileId::at(path)), (Ok(open), Ok(named)) if open == named)
}

/// A new directory in `parent` that only its user can enter, removed when dropped.
pub fn private_temp_dir(parent: &Path) -> io::Result<TempDir> {
    let dir = tempfile::Builder::new().prefix("clstash-").tempdir_in(parent)?;
    // That has its parent's access list. Making it anew fails if anyone has used the moment.
    fs::remove_dir(dir.path())?;
    replacing::patiently(|| access::create_private_dir(dir.path()))?;
    Ok(dir)
}

/// Always: no volume forbids it.
pub fn allows_execution(_path: &Path) -> bool {
    true
}

/// Opens a regular file of this user's for appending, if it exists.
pub fn open_own_to_append(path: &Path) -> Option<File> {
    let file = OpenOptions::new().read(true).append(true).open(path).ok()?;
    let metadata = file.metadata().ok()?;
    (metadata.is_file() && access::other_writer(path, &metadata).is_none()).then_some(file)
}

/// A temporary file in `dir` with the access list of an ordinary new file, to be renamed into place.
pub(super) fn ordinary_temp_file(dir: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(".clstash-").tempfile_in(dir)
}

/// Makes `dir` and those above it, where they are absent. Within a user's profile they are private.
pub fn create_private_dirs(dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir)
}

/// None: a share's locks are kept by its server.
pub fn mount_with_local_locks(_path: &Path) -> Option<String> {
    None
}

/// Gives `wanted`: Windows has no limit on open files that a process could reach.
pub fn allow_open_files(wanted: u64) -> u64 {
    wanted
}
