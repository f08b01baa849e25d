//! Linux, and as much of macOS as the library needs to build from source.

mod access;
pub mod advice;
mod dirs;
mod files;
pub mod headers;
pub mod library;
pub mod loaders;
mod locks;
pub mod login;
mod memory;
mod mounts;
mod placing;
mod process;
pub mod signals;

pub use access::*;
pub use dirs::*;
pub use files::*;
pub use locks::*;
pub use memory::*;
pub use mounts::*;
pub use placing::*;
pub use process::*;
