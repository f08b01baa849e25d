//! The errors that callers see.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::base::outcome::MissReason;

/// The result of a clstash call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The remedy for [`Error::NoLoader`].
pub const INSTALL_LOADER: &str = "Install one: on Debian and Ubuntu, `apt install ocl-icd-libopencl1`; on Windows, it comes with a driver";

/// The remedy for [`Error::NoDevice`].
pub const INSTALL_DRIVER: &str = "Install your GPU's driver, or a CPU driver: on Debian and Ubuntu, \
                                  `apt install pocl-opencl-icd`";

/// What went wrong. A build returns only the caller's own errors, never a fault of the cache.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The compiler or linker rejected the program.
    #[error("the program failed to build: {code}{}", headed(logs))]
    Build {
        /// What the driver returned.
        code: ErrorCode,
        /// What the compiler said, for each device.
        logs: Vec<DeviceLog>,
    },
    /// An OpenCL call failed.
    #[error("{call} failed: {code}")]
    OpenCl {
        /// The function.
        call: &'static str,
        /// What it returned.
        code: ErrorCode,
    },
    /// The program has no kernel of that name.
    #[error("no kernel is named {name:?}; the program has: {}", available.join(", "))]
    NoKernel {
        /// The name asked for.
        name: String,
        /// The program's kernels.
        available: Vec<String>,
    },
    /// The system has no OpenCL loader.
    #[error("no OpenCL loader was found ({0}). {INSTALL_LOADER}")]
    NoLoader(String),
    /// No platform has a device.
    #[error("no OpenCL device was found. {INSTALL_DRIVER}")]
    NoDevice,
    /// A selector matches none of the devices.
    #[error("no device matches {selector:?}; this machine has: {}", available.join("; "))]
    NoMatch {
        /// The selector.
        selector: String,
        /// The devices there are.
        available: Vec<String>,
    },
    /// A setting, manifest or argument is wrong.
    #[error("{origin}: {problem}")]
    Invalid {
        /// Where the value came from: a variable, a file and line, or an argument.
        origin: String,
        /// What is wrong with it.
        problem: String,
    },
    /// A file or directory could not be used.
    #[error("can't {action} {}: {source}", path.display())]
    Io {
        /// What was tried.
        action: &'static str,
        /// On what.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A store can't be used.
    #[error("{store}: {problem}")]
    Store {
        /// The store's path or URL, without credentials.
        store: String,
        /// What is wrong, and what to do about it.
        problem: String,
    },
    /// A store has a fault that commands tell apart. The library's callers get [`Error::Store`].
    #[doc(hidden)]
    #[error("{}: {fault}; {}", path.display(), fault.remedy())]
    StoreFault {
        /// The file or directory at fault.
        path: PathBuf,
        /// What is wrong with it.
        fault: StoreFault,
    },
    /// A store that verifies what it gives has refused an object. Builds make a miss of this.
    #[doc(hidden)]
    #[error("{store}: {reason}")]
    Unfit {
        /// The store's path.
        store: String,
        /// What is wrong with the object.
        reason: MissReason,
    },
}

/// What keeps a store on this machine from being used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreFault {
    /// A database is beyond use, as this says.
    #[error("the database is damaged ({0})")]
    Damaged(String),
    /// Another process keeps a database open.
    #[error("another process holds this database")]
    Busy,
    /// This other user or group can change the store's files.
    #[error("not used, because it can be written by {0}, and entries are executable code")]
    OtherWriter(String),
    /// The file system is mounted so that two nodes can hold one lock.
    #[error("it is on {0}, where a lock may hold on one node only, and sled allows one writer")]
    NodeLocalLocks(String),
}

impl StoreFault {
    /// What the user can do about it.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Damaged(_) => "`clstash cache verify --repair` resets it",
            Self::Busy => "use the dir store to share a cache",
            Self::OtherWriter(_) => {
                "make it yours or root's and `chmod -R go-w` it (on Windows, use `icacls`), name its \
                 owner in CLSTASH_TRUSTED_OWNERS, or set CLSTASH_SHARED=1"
            }
            Self::NodeLocalLocks(_) => "use the dir store, or a directory on a local disk",
        }
    }

    /// The error of the file or directory `path` having this fault.
    pub fn at(self, path: impl Into<PathBuf>) -> Error {
        Error::StoreFault { path: path.into(), fault: self }
    }
}

impl Error {
    /// Whether a database is beyond use, rather than busy or out of reach.
    pub(crate) fn is_damage(&self) -> bool {
        matches!(self, Self::StoreFault { fault: StoreFault::Damaged(_), .. })
    }

    /// The error as the library's callers know it.
    pub(crate) fn into_public(self) -> Self {
        match self {
            Self::StoreFault { path, fault } => {
                Self::store(path.display(), format_args!("{fault}; {}", fault.remedy()))
            }
            other => other,
        }
    }

    /// The OpenCL error code, if the driver gave one.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Build { code, .. } | Self::OpenCl { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Each device's build log. Empty unless a build failed.
    pub fn logs(&self) -> &[DeviceLog] {
        match self {
            Self::Build { logs, .. } => logs,
            _ => &[],
        }
    }

    #[doc(hidden)]
    pub fn invalid(origin: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::Invalid { origin: origin.to_string(), problem: problem.to_string() }
    }

    #[doc(hidden)]
    pub fn store(store: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::Store { store: store.to_string(), problem: problem.to_string() }
    }
}

/// An OpenCL error code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ErrorCode {
    /// The number, such as -11.
    pub value: i32,
    /// The name, such as `CL_BUILD_PROGRAM_FAILURE`.
    pub name: &'static str,
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.value)
    }
}

/// What the compiler said for one device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceLog {
    /// The device's name.
    pub device: String,
    /// Its build log.
    pub log: String,
}

fn headed(logs: &[DeviceLog]) -> String {
    logs.iter().map(|it| format!("\n--- {} ---\n{}", it.device, it.log.trim_end())).collect()
}

/// Gives an I/O error its path.
pub trait IoContext<T> {
    /// Turns a failure into "can't `action` `path`".
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|source| Error::Io { action, path: path.as_ref().to_owned(), source })
    }
}

/// Turns "no such file" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
