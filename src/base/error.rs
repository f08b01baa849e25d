//! The errors that callers see.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// The result of a clstash call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. A build returns only the caller's own errors, never a fault of the cache.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The compiler or linker rejected the program.
    #[error("the program failed to build: {code}{}", Logs(logs))]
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
    #[error(
        "no OpenCL loader was found ({0}). Install one: on Debian and Ubuntu, \
         `apt install ocl-icd-libopencl1`"
    )]
    NoLoader(String),
    /// No platform has a device.
    #[error(
        "no OpenCL device was found. Install your GPU's driver, or a CPU driver: on Debian and \
         Ubuntu, `apt install pocl-opencl-icd`"
    )]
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
}

impl Error {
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

struct Logs<'a>(&'a [DeviceLog]);

impl fmt::Display for Logs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|it| write!(f, "\n--- {} ---\n{}", it.device, it.log.trim_end()))
    }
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
