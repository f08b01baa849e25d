//! Files and file systems.

mod retained;

use std::fs::{DirBuilder, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{
    DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown,
};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, Timespec, Timestamps, UTIME_NOW};
use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};

pub use self::retained::Retained;

/// Makes `link` stand for the file `original`.
pub fn link(original: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}

/// Whether this process may write to `path`.
pub fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Bytes free on the file system that holds `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    let stats = rustix::fs::statvfs(path)?;
    // File systems that can't tell report no blocks at all.
    Ok(if stats.f_blocks == 0 { u64::MAX } else { stats.f_bavail.saturating_mul(stats.f_frsize) })
}

/// Opens a file for reading. A FIFO is no reason to wait.
pub fn open_to_read(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Fills `buffer` from `offset`.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Writes `bytes` at `offset`.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Returns once the file's contents are on the disk.
pub fn sync_file(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Returns once the directory's names are on the disk.
pub fn sync_dir(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Sets a file's modification time to now.
pub fn touch(path: &Path) -> io::Result<()> {
    let set = |time| {
        let times = Timestamps { last_access: time, last_modification: time };
        rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)
    };
    // The kernel's own "now" is too coarse to order uses, but only an owner may give another.
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    set(Timespec { tv_sec: now.as_secs() as _, tv_nsec: now.subsec_nanos().into() })
        .or_else(|_| set(Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }))
        .map_err(Into::into)
}

/// When a file or a directory last changed, in this system's units. No program can set it back.
pub fn change_time(path: &Path) -> io::Result<u64> {
    let metadata = path.metadata()?;
    Ok(metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec()) as u64)
}

/// Whether `path` still names the open `file`.
pub fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), path.symlink_metadata()) {
        (Ok(open), Ok(named)) => (open.dev(), open.ino()) == (named.dev(), named.ino()),
        _ => false,
    }
}

/// A new directory in `parent` that only its user can enter, removed when dropped.
pub fn private_temp_dir(parent: &Path) -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("clstash-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

/// Whether programs may be run from the file system that holds `path`.
#[cfg(target_os = "linux")]
pub fn allows_execution(path: &Path) -> bool {
    rustix::fs::statvfs(path).is_ok_and(|it| !it.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

/// Whether programs may be run from the file system that holds `path`.
#[cfg(target_os = "macos")]
pub fn allows_execution(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|it| it.f_flags & libc::MNT_NOEXEC as u32 == 0)
}

/// Opens a regular file of this user's for appending, if it exists.
pub fn open_own_to_append(path: &Path) -> Option<File> {
    let file = OpenOptions::new().append(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    // Both answers are the kernel's own. Under fakeroot, the C library calls every file root's.
    let found = rustix::fs::fstat(&file).ok()?;
    let is_regular = rustix::fs::FileType::from_raw_mode(found.st_mode).is_file();
    (is_regular && found.st_uid == geteuid().as_raw()).then_some(file)
}

/// Makes a file that only its user can read. It must not exist yet.
pub fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

/// A temporary file to be renamed to `path`. It has the owner and permissions of the file that is
/// there, or else those of an ordinary new one.
pub fn temp_file_for(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    let dir = path.parent().unwrap_or(path);
    let mut builder = tempfile::Builder::new();
    builder.prefix(".clstash-");
    let Ok(old) = path.metadata() else {
        return builder.permissions(Permissions::from_mode(0o666)).tempfile_in(dir);
    };
    let file = builder.tempfile_in(dir)?;
    // Only root can give a file away, and some mounts have fixed owners and permissions.
    let _ = fchown(&file, Some(old.uid()), None);
    let has_its_group = fchown(&file, None, Some(old.gid())).is_ok();
    let mode = if has_its_group { old.mode() } else { old.mode() & !0o070 };
    let _ = file.as_file().set_permissions(Permissions::from_mode(mode));
    Ok(file)
}

/// Makes `dir` and those above it, where they are absent, for their user alone.
pub fn create_private_dirs(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Renames a file or a directory, replacing any file at `to`. Others may have either open.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::rename(from, to)
}

/// Removes a file, which others may have open.
pub fn remove_file(path: &Path) -> io::Result<()> {
    std::fs::remove_file(path)
}

/// Renames a temporary file into place, or else removes it.
pub fn persist(file: tempfile::NamedTempFile, path: &Path) -> io::Result<()> {
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Lets this process have `wanted` files open at once, or as many as it may. Gives that number.
pub fn allow_open_files(wanted: u64) -> u64 {
    let limit = getrlimit(Resource::Nofile);
    let present = limit.current.unwrap_or(u64::MAX).min(wanted);
    let possible = limit.maximum.unwrap_or(u64::MAX).min(wanted);
    let raised = Rlimit { current: Some(possible), ..limit };
    if possible > present && setrlimit(Resource::Nofile, raised).is_ok() {
        possible
    } else {
        present
    }
}
