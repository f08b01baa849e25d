//! The executable. `commands` parses and prints, and the other modules do the work.

pub mod bundle;
pub mod catalogue;
mod commands;
pub mod doctor;
pub mod enable;
pub mod run;
pub mod service;
pub mod transfer;
pub mod warm;

pub use commands::main;
