//! The include scanner, on real files and against a real preprocessor.

mod changes;
mod conditionals;
mod defaults;
mod directives;
mod fingerprints;
mod generated;
mod limits;
mod macros;
mod missing;
mod options;
pub mod packages;
mod pasting;
mod programs;
mod real;
mod records;
mod staging;
mod support;
mod traced;
