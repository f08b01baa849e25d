//! Files, processes, signals and libraries. Nothing else knows the operating system.

mod names;
mod reading;
mod scratch;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use names::*;
pub use reading::*;
pub use scratch::Scratch;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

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
