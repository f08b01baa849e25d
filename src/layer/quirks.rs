//! Where a driver's source builds answer in a way that the layer has to know of, to do likewise.

use super::built::Built;
use crate::drivers::pocl;
use crate::recipe::identity::Identity;

impl Built {
    fn is_pocl(&self) -> bool {
        pocl::VENDOR.makes(&self.served[0].identity)
    }

    /// Whether a program has one status, type and set of options, even for devices left unbuilt.
    pub fn has_one_status(&self) -> bool {
        self.is_pocl()
    }

    /// Whether binaries are listed for the built devices alone, against the specification.
    pub fn lists_only_built_binaries(&self) -> bool {
        let version = self.served[0].identity.fact(Identity::DRIVER);
        self.is_pocl() && ["1.", "2.", "3."].iter().any(|old| version.starts_with(old))
    }

    /// Whether only the driver knows if there is argument info. PoCL gives it for null options and
    /// withholds it for empty ones, which share an entry.
    pub fn decides_on_argument_info(&self) -> bool {
        self.is_pocl() && self.recipe.options.keyed().is_empty()
    }
}
