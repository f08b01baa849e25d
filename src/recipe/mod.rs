//! Everything needed to build a program on any device.

pub mod includes;
mod options;

pub use options::Options;
