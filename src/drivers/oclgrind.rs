//! Oclgrind, a simulator that reports the faults of kernels.

use super::vendor::{Facts, Vendor};
use crate::recipe::Recipe;
use crate::recipe::identity::Identity;

/// Oclgrind.
pub struct Oclgrind;

impl Vendor for Oclgrind {
    fn facts(&self) -> Facts {
        Facts { name: "Oclgrind", has_platform: |name| name.contains("Oclgrind"), ..Facts::UNKNOWN }
    }

    fn unsupported(&self, _: &Recipe, _: &Identity) -> Option<String> {
        Some("Oclgrind's reports quote the source, which its binaries don't hold".to_owned())
    }
}
