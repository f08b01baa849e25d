//! Where the layer and the spool are while a command runs.
//!
//! The command's children may outlive it, and then still look for both. So they are in a directory
//! that stays its user's alone, and never at a path that someone else could take over.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::finish::spool;
use crate::sys::advice::TEMP_VARIABLE;
use crate::sys::{self, Changes, Scratch, Users, loaders};

/// Other releases' layers and spools go after this long unused.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// A file that other processes can open.
pub enum Placed {
    /// One that stays.
    Lasting(PathBuf),
    /// One that is removed when dropped, with the directory that it is in.
    Temporary(File, PathBuf, #[expect(dead_code, reason = "kept for its drop")] Scratch),
    /// Where no directory will do: one in this process's memory, and its path.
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

    fn in_memory(contents: &[u8], changes: Changes) -> io::Result<Self> {
        sys::memory_file(contents, changes).map(|(file, path)| Self::Memory(file, path))
    }
}

/// A file that holds exactly `library`, and that can be run.
pub fn layer(library: &[u8]) -> Result<Placed> {
    let hash = twox_hash::XxHash3_128::oneshot(library);
    let name = format!("{DLL_PREFIX}clstash-{hash:032x}{DLL_SUFFIX}");
    let unpack = |dir: PathBuf| {
        let path = dir.join(&name);
        if sys::has_contents(&path, library) {
            let _ = sys::touch(&path);
        } else {
            sweep(&dir);
            sys::publish_library(&path, library, Users::ThisOne).ok()?;
        }
        Some(Placed::Lasting(path))
    };
    let mut dirs = private_dirs().filter(|dir| sys::allows_execution(dir));
    dirs.find_map(unpack)
        .map_or_else(|| Placed::in_memory(library, Changes::None), Ok)
        .map_err(nowhere)
}

/// An empty file. The temporary directory comes first, since appending is unsound over NFS.
pub fn spool() -> Result<Placed> {
    let create = |parent: PathBuf| -> io::Result<_> {
        let dir = Scratch::new(&parent)?;
        let path = dir.path().join("spool");
        File::create_new(spool::seal(&path))?;
        Ok(Placed::Temporary(File::create_new(&path)?, path, dir))
    };
    if let Some(Ok(file)) = private_dir(std::env::temp_dir()).map(create) {
        return Ok(file);
    }
    let elsewhere = || private_dirs().find_map(|parent| create(parent).ok());
    Placed::in_memory(&[], Changes::Growth).or_else(|error| elsewhere().ok_or(nowhere(error)))
}

/// Removes what commands that were killed have left in the temporary directories.
pub fn sweep_leftovers() {
    let spools = std::env::temp_dir().join(private_dir_name());
    sys::temp_dirs().into_iter().chain([spools]).for_each(|dir| Scratch::sweep(&dir));
}

fn private_dir_name() -> String {
    format!("clstash-run-{}", sys::user_number())
}

/// A link to `loader`, in a directory that holds nothing but its names, and so can be searched first.
pub fn loader(loader: &Path) -> Option<PathBuf> {
    let loader = loader.canonicalize().ok()?;
    let hash = twox_hash::XxHash3_128::oneshot(sys::bytes_of(loader.as_ref()));
    let make = |parent: PathBuf| {
        let dir = parent.join(format!("loader-{hash:032x}"));
        sys::create_private_dirs(&dir).ok()?;
        for link in loaders::NAMES.map(|name| dir.join(name)) {
            // This fails if an earlier run has made it.
            let _ = sys::link(&loader, &link);
            fs::read_link(link).ok().filter(|target| *target == loader)?;
        }
        Some(dir.join(loaders::NAMES[0]))
    };
    let parents = private_dirs().chain(sys::temp_dirs().into_iter().filter_map(private_dir));
    parents.filter(|dir| loaders::fits_variables(dir)).find_map(make)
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
    let problem = format!("no file can be made there or in memory ({error}); set {TEMP_VARIABLE}");
    Error::store(std::env::temp_dir().display(), problem)
}

/// This user's directory in `parent`, if it is safe and loaders can take its path.
fn private_dir(parent: PathBuf) -> Option<PathBuf> {
    loaders::spelling(&sys::private_dir(&parent, &private_dir_name())?).ok()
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
