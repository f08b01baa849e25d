//! A compiled-program binary cache for OpenCL.

pub mod key;
pub mod outcome;
pub mod recipe;
