//! Files, processes, signals and libraries. Nothing else knows the operating system.

mod names;
mod scratch;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use names::*;
pub use scratch::Scratch;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;
