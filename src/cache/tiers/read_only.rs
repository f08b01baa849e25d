//! The stores that are only read: further cache directories, and bundles.

use std::path::Path;
use std::sync::Arc;

use super::Tiers;
use crate::base::error::Result;
use crate::config::StoreKind;
#[cfg(feature = "bundle")]
use crate::store::bundle::BundleStore;
use crate::store::{self, Root};

impl Tiers {
    /// Adds the cache directory or the bundle at `path`.
    pub(super) fn add_read_only(&mut self, path: &Path) -> Result<()> {
        if path.is_file() {
            return self.add_bundle(path);
        }
        // Whoever made it may have chosen either store.
        let root = Arc::new(Root::read_only(path, &self.config));
        for kind in [StoreKind::Dir, StoreKind::Sled] {
            self.read_only.push(store::open_local(kind, root.clone(), self.config.max_size).into());
        }
        Ok(())
    }

    #[cfg(feature = "bundle")]
    fn add_bundle(&mut self, path: &Path) -> Result<()> {
        self.read_only.push(Arc::new(BundleStore::file(path, &self.config)?));
        Ok(())
    }

    #[cfg(not(feature = "bundle"))]
    fn add_bundle(&mut self, path: &Path) -> Result<()> {
        let path = path.display();
        self.warn(format_args!(
            "{path} is not used: clstash was built without its `bundle` feature"
        ));
        Ok(())
    }

    /// The same stores, and then the bundle in `bytes`.
    #[cfg(feature = "bundle")]
    pub(in crate::cache) fn with_bundle(&self, bytes: &'static [u8]) -> Result<Self> {
        let mut tiers = Self::open(self.config.clone())?;
        tiers.read_only.clone_from(&self.read_only);
        tiers.read_only.push(Arc::new(BundleStore::embedded(bytes, &self.config)?));
        Ok(tiers)
    }
}
