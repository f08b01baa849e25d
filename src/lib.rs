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

// These modules are public for the executable, the tests and the fuzz targets. Only what is
// exported below is the library's interface.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod bundle;
#[doc(hidden)]
pub mod cache;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod catalogue;
#[doc(hidden)]
pub mod config;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod doctor;
#[doc(hidden)]
pub mod driver;
#[doc(hidden)]
pub mod entry;
#[doc(hidden)]
pub mod envelope;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod explain;
#[doc(hidden)]
pub mod identity;
#[doc(hidden)]
pub mod journal;
#[doc(hidden)]
pub mod key;
#[cfg(feature = "layer")]
mod layer;
#[doc(hidden)]
pub mod log;
#[doc(hidden)]
pub mod opencl;
#[doc(hidden)]
pub mod os;
#[doc(hidden)]
pub mod outcome;
#[doc(hidden)]
pub mod recipe;
#[doc(hidden)]
pub mod report;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod run;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod service;
#[doc(hidden)]
pub mod signing;
#[cfg(any(feature = "cli", feature = "layer"))]
#[doc(hidden)]
pub mod spool;
#[doc(hidden)]
pub mod store;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod transfer;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod warm;

/// The version of opencl3 whose types this crate takes and returns.
pub use opencl3;

#[doc(inline)]
pub use crate::{
    cache::Cache,
    config::{Config, Mode, Secret, Size, StoreKind},
    error::{DeviceLog, Error, ErrorCode, Result},
    explain::Explanation,
    key::Key,
    log::LogLevel,
    opencl::{
        BuiltProgram, DeviceInfo, DeviceType, ProgramBuilder, Selector,
        create_and_build_from_source, devices,
    },
    outcome::{BypassReason, MissReason, Outcome, Tier},
    recipe::Launch,
    store::Hold,
};

// Callers count on these, and a private field could take them away.
const _: () = {
    const fn shared_between_threads<T: Send + Sync>() {}
    shared_between_threads::<(Cache, BuiltProgram, Error)>();
};
