//! Where the layer and the spool lie while a command runs.
//!
//! The command's children may outlive it, and then still look for both. So they lie in a directory
//! that stays its user's alone, and never at a path that someone else could take over.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{MemfdFlags, SealFlags};
use tempfile::NamedTempFile;

use crate::base::error::{Error, IoContext, Result};
use crate::finish::spool;
use crate::sys::{self, Scratch};

/// Other releases' layers and spools go after this long unused.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// A file that other processes can open.
pub enum Placed {
    /// One that stays.
    Lasting(PathBuf),
    /// One that is removed when dropped, with the directory that it lies in.
    Temporary(File, PathBuf, #[expect(dead_code, reason = "kept for its drop")] Scratch),
    /// Where no directory will do: one in this process's memory, by its path in `/proc`.
    Memory(File, PathBuf),
}

impl Placed {
    pub fn path(&self) -> &Path {
        match self {
            Self::Lasting(path) | Self::Temporary(_, path, _) | Self::Memory(_, path) => path,
        }
    }

    /// Whether processes could use it until now. Somebody may have emptied its directory.
    pub fn is_intact(&self) -> bool {
        match self {
            Self::Lasting(path) => path.exists(),
            Self::Temporary(file, path, _) => sys::is_at(file, path) && spool::seal(path).exists(),
            Self::Memory(..) => true,
        }
    }

    /// The contents, after which the path leads nowhere.
    pub fn take(self) -> io::Result<Vec<u8>> {
        let mut file = match self {
            Self::Lasting(path) => File::open(path)?,
            Self::Temporary(file, ..) | Self::Memory(file, _) => file,
        };
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
    }

    fn in_memory(contents: &[u8], seals: SealFlags) -> io::Result<Self> {
        let file = memory_file(contents)?;
        rustix::fs::fcntl_add_seals(&file, seals)?;
        let path = PathBuf::from(format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()));
        path.metadata().map(|_| Self::Memory(file, path))
    }
}

/// A file that needs no directory, open at its start.
fn memory_file(contents: &[u8]) -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(rustix::fs::memfd_create("clstash", flags)?);
    file.write_all(contents).and_then(|()| file.rewind()).map(|()| file)
}

/// A file that holds exactly `library`, and that can be run.
pub fn layer(library: &[u8]) -> Result<Placed> {
    let name = format!("libclstash-{:032x}.so", twox_hash::XxHash3_128::oneshot(library));
    let unpack = |dir: PathBuf| {
        let path = dir.join(&name);
        if sys::has_contents(&path, library) {
            let _ = sys::touch(&path);
        } else {
            sweep(&dir);
            publish(&path, library, 0o500).ok()?;
        }
        Some(Placed::Lasting(path))
    };
    let mut dirs = private_dirs().filter(|dir| sys::allows_execution(dir));
    let sealed = SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW;
    dirs.find_map(unpack).map_or_else(|| Placed::in_memory(library, sealed), Ok).map_err(nowhere)
}

/// An empty file. The temporary directory comes first, since appending is unsound over NFS.
pub fn spool() -> Result<Placed> {
    let create = |parent: PathBuf| -> io::Result<_> {
        let dir = Scratch::new(&parent)?;
        let path = dir.path().join("spool");
        File::create_new(spool::seal(&path))?;
        Ok(Placed::Temporary(File::create_new(&path)?, path, dir))
    };
    let file = private_dir(std::env::temp_dir()).and_then(|parent| create(parent).ok());
    file.map_or_else(|| Placed::in_memory(&[], SealFlags::SHRINK), Ok).map_err(nowhere)
}

/// Removes what commands that were killed have left in the temporary directories.
pub fn sweep_leftovers() {
    let spools = std::env::temp_dir().join(private_dir_name());
    sys::temp_dirs().into_iter().chain([spools]).for_each(|dir| Scratch::sweep(&dir));
}

fn private_dir_name() -> String {
    format!("clstash-run-{}", rustix::process::geteuid().as_raw())
}

/// A vendors directory in which a loader finds `drivers`, in that order.
pub fn vendors(drivers: &[PathBuf]) -> Option<PathBuf> {
    let texts: Vec<_> =
        drivers.iter().map(|it| [sys::bytes_of(it.as_ref()), b"\n"].concat()).collect();
    let name = format!("vendors-{:032x}", twox_hash::XxHash3_128::oneshot(&texts.concat()));
    let listed = |dir: &Path| -> io::Result<Vec<_>> {
        fs::read_dir(dir)?.map(|it| Ok(it?.path())).collect()
    };
    let is_right = |dir: &Path| {
        listed(dir).is_ok_and(|files| files.iter().flat_map(fs::read).eq(texts.iter().cloned()))
    };
    let make = |parent: &Path, dir: &Path| {
        let new = sys::private_temp_dir(parent)?;
        // Loaders go by the order of the listing, which only the file system knows.
        (0..texts.len()).try_for_each(|n| fs::write(new.path().join(format!("{n}.icd")), []))?;
        listed(new.path())?
            .iter()
            .zip(&texts)
            .try_for_each(|(file, text)| fs::write(file, text))?;
        if dir.exists() && !is_right(dir) {
            fs::remove_dir_all(dir)?;
        }
        fs::rename(new.path(), dir)
    };
    private_dirs().find_map(|parent| {
        let dir = parent.join(&name);
        // The rename fails if another run has just made the same.
        (is_right(&dir) || make(&parent, &dir).is_ok() || is_right(&dir)).then_some(dir)
    })
}

fn private_dirs() -> impl Iterator<Item = PathBuf> {
    sys::user_cache_dir().into_iter().chain([std::env::temp_dir()]).filter_map(private_dir)
}

fn nowhere(error: io::Error) -> Error {
    let problem = format!("no file can be made there or in memory ({error}); set TMPDIR");
    Error::store(std::env::temp_dir().display(), problem)
}

/// This user's directory in `parent`, unless anyone else could change or replace it.
fn private_dir(parent: PathBuf) -> Option<PathBuf> {
    let me = rustix::process::geteuid().as_raw();
    let create = |dir: &Path| drop(fs::DirBuilder::new().mode(0o700).create(dir));
    let is_safe = |dir: &Path| {
        dir.metadata().is_ok_and(|it| {
            let is_sticky = it.mode() & 0o1000 != 0 && [0, me].contains(&it.uid());
            is_sticky || sys::other_writer(dir, &it).is_none()
        })
    };
    // A new home has no `.cache` yet.
    if parent.parent().is_some_and(is_safe) {
        create(&parent);
    }
    // Loaders split their list of layers at colons.
    let parent =
        parent.canonicalize().ok().filter(|it| !sys::bytes_of(it.as_ref()).contains(&b':'))?;
    let dir = parent.ancestors().all(is_safe).then(|| parent.join(private_dir_name()))?;
    create(&dir);
    let found = dir.symlink_metadata().ok()?;
    (found.is_dir() && found.uid() == me && found.mode() & 0o077 == 0).then_some(dir)
}

fn sweep(dir: &Path) {
    for file in fs::read_dir(dir).into_iter().flatten().flatten() {
        let age =
            file.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
        if age.is_some_and(|age| age > KEPT_FOR) {
            let _ = fs::remove_file(file.path());
        }
    }
}

/// Puts a file in place by renaming, so that processes that have the old one mapped go on.
pub fn publish(path: &Path, contents: &[u8], mode: u32) -> Result<()> {
    let write = || {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(contents)?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().at("write", path)
}
