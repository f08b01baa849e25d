//! What the stores and the configuration need from the operating system. A port starts here.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, Timespec, Timestamps, UTIME_NOW};
use rustix::process::{Pid, Signal, getegid, geteuid};

/// The user's cache directory, by the XDG convention.
pub fn user_cache_dir() -> Option<PathBuf> {
    xdg_dir("XDG_CACHE_HOME", ".cache")
}

/// Where a configuration file may be, the user's own first.
pub fn config_files() -> impl Iterator<Item = PathBuf> {
    let dirs = xdg_dir("XDG_CONFIG_HOME", ".config").into_iter().chain([PathBuf::from("/etc")]);
    dirs.map(|dir| dir.join("clstash/config.toml"))
}

fn xdg_dir(variable: &str, below_home: &str) -> Option<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    absolute(variable).or_else(|| Some(absolute("HOME")?.join(below_home)))
}

/// The bytes of a path or a variable's value.
pub fn bytes_of(text: &OsStr) -> &[u8] {
    text.as_bytes()
}

/// The path or value that has these bytes.
pub fn text_of(bytes: Vec<u8>) -> OsString {
    OsString::from_vec(bytes)
}

/// Who may use the files in a cache: the permission bits of its directories.
#[derive(Clone, Copy, Debug)]
pub struct Access(u32);

impl Access {
    /// For a new cache: its user alone, or its group too.
    pub fn initial(shared: bool) -> Self {
        Self(if shared { 0o2770 } else { 0o700 })
    }

    /// For what goes into an existing cache: as open as the cache is, but writable by others only
    /// if it is shared.
    pub fn inside(root: &Metadata, shared: bool) -> Self {
        Self(root.mode() & if shared { 0o2777 } else { 0o755 } | 0o700)
    }

    /// Makes one directory, whatever the umask. It may exist already.
    pub fn create_dir(self, path: &Path) -> io::Result<()> {
        match DirBuilder::new().mode(self.0).create(path) {
            Ok(()) => {
                // Some mounts have fixed permissions.
                let _ = std::fs::set_permissions(path, Permissions::from_mode(self.0));
                Ok(())
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Opens a file, making it if need be, whatever the umask. Never follows a link or blocks.
    pub fn create_file(self, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        let mode = self.0 & 0o666;
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = options.create(true).mode(mode).custom_flags(flags).open(path)?;
        if mode != 0o600 {
            // Fails on another user's file, which has its mode already.
            let _ = file.set_permissions(Permissions::from_mode(mode));
        }
        Ok(file)
    }

    /// Gives these permissions to everything below `dir` that this user owns.
    pub fn impose_below(self, dir: &Path) {
        for file in std::fs::read_dir(dir).into_iter().flatten().flatten() {
            let Some(metadata) = file.metadata().ok().filter(|it| !it.is_symlink()) else {
                continue;
            };
            let mode = if metadata.is_dir() { self.0 } else { self.0 & 0o666 };
            if metadata.mode() & 0o7777 != mode {
                let _ = std::fs::set_permissions(file.path(), Permissions::from_mode(mode));
            }
            if metadata.is_dir() {
                self.impose_below(&file.path());
            }
        }
    }

    /// Whether other users are kept out altogether.
    pub fn is_private(self) -> bool {
        self.0 & 0o077 == 0
    }
}

/// Makes `link` stand for the file `original`.
pub fn link(original: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(original, link)
}

/// Where temporary files may go, the usual place first.
pub fn temp_dirs() -> [PathBuf; 3] {
    [std::env::temp_dir(), "/var/tmp".into(), "/dev/shm".into()]
}

/// Who else, root aside, can change the file at `path`.
pub fn other_writer(path: &Path, metadata: &Metadata) -> Option<String> {
    let me = geteuid().as_raw();
    // Distributions that give each user a group of their own also set a umask that lets it write.
    let own_group = me != 0 && metadata.gid() == me && getegid().as_raw() == me;
    let writer = if metadata.uid() != me && metadata.uid() != 0 {
        format!("its owner, user {}", metadata.uid())
    } else if metadata.mode() & 0o002 != 0 {
        "every user".to_owned()
    } else if metadata.mode() & 0o020 != 0 && !own_group {
        format!("group {}", metadata.gid())
    } else {
        return None;
    };
    let mount = rustix::fs::statvfs(path);
    (!mount.is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::RDONLY))).then_some(writer)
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

/// Reads a regular file of at most `limit` bytes. A FIFO or a device is an error, not a wait.
pub fn read_regular(path: &Path, limit: u64) -> io::Result<(Vec<u8>, Metadata)> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
    }
    if metadata.len() > limit {
        let problem = format!("it is larger than the limit of {}", crate::Size(limit));
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
    }
    let mut bytes = vec![0; metadata.len() as usize];
    prefault(&mut bytes);
    (&file).read_exact(&mut bytes)?;
    Ok((bytes, metadata))
}

/// Has the system provide a new buffer's pages at once. A fault for each costs more than the read.
#[allow(unsafe_code)]
pub fn prefault<T>(buffer: &mut [T]) {
    const PAGE: usize = 4096;
    let start = buffer.as_mut_ptr().cast::<u8>();
    let before = start.align_offset(PAGE);
    let length = size_of_val(buffer).saturating_sub(before) / PAGE * PAGE;
    if length >= 8 * PAGE {
        // SAFETY: the range lies in the buffer, and its contents stay as they are. A kernel that
        // lacks this advice, or has larger pages, refuses it.
        unsafe { libc::madvise(start.add(before).cast(), length, libc::MADV_POPULATE_WRITE) };
    }
}

/// Whether `path` is a regular file with exactly these contents.
pub fn has_contents(path: &Path, contents: &[u8]) -> bool {
    read_regular(path, contents.len() as u64).is_ok_and(|(found, _)| found == contents)
}

/// Fills `buffer` from `offset`.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Writes `bytes` at `offset`.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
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

/// Whether `path` still names the open `file`.
pub fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), path.symlink_metadata()) {
        (Ok(open), Ok(named)) => (open.dev(), open.ino()) == (named.dev(), named.ino()),
        _ => false,
    }
}

/// Names the calling thread among all that may share a file system, in other containers and on
/// other machines too.
pub fn thread_name() -> String {
    let host = rustix::system::uname();
    let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    format!("{:?} {namespace:?} {}", host.nodename(), rustix::thread::gettid().as_raw_nonzero())
}

/// A new directory in `parent` that only its user can enter, removed when dropped.
pub fn private_temp_dir(parent: &Path) -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("clstash-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

/// Has this process killed if the thread that started it ends first.
pub fn die_with_parent() {
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
}

/// Has `command` lead a process group of its own, out of reach of the terminal's Ctrl-C.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Kills a child that leads a group and has not been waited for, with all that it started.
pub fn kill_group(child: &Child) {
    let _ = rustix::process::kill_process_group(Pid::from_child(child), Signal::KILL);
}

/// Whether programs may be run from the file system that holds `path`.
pub fn allows_execution(path: &Path) -> bool {
    rustix::fs::statvfs(path).is_ok_and(|it| !it.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

/// Opens a regular file of this user's for appending, if it exists.
pub fn open_own_to_append(path: &Path) -> Option<File> {
    let file = OpenOptions::new().append(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    file.metadata().is_ok_and(|it| it.is_file() && it.uid() == geteuid().as_raw()).then_some(file)
}

/// The path of the library in this process whose file name starts with `name`.
pub fn loaded_library(name: &str) -> Option<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    maps.split(|byte| *byte == b'\n').find_map(|line| {
        let path = Path::new(OsStr::from_bytes(&line[memchr::memchr(b'/', line)?..]));
        path.file_name()?.as_bytes().starts_with(name.as_bytes()).then(|| path.to_owned())
    })
}

/// Makes a file that only its user can read. It must not exist yet.
pub fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

/// A temporary file in `dir` with the permissions of an ordinary new file, to be renamed into place.
pub fn ordinary_temp_file(dir: &Path) -> io::Result<tempfile::NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".clstash-").permissions(Permissions::from_mode(0o666)).tempfile_in(dir)
}

/// Ends at the first SIGTERM or Ctrl-C from now on. Needs a running runtime.
#[cfg(feature = "cli")]
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut term, mut int) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = term.recv() => {}
            _ = int.recv() => {}
        }
    })
}

/// Replaces a file by rename, without syncing it. It and any directory made are their user's alone.
pub fn replace_private_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let dir = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    io::Write::write_all(&mut file, contents)?;
    file.persist(path).map(drop).map_err(|it| it.error)
}
