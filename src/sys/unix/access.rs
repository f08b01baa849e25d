//! Who may read and write a cache's files.

use std::fs::{DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::StatVfsMountFlags;
use rustix::process::{getegid, geteuid};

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

/// Who else, root aside, can change the file at `path`.
pub fn other_writer(path: &Path, metadata: &Metadata) -> Option<String> {
    other_writer_than(&[], path, metadata)
}

/// As [`other_writer`], where the `trusted` users are as good as root.
pub fn other_writer_than(trusted: &[u32], path: &Path, metadata: &Metadata) -> Option<String> {
    let me = geteuid().as_raw();
    // Distributions that give each user a group of their own also set a umask that lets it write.
    let own_group = me != 0 && metadata.gid() == me && getegid().as_raw() == me;
    let owner = match metadata.uid() {
        // Under fakeroot, the C library calls every file root's. This asks the kernel.
        0 => rustix::fs::stat(path).map_or(0, |it| it.st_uid),
        owner => owner,
    };
    let writer = if ![me, 0].iter().chain(trusted).any(|user| *user == owner) {
        format!("its owner, user {owner}")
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

/// The id of the user with this name or id.
#[allow(unsafe_code)]
pub fn user_id(user: &str) -> io::Result<u32> {
    if let Ok(id) = user.parse() {
        return Ok(id);
    }
    let name = std::ffi::CString::new(user)?;
    let mut texts = vec![0; 16 << 10];
    let mut found = std::ptr::null_mut();
    // SAFETY: zeroes are a valid record to be overwritten, and the buffer comes with its length.
    let record = unsafe {
        let mut record = std::mem::zeroed();
        libc::getpwnam_r(
            name.as_ptr(),
            &raw mut record,
            texts.as_mut_ptr(),
            texts.len(),
            &raw mut found,
        );
        record
    };
    if found.is_null() {
        Err(io::Error::other("no such user is known here; give the id"))
    } else {
        Ok(record.pw_uid)
    }
}

/// Who else could make `path` lead to another file, by changing a directory above it.
pub fn other_writer_above(path: &Path) -> Option<String> {
    path.ancestors().skip(1).find_map(|dir| other_writer(dir, &dir.metadata().ok()?))
}

/// Whether this process has rights that whoever started it lacks, as a set-user-ID program has. That
/// user has chosen its variables, so it must not trust them.
#[allow(unsafe_code)]
pub fn is_elevated() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: it only gives a number.
    let answer = unsafe { libc::getauxval(libc::AT_SECURE) };
    #[cfg(target_os = "macos")]
    // SAFETY: it only gives a number.
    let answer = unsafe { libc::issetugid() };
    answer != 0
}

/// Fails if root would make `path` among the files of the user whose `HOME` it has, as under
/// `sudo -E`. That user would be locked out of it.
pub fn check_may_make(path: &Path) -> io::Result<()> {
    if !geteuid().is_root() || path.exists() {
        return Ok(());
    }
    let owner = |path: &Path| path.metadata().ok().map(|it| it.uid());
    // In a user namespace, the system's files belong to a stand-in for root.
    let is_user = |id: &u32| *id != 0 && Some(*id) != owner("/".as_ref());
    match std::env::home_dir().and_then(|home| owner(&home)).filter(is_user) {
        Some(user) if path.ancestors().any(|above| owner(above) == Some(user)) => {
            Err(io::Error::other(format!(
                "root has the HOME of user {user}, who would be locked out; give root its own \
                 HOME, as `sudo -H` does, or make it first"
            )))
        }
        _ => Ok(()),
    }
}

/// The group that has been let write `path`. Neither a user's own group counts, nor root's where
/// every user can write.
pub fn writing_group(path: &Path) -> Option<u32> {
    let metadata = path.metadata().ok()?;
    let is_deliberate = match metadata.gid() {
        0 => metadata.mode() & 0o002 == 0,
        group => group != geteuid().as_raw(),
    };
    (metadata.mode() & 0o020 != 0 && is_deliberate).then_some(metadata.gid())
}

/// Whether this process runs as OpenShift runs a container: in root's group, but not as root.
pub fn is_arbitrary_user() -> bool {
    getegid().is_root() && !geteuid().is_root()
}
