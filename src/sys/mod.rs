//! Files, processes, signals and libraries. Nothing else knows the operating system.

mod unix;

pub use unix::*;
