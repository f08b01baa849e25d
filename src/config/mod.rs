//! What can be configured.

mod app;
mod settings;
mod toml_file;
mod typos;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

pub use settings::{Shown, Source};
pub use toml_file::TomlFile;
pub use typos::{Typo, mistyped_variables};

use crate::base::log::LogLevel;
use crate::base::units::Size;

/// How a [`Cache`](crate::Cache) behaves. Start from [`Config::from_env`] or [`Config::default`],
/// then set fields.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// The cache directory. With none, nothing is kept on disk.
    pub dir: Option<PathBuf>,
    /// How the directory holds binaries.
    pub store: StoreKind,
    /// Whether the cache is read and written.
    pub mode: Mode,
    /// What the directory may hold. The least recently used entries go first.
    pub max_size: Size,
    /// What the in-memory tier may hold.
    pub memory_size: Size,
    /// Further caches that are only read.
    pub read_dirs: Vec<PathBuf>,
    /// Whether to load from directories that other users can write.
    pub shared: bool,
    /// Users, by name or id, whose caches may be read as root's are.
    pub trusted_owners: Vec<String>,
    /// Whether a miss records its recipe, which holds its source code.
    pub record: bool,
    /// The name that the application's profile is kept under: by default its executable's, or its
    /// script's. With `none`, it has no profile.
    pub app: Option<String>,
    /// Compiler options that are left out of keys, such as `-DBUILD_ID=*`. Whoever sets this
    /// vouches that they have no effect.
    pub ignore_options: Vec<String>,
    /// Further variables that belong in a device's identity. A final `*` matches any ending.
    pub key_variables: Vec<String>,
    /// A driver's variables that are left out of its identity, written as for `key_variables`.
    /// Whoever sets this vouches that they have no effect.
    pub ignore_variables: Vec<String>,
    /// Whether NVIDIA's machine code is made and loaded, rather than PTX alone.
    pub machine_code: bool,
    /// Whether an empty cache of NVIDIA's is given the files that its first context would assemble.
    pub startup_files: bool,
    /// Whether clstash unpacks a binary into PoCL's cache, which is quicker than leaving it to PoCL.
    pub unpack: bool,
    /// When workers may finish what an application has left unfinished.
    pub finish: Finish,
    /// The `clstash` executable that is a worker. By default one is looked for.
    pub worker: Option<PathBuf>,
    /// How long to wait for another process that is compiling the same program.
    pub lock_timeout: Duration,
    /// An `http(s)://` or `s3://` store, asked after the local ones. Needs the `remote` feature.
    pub remote: Option<Secret>,
    /// Whether what this process compiles is also written to the remote.
    pub remote_write: bool,
    /// How long a faulty remote may hold this process up.
    pub remote_timeout: Duration,
    /// The bearer token for the remote.
    pub token: Option<Secret>,
    /// For `clstash serve`, a second token, which may only read.
    pub read_token: Option<Secret>,
    /// The certificates that an `https://` remote must chain to, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// The key that signs what is pushed or exported.
    pub signing_key: Option<PathBuf>,
    /// Public key files. With any, only what they signed is taken from a remote or a bundle.
    pub trusted_keys: Vec<PathBuf>,
    /// What to print to stderr. `tracing` events are emitted regardless.
    pub log: Option<LogLevel>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            dir: crate::sys::default_cache(),
            store: StoreKind::Dir,
            mode: Mode::ReadWrite,
            max_size: Size(2 << 30),
            memory_size: Size(64 << 20),
            read_dirs: Vec::new(),
            shared: false,
            trusted_owners: Vec::new(),
            record: true,
            app: None,
            ignore_options: Vec::new(),
            key_variables: Vec::new(),
            ignore_variables: Vec::new(),
            machine_code: true,
            startup_files: true,
            unpack: true,
            finish: Finish::Background,
            worker: None,
            lock_timeout: Duration::from_secs(60),
            remote: None,
            remote_write: false,
            remote_timeout: Duration::from_secs(2),
            token: None,
            read_token: None,
            ca_file: None,
            signing_key: None,
            trusted_keys: Vec::new(),
            log: None,
        }
    }
}

/// How a cache directory holds binaries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreKind {
    /// One file each. Suits many processes and read-only images.
    Dir,
    /// In an embedded sled database. Suits one long-lived process.
    Sled,
}

/// Whether a cache is read and written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Load what is there, and store what is compiled.
    ReadWrite,
    /// Load what is there, and write nothing.
    ReadOnly,
    /// Always compile, and replace what is there.
    Refresh,
    /// Always compile, and write nothing.
    Off,
}

impl Mode {
    /// Whether this mode changes the cache.
    pub fn writes(self) -> bool {
        matches!(self, Self::ReadWrite | Self::Refresh)
    }
}

/// How the entries for an application's builds are finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finish {
    /// By the application, as it goes. `clstash run` also compiles ahead, and afterwards has workers
    /// do what is left.
    Background,
    /// The same, with no compiling ahead.
    After,
    /// By the application alone. No worker is started, but by `clstash cache warm`.
    Off,
}

/// Text that may hold a credential, and so never prints.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
