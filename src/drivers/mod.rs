//! Real drivers: what is known of each family, and the [`Driver`](driver::Driver) that uses it.
//!
//! To add a family, implement [`Vendor`] in a file of its own, and list it in `KNOWN`.

mod amd;
pub mod driver;
mod identify;
mod installation;
mod intel;
pub mod load;
mod mesa;
mod nvidia;
mod oclgrind;
mod pocl;
mod processor;
pub mod real;
pub mod startup;
pub mod variables;
pub mod vendor;

use std::path::PathBuf;

#[cfg(any(feature = "layer", all(test, feature = "cli")))]
pub use identify::note_variables;
pub use identify::{compiler, identify, identify_with, identity_for_build};
use opencl_sys::CL_PLATFORM_NAME;
pub use pocl::{LaunchCode, LaunchWatch, trim_unpacked, with_launch_code};

use self::vendor::{Facts, Vendor};
use crate::base::error::Result;
use crate::base::outcome::BypassReason;
use crate::opencl::entry_points::text;
use crate::opencl::handle::RawDevice;
use crate::recipe::identity::Identity;
use crate::recipe::{Code, Recipe, Step};

/// Every family that is known.
pub const KNOWN: &[&dyn Vendor] = &[
    &pocl::Pocl,
    &nvidia::Nvidia,
    &amd::Amd,
    &intel::IntelCpu,
    &intel::IntelGpu,
    &mesa::Mesa,
    &oclgrind::Oclgrind,
];

/// A driver of which nothing is known.
struct Unknown;

impl Vendor for Unknown {
    fn facts(&self) -> Facts {
        Facts::UNKNOWN
    }
}

/// The family of the platform with this name.
pub fn of_platform(name: &str) -> &'static dyn Vendor {
    KNOWN.iter().copied().find(|vendor| (vendor.facts().has_platform)(name)).unwrap_or(&Unknown)
}

/// The family of the device that has `identity`.
pub fn of(identity: &Identity) -> &'static dyn Vendor {
    of_platform(identity.fact(Identity::PLATFORM))
}

/// Why no binary can stand for a source build of `recipe` on this device, if none can.
pub fn unsupported(recipe: &Recipe, identity: &Identity) -> Option<BypassReason> {
    let vendor = of(identity);
    let mut separators = recipe.options.separators();
    // Only a build gives its options to the driver on a hit too, so that it can refuse them.
    let is_build = matches!(recipe.step, Step::Build) && !matches!(recipe.code, Code::Link(_));
    let accepted = if is_build { vendor.facts().option_separators } else { b" " };
    let doubtful = separators.find(|byte| !accepted.contains(byte));
    let why = match doubtful {
        Some(byte) => Some(format!(
            "this driver may not take {} to separate two options",
            byte.escape_ascii()
        )),
        None => vendor.unsupported(recipe, identity),
    };
    why.map(BypassReason::NeedsSourceBuild)
}

/// The family of `device`.
pub fn of_device(device: RawDevice) -> Result<&'static dyn Vendor> {
    Ok(of_platform(&text(&device.platform_info(CL_PLATFORM_NAME)?)))
}

/// The cache of `device`'s driver, if start-up files would help there and it has nothing yet.
pub fn unused_startup_dir(device: RawDevice) -> Option<PathBuf> {
    of_device(device).ok()?.startup_dir().filter(|dir| startup::is_unused(dir))
}
