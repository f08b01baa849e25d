//! Files of [records](super::records) that only save time, and so are simply removed when full.

use std::fs::OpenOptions;
use std::io::Write;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Root;
use super::records::{self, Mark};
use crate::base::units::Size;

/// One such file of a cache directory.
pub struct Hints {
    /// The file's name.
    pub name: &'static str,
    /// What starts its records.
    pub mark: &'static Mark,
    /// When it is full, in a large cache.
    pub max_size: u64,
}

impl Hints {
    /// Its records, if it can be read and trusted.
    pub fn read<T: DeserializeOwned>(&self, root: &Root) -> Vec<T> {
        let bytes = root.read_trusted(self.name, 2 * self.max_size).unwrap_or_default();
        records::read(self.mark, &bytes).map(|(record, _)| record).collect()
    }

    /// Adds to it where that can be done, in a cache whose size limit is `cache_limit`.
    pub fn add<T: Serialize>(&self, root: &Root, cache_limit: Size, new: &[T]) {
        let Ok(mut file) = root.create_file(self.name, OpenOptions::new().append(true)) else {
            return;
        };
        let full = (cache_limit.0 / 64).clamp(4 << 10, self.max_size);
        if file.metadata().is_ok_and(|it| it.len() > full) {
            let _ = root.remove_file(self.name);
            return;
        }
        let framed: Vec<_> = new.iter().flat_map(|it| records::frame(self.mark, it)).collect();
        let _ = file.write_all(&framed);
    }
}
