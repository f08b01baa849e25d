//! Files, processes, signals and libraries. Nothing else knows the operating system.

mod children;
mod names;
mod scratch;
pub mod this_process;
#[cfg(unix)]
mod unix;
mod whole_files;
#[cfg(windows)]
mod windows;

use std::ops::Range;
use std::path::PathBuf;

pub use children::*;
pub use names::*;
pub use scratch::Scratch;
#[cfg(unix)]
pub use unix::*;
pub use whole_files::*;
#[cfg(windows)]
pub use windows::*;

/// Why nothing is cached on this system, if so.
pub const UNSUPPORTED: Option<&str> = if cfg!(target_os = "macos") {
    Some("clstash can't yet tell one version of macOS's compiler from another")
} else {
    None
};

/// What may happen to a file in memory once it is made.
#[derive(Clone, Copy, Debug)]
pub enum Changes {
    /// Nothing.
    None,
    /// It may be added to.
    Growth,
}

/// Who may load a library.
#[derive(Clone, Copy, Debug)]
pub enum Users {
    /// The one who puts it in place.
    ThisOne,
    /// All who can reach it.
    All,
}

/// A line in one of the system's files, by which applications get the layer.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Hook {
    /// The file.
    pub file: PathBuf,
    /// The line, without its end.
    pub line: String,
}

/// What a library is to OpenCL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LibraryKind {
    /// It finds drivers, for others or for itself.
    Loader,
    /// It is a driver.
    Driver,
    /// It is clstash's layer.
    Layer,
    /// It calls a loader.
    Caller,
}

/// A running process.
#[derive(Debug)]
pub struct Process {
    /// The id that it knows itself by.
    pub id: u32,
    /// Its command line, of at least one word.
    pub words: Vec<String>,
    /// The files that it runs code from.
    pub libraries: Vec<PathBuf>,
}

/// A library in this process.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// The name that others link with it by, such as `libLLVM-15.so.1`.
    pub name: String,
    /// Where it was found.
    pub path: PathBuf,
    /// The names of the libraries that it is linked with. None on Windows, where a driver's compiler
    /// comes in the driver's own package.
    pub needs: Vec<String>,
    /// The addresses of its machine code.
    pub code: Range<usize>,
}
