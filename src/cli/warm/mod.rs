//! What `cache warm` is to build.

mod inputs;
pub mod manifest;

pub use inputs::{programs_in, recorded};
