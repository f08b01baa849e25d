//! What can be configured.

mod app;
mod settings;
mod toml_file;
mod typos;
mod values;

use std::fmt;

pub use settings::{Config, read_variable, variable};
pub use toml_file::TomlFile;
pub use typos::{Typo, mistyped_variables};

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
