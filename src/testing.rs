//! The insides, for the tests, the benchmarks and the fuzz targets. No part of the interface.
//!
//! Nothing here hands a binary or a raw handle to a driver.
#![allow(missing_docs, reason = "the items have their own")]

pub mod base {
    pub use crate::base::*;
}

pub mod cache {
    pub use crate::cache::*;
}

pub mod cli {
    pub use crate::cli::{catalogue, run, warm};
}

pub mod config {
    pub use crate::config::*;
}

pub mod drivers {
    pub use crate::drivers::variables::{Role, Variables};
    pub use crate::drivers::{driver, identify, identify_with, unsupported};

    /// The variables of the platform with this name.
    pub fn variables_of(platform: &str) -> Variables {
        crate::drivers::of_platform(platform).variables()
    }
}

pub mod finish {
    pub use crate::finish::*;
}

pub mod object {
    pub use crate::object::*;
}

pub mod recipe {
    pub use crate::recipe::*;
}

pub mod sys {
    pub use crate::sys::{
        library, loaders, output_within, rename, try_lock, try_lock_shared, unlock,
    };
}

pub mod store {
    pub use crate::store::*;
}
