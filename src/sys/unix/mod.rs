//! Linux.

mod access;
pub mod background;
mod dirs;
mod environment;
mod files;
pub mod headers;
pub mod library;
mod memory;
mod mounts;
mod process;
pub mod signals;

pub use access::*;
pub use dirs::*;
pub use environment::*;
pub use files::*;
pub use memory::*;
pub use mounts::*;
pub use process::*;
