//! A cache directory: its layout, who may write to it, its temporary files and its pins.
//!
//! ```text
//! v1/entries/KEY  v1/recipes/KEY  v1/ledger     the dir store
//! v1/sled/  v1/sled.data/N/  v1/sled.lock       the sled store
//! v1/journal  v1/journal.old  v1/catalogue/     history
//! v1/launches/KEY                               launch code that waits to join its entry
//! v1/labels  v1/handed-out                      hints
//! v1/pins/KEY                                    what eviction takes last
//! v1/tmp/KEY.*                                  locks, and files being written
//! ```

use std::collections::BTreeSet;
use std::fs::{self, DirEntry, File, Metadata, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{fmt, io};

use crate::base::error::{Error, IoContext, Result, StoreFault, if_present};
use crate::base::key::Key;
use crate::config::Config;
use crate::sys;
use crate::sys::Access;

const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n# clstash can rebuild this.\n";

/// Where locks can't show that a temporary file is abandoned, its age does.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// A cache directory, which need not exist until something is written.
#[derive(Debug)]
pub struct Root {
    dir: PathBuf,
    shared: bool,
    /// The ids of the users whose files are as good as root's.
    trusted_owners: Vec<u32>,
    writable: bool,
    access: OnceLock<Access>,
}

impl Root {
    /// The cache in `dir`, shared and written to as far as `config` allows.
    pub fn new(dir: &Path, config: &Config) -> Self {
        // The application may change directory later.
        let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
        let trusted_owners = config.trusted_owners.iter().flat_map(|it| sys::user_id(it)).collect();
        Self {
            dir,
            shared: config.shared,
            trusted_owners,
            writable: config.mode.writes(),
            access: OnceLock::new(),
        }
    }

    /// The cache in `dir`, which is never written to, whatever the mode.
    pub fn read_only(dir: &Path, config: &Config) -> Self {
        Self { writable: false, ..Self::new(dir, config) }
    }

    /// The directory as it was configured.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Whether this process means to write here.
    pub fn is_writable(&self) -> bool {
        self.writable
    }

    /// The path of `name` within this release's format.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.join("v1").join(name)
    }

    /// Whether the directory exists. It is an error if it may not be loaded from.
    pub fn exists(&self) -> Result<bool> {
        match if_present(fs::metadata(&self.dir)).at("open", &self.dir)? {
            Some(metadata) => self.check_trusted(&self.dir, &metadata).map(|()| true),
            None => Ok(false),
        }
    }

    /// Whether this release has ever written here. It is an error if it may not be loaded from.
    pub fn is_in_use(&self) -> Result<bool> {
        let path = self.path("");
        Ok(self.exists()? && path.try_exists().at("open", &path)?)
    }

    /// Entries are executable code, so whoever can write them can run code as this user.
    pub fn check_trusted(&self, path: &Path, metadata: &Metadata) -> Result<()> {
        if self.shared {
            return Ok(());
        }
        match sys::other_writer_than(&self.trusted_owners, path, metadata) {
            None => Ok(()),
            Some(writer) => Err(StoreFault::OtherWriter(writer).at(path)),
        }
    }

    /// The contents of the file `name`, if it is there, trusted, and no larger than `limit`.
    pub fn read_trusted(&self, name: &str, limit: u64) -> Option<Vec<u8>> {
        let path = self.path(name);
        let (bytes, metadata) = sys::read_regular(&path, limit).ok()?;
        self.exists().and(self.check_trusted(&path, &metadata)).ok()?;
        Some(bytes)
    }

    /// As [`Root::check_trusted`], for everything below `dir`.
    pub(super) fn check_trusted_below(&self, dir: &Path) -> Result<()> {
        super::walk(dir).try_for_each(|(path, metadata)| self.check_trusted(&path, &metadata))
    }

    pub(super) fn access(&self) -> Result<Access> {
        if !self.writable {
            return Err(Error::store(self, "the cache is read-only in this mode"));
        }
        if let Some(access) = self.access.get() {
            return Ok(*access);
        }
        let metadata = match fs::metadata(&self.dir) {
            Ok(metadata) if metadata.is_dir() => metadata,
            _ => self.create().and_then(|()| fs::metadata(&self.dir).at("open", &self.dir))?,
        };
        self.check_trusted(&self.dir, &metadata)?;
        Ok(*self.access.get_or_init(|| Access::inside(&metadata, self.shared)))
    }

    fn create(&self) -> Result<()> {
        sys::check_may_make(&self.dir).at("create", &self.dir)?;
        if let Some(parent) = self.dir.parent() {
            fs::create_dir_all(parent).at("create", parent)?;
        }
        Access::initial(self.shared).create_dir(&self.dir).at("create", &self.dir)
    }

    /// Makes the directory `name` and all above it, which someone may have deleted meanwhile.
    pub fn create_dir(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let access = self.access()?;
        self.create()?;
        let path = self.path(name);
        for dir in [&self.path(""), &path] {
            access.create_dir(dir).at("create", dir)?;
        }
        let tag = self.path("CACHEDIR.TAG");
        if !tag.exists() {
            let file = access.create_file(&tag, OpenOptions::new().write(true));
            // Only backup programs read it.
            let _ = file.and_then(|file| sys::write_at(&file, TAG.as_bytes(), 0));
        }
        Ok(path)
    }

    /// Syncs the directory `path` and those above it, up to the one that holds the cache, so that
    /// its files can be found after a power cut.
    pub(super) fn sync_dirs(&self, path: &Path) -> Result<()> {
        for dir in path.ancestors().take_while(|dir| dir.starts_with(&self.dir)) {
            sys::sync_dir(dir).at("sync", dir)?;
        }
        if let Some(parent) = self.dir.parent() {
            // If it may not be read, this user is unlikely to have just made the cache in it.
            let _ = sys::sync_dir(parent);
        }
        Ok(())
    }

    /// Opens the file `name`, making it and its directory if need be.
    pub fn create_file(&self, name: impl AsRef<Path>, options: &mut OpenOptions) -> Result<File> {
        let (access, path) = (self.access()?, self.path(&name));
        if let Some(file) = if_present(access.create_file(&path, options)).at("write", &path)? {
            return Ok(file);
        }
        self.create_dir(name.as_ref().parent().unwrap_or(Path::new("")))?;
        access.create_file(&path, options).at("write", &path)
    }

    /// Removes the file `name`, if it is there.
    pub fn remove_file(&self, name: impl AsRef<Path>) -> Result<()> {
        self.access()?;
        let path = self.path(name);
        if_present(sys::remove_file(&path)).map(drop).at("remove", &path)
    }

    /// The files in the directory `name` that are named by a key. No other is clstash's.
    pub fn keyed_files(&self, name: &str) -> Result<Vec<(Key, DirEntry)>> {
        self.files(name, |file| file.parse().ok())
    }

    fn files<T>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<(T, DirEntry)>> {
        let path = self.path(name);
        let mut found = Vec::new();
        for file in if_present(fs::read_dir(&path)).at("list", &path)?.into_iter().flatten() {
            let file = file.at("list", &path)?;
            found.extend(file.file_name().to_str().and_then(&parse).map(|it| (it, file)));
        }
        Ok(found)
    }

    /// Removes the temporary files and locks of processes that have died. The directory holds
    /// little else, so this is no scan of the cache.
    pub fn sweep(&self) {
        let ours = |name: &str| {
            let (key, suffix) = name.split_once('.')?;
            (suffix == "lock" || suffix.ends_with("part")).then(|| key.parse::<Key>().ok())?
        };
        for (_, file) in self.files("tmp", ours).unwrap_or_default() {
            let _ = remove_if_abandoned(&file);
        }
    }

    /// Whether eviction leaves this key until last.
    pub fn is_pinned(&self, key: Key) -> bool {
        self.path(format!("pins/{key}")).exists()
    }

    /// The keys that eviction leaves until last.
    pub fn pins(&self) -> Result<BTreeSet<Key>> {
        Ok(self.keyed_files("pins")?.into_iter().map(|(key, _)| key).collect())
    }

    /// Has eviction leave this key until last.
    pub fn pin(&self, key: Key) -> Result<()> {
        self.create_file(format!("pins/{key}"), OpenOptions::new().write(true)).map(drop)
    }

    /// Undoes [`Root::pin`].
    pub fn unpin(&self, key: Key) -> Result<()> {
        if self.is_pinned(key) {
            self.remove_file(format!("pins/{key}"))?;
            // The ledger may have ranked the key as pinned.
            self.remove_file(super::ledger::FILE)?;
        }
        Ok(())
    }
}

fn remove_if_abandoned(entry: &DirEntry) -> io::Result<()> {
    let metadata = entry.metadata()?;
    if !metadata.is_file() {
        return Ok(());
    }
    let path = entry.path();
    let file = OpenOptions::new().write(true).open(&path)?;
    let abandoned = match sys::try_lock(&file) {
        Ok(()) => sys::is_at(&file, &path),
        Err(TryLockError::WouldBlock) => false,
        Err(_) => metadata.modified()?.elapsed().is_ok_and(|age| age > ABANDONED_AFTER),
    };
    if abandoned { sys::remove_file(&path) } else { Ok(()) }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dir.display().fmt(f)
    }
}
