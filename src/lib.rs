//! A cache of compiled OpenCL programs, so that each is compiled once.
//!
//! ```no_run
//! # fn main() -> clstash::Result<()> {
//! let context = clstash::Selector::default().context()?;
//! let cache = clstash::Cache::from_env()?;
//! let built = cache
//!     .program(&context)
//!     .source("kernel void scale(global float *x) { x[get_global_id(0)] *= FACTOR; }")
//!     .options("-D FACTOR=4")
//!     .build()?;
//! println!("{}", built.outcome());
//! let kernel: opencl3::kernel::Kernel = built.kernel("scale")?;
//! # Ok(())
//! # }
//! ```
//!
//! The key covers the sources, the options, the contents of every header that might be read, and
//! the device's identity. Where that can't be shown, the build bypasses the cache, and its
//! [`Outcome`] says why. No fault of the cache fails a build, and nothing is printed unless
//! [`Config::log`] asks for it.
//!
//! Start at [`Cache`], or swap in [`create_and_build_from_source`] for opencl3's function.
#![cfg_attr(
    not(all(feature = "cli", feature = "layer")),
    allow(dead_code, reason = "the executable and the layer use the rest")
)]
#![cfg_attr(not(feature = "cli"), allow(unused_imports, reason = "the executable uses the rest"))]

// CONTRIBUTING.md gives the order in which these may import each other.
mod api;
mod base;
mod cache;
#[cfg(feature = "cli")]
mod cli;
mod config;
mod drivers;
mod finish;
#[cfg(any(feature = "layer", all(test, feature = "cli")))]
mod layer;
mod object;
mod opencl;
mod recipe;
mod store;
mod sys;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod testing;

/// The version of opencl3 whose types this crate takes and returns.
pub use opencl3;

pub use crate::api::{BuiltProgram, ProgramBuilder, create_and_build_from_source};
pub use crate::base::error::{DeviceLog, Error, ErrorCode, Result};
pub use crate::base::key::Key;
pub use crate::base::log::LogLevel;
pub use crate::base::outcome::{BypassReason, MissReason, Outcome, Tier};
pub use crate::base::units::Size;
pub use crate::cache::Cache;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use crate::cli::main as cli_main;
pub use crate::config::{Config, Finish, Mode, Secret, StoreKind};
pub use crate::finish::worker_hook;
pub use crate::opencl::{DeviceInfo, DeviceType, Selector, devices};
pub use crate::recipe::Launch;
pub use crate::recipe::explain::{ChangedLines, Explanation};
pub use crate::store::Hold;

// Callers count on these, and a private field could take them away.
const _: () = {
    const fn shared_between_threads<T: Send + Sync>() {}
    shared_between_threads::<(Cache, BuiltProgram, Error)>();
};
