//! Files, processes, signals and libraries. Nothing else knows the operating system.

mod names;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use names::*;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;
