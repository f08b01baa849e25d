//! How a build went, and why.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What the cache did for one program on one device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// A stored binary was loaded, and nothing was compiled.
    Hit(Tier),
    /// The program was compiled, and can be cached.
    Miss(MissReason),
    /// The program was built without the cache.
    Bypass(BypassReason),
}

impl Outcome {
    /// Whether a stored binary was loaded.
    pub fn is_hit(&self) -> bool {
        matches!(self, Self::Hit(_))
    }

    /// Whether the program was compiled for want of a usable entry.
    pub fn is_miss(&self) -> bool {
        matches!(self, Self::Miss(_))
    }

    /// Whether the cache was left out.
    pub fn is_bypass(&self) -> bool {
        matches!(self, Self::Bypass(_))
    }

    /// Why this is not a hit, in words.
    pub fn reason(&self) -> Option<String> {
        match self {
            Self::Hit(_) => None,
            Self::Miss(reason) => Some(reason.to_string()),
            Self::Bypass(reason) => Some(reason.to_string()),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hit(tier) => write!(f, "hit ({})", tier.code()),
            Self::Miss(reason) => write!(f, "miss: {reason}"),
            Self::Bypass(reason) => write!(f, "bypass: {reason}"),
        }
    }
}

/// Where a hit came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Tier {
    /// This process's memory.
    Memory,
    /// The cache directory.
    Local,
    /// One of the caches that are only read.
    ReadOnly,
    /// The remote store.
    Remote,
}

impl Tier {
    /// The name that statistics count this under.
    pub fn code(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Local => "local",
            Self::ReadOnly => "read-only",
            Self::Remote => "remote",
        }
    }
}

/// Why a program that can be cached was compiled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum MissReason {
    /// No store holds the key. `explain` tells how the nearest entry differs.
    #[error("not in the cache")]
    Absent,
    /// The stored entry failed verification.
    #[error("the entry was damaged: {0}")]
    Damaged(String),
    /// The driver would not load a sound entry.
    #[error("the driver refused the stored binary: {0}")]
    Refused(String),
    /// The entry was written by a later release.
    #[error("the entry has format {0}, which needs a newer clstash")]
    NewerFormat(u16),
    /// A remote entry lacks a trusted signature.
    #[error("the entry is not trusted: {0}")]
    Untrusted(String),
    /// A store could not be read.
    #[error("{0}")]
    Unavailable(String),
    /// The mode is `refresh`.
    #[error("the mode is refresh")]
    Refresh,
}

impl MissReason {
    /// The name that statistics count this under.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Absent => "absent",
            Self::Damaged(_) => "damaged",
            Self::Refused(_) => "refused",
            Self::NewerFormat(_) => "newer-format",
            Self::Untrusted(_) => "untrusted",
            Self::Unavailable(_) => "unavailable",
            Self::Refresh => "refresh",
        }
    }
}

/// Why a program was built without the cache.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum BypassReason {
    /// Caching is off for this build or this cache.
    #[error("caching is off")]
    Off,
    /// The program uses the named macro, whose value changes with the clock.
    #[error("the program uses {0}, which changes from build to build")]
    TimeMacro(String),
    /// The named include can't be resolved with certainty.
    #[error("an include can't be resolved with certainty: {0}")]
    UncertainInclude(String),
    /// The named option makes the compiler read or write files that the key doesn't cover.
    #[error("the option {0} has effects that the cache can't follow")]
    UncertainOption(String),
    /// The named limit was passed.
    #[error("past a limit: {0}")]
    TooLarge(String),
    /// The named header changed while the compiler ran.
    #[error("{0} changed during the build")]
    ChangedDuringBuild(String),
    /// The device would not say what it is.
    #[error("the device can't be identified: {0}")]
    UnknownDevice(String),
    /// The driver gives no binary for this program, or can't load the one it gives.
    #[error("the driver can't reload this program: {0}")]
    NotReloadable(String),
    /// The caller supplied the binaries, or linked a program that the cache doesn't know.
    #[error("the program is made from the caller's binaries")]
    CallerBinaries,
    /// The named variable was set within the process, perhaps after the driver had read it.
    #[error(
        "{0} changed within the process, and the driver may have kept another value; set it before the process starts"
    )]
    ChangedVariable(String),
    /// The driver's binary would not behave as its source build does, for this reason.
    #[error("only a source build will do: {0}")]
    NeedsSourceBuild(String),
    /// The layer left the build to the driver, for this reason.
    #[error("{0}")]
    LeftToDriver(String),
}

impl BypassReason {
    /// The name that statistics count this under.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::TimeMacro(_) => "time-macro",
            Self::UncertainInclude(_) => "uncertain-include",
            Self::UncertainOption(_) => "uncertain-option",
            Self::TooLarge(_) => "too-large",
            Self::ChangedDuringBuild(_) => "changed-during-build",
            Self::UnknownDevice(_) => "unknown-device",
            Self::NotReloadable(_) => "not-reloadable",
            Self::CallerBinaries => "caller-binaries",
            Self::LeftToDriver(_) => "left-to-driver",
            Self::ChangedVariable(_) => "changed-variable",
            Self::NeedsSourceBuild(_) => "needs-source-build",
        }
    }
}
