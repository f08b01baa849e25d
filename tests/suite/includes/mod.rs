//! The include scanner, on real files and against a real preprocessor.

mod changes;
mod directives;
mod fingerprints;
mod generated;
mod limits;
mod macros;
mod options;
pub mod packages;
mod real;
mod records;
mod staging;
mod support;
