//! Oclgrind, a simulator that reports the faults of kernels.

use super::vendor::Vendor;
use crate::recipe::Recipe;
use crate::recipe::identity::Identity;

/// Oclgrind.
pub struct Oclgrind;

impl Vendor for Oclgrind {
    fn name(&self) -> &'static str {
        "Oclgrind"
    }

    fn has_platform(&self, name: &str) -> bool {
        name.contains("Oclgrind")
    }

    fn objection(&self, _: &Recipe, _: &Identity) -> Option<String> {
        Some("Oclgrind's reports quote the source, which its binaries don't hold".to_owned())
    }
}
