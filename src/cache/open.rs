//! Opens a cache, and answers questions about it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::{Cache, Tiers};
use crate::base::error::{Error, Result};
use crate::base::log::{self, LogLevel};
use crate::config::{Config, Mode};
use crate::store::Hold;

impl Cache {
    /// Opens the cache that the configuration file and the `CLSTASH_*` variables describe.
    ///
    /// # Errors
    /// Only a wrong setting is an error. A cache that can't be read or written makes builds miss.
    pub fn from_env() -> Result<Self> {
        Self::new(Config::from_env()?)
    }

    /// As [`Cache::from_env`], for an application that has no way to hear of a wrong setting. That
    /// gives a warning, and a cache that is off.
    pub(crate) fn from_env_or_off() -> Self {
        Self::from_env().unwrap_or_else(|error| {
            log::print(LogLevel::Warn);
            log::warn(format_args!("nothing is cached: {error}"));
            let off = Config { mode: Mode::Off, dir: None, ..Config::default() };
            Self::new(off).expect("the default settings name no remote and no key")
        })
    }

    /// Opens the cache in `dir`, with default settings whatever the environment says. The directory
    /// is made when there is something to store.
    ///
    /// # Errors
    /// As for [`Cache::new`].
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::new(Config { dir: Some(dir.as_ref().to_owned()), ..Config::default() })
    }

    /// Opens the cache that `config` describes.
    ///
    /// # Errors
    /// The remote's URL or a key file is wrong.
    pub fn new(config: Config) -> Result<Self> {
        Tiers::open(config).map(|tiers| Self(Arc::new(tiers)))
    }

    /// This cache, also serving hits from `bundle`: what `clstash cache export` wrote. It is asked
    /// after the read-only caches, and nothing of it is copied to the disk. Needs the `bundle` feature.
    ///
    /// ```no_run
    /// # macro_rules! include_bytes { ($name:literal) => { b"" } }
    /// let cache = clstash::Cache::from_env()?.with_bundle(include_bytes!("kernels.tar.zst"))?;
    /// # Ok::<(), clstash::Error>(())
    /// ```
    ///
    /// Trusted keys and the size limit apply as to an import. A bundle that is damaged or not trusted
    /// is no error: its programs are built from source, and [`Cache::fault`] says why.
    ///
    /// # Errors
    /// As for [`Cache::new`].
    #[cfg(feature = "bundle")]
    pub fn with_bundle(self, bundle: &'static [u8]) -> Result<Self> {
        self.0.with_bundle(bundle).map(|tiers| Self(Arc::new(tiers)))
    }

    /// The settings in force.
    pub fn config(&self) -> &Config {
        self.0.config()
    }

    /// The stores behind it, for commands and workers.
    #[doc(hidden)]
    pub fn tiers(&self) -> &Tiers {
        &self.0
    }

    /// The first fault that the cache has worked around, such as a full disk, if any.
    pub fn fault(&self) -> Option<&str> {
        self.0.fault()
    }

    /// Keeps a `sled` store open until the result is dropped, for an application that owns its
    /// cache. Otherwise it is opened for each build, so that processes can take turns.
    ///
    /// # Errors
    /// The database is damaged, or another process holds it.
    pub fn hold(&self) -> Result<Hold> {
        self.0.local().map_or(Ok(Hold::NOTHING), |store| store.hold().map_err(Error::into_public))
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cache").field(self.config()).finish()
    }
}
