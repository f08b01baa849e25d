//! How PoCL names the code that it generates.
//!
//! A program's directory holds `STEM/VARIANT/STEM.so`. The stem is the kernel's name, or a hash of a
//! long one. A variant is named like `64-1-1-goffs0-smallgrid`: the work-group size, whether the
//! global offset is zero, and whether the grid is narrow.

use crate::drivers::vendor::LaunchWatch;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::binary::{Binary, Kernel};
use super::unpack;
use crate::object::entry::Entry;
use crate::recipe::{Launch, Shape};

/// The variant that runs any launch, more slowly, and that every binary has.
pub const GENERIC: &str = "0-0-0";

/// The variant for `launch` when its work-group size is `[x, y, z]`.
pub fn name(launch: &Launch, [x, y, z]: [u64; 3]) -> String {
    let wide = match launch.shape {
        Shape::Local { wide, .. } => wide,
        Shape::Global(global) => Shape::is_wide(global),
    };
    let offset = if launch.offset { "" } else { "-goffs0" };
    let grid = if wide { "" } else { "-smallgrid" };
    format!("{x}-{y}-{z}{offset}{grid}")
}

/// A launch of `kernel` that has this variant. The generic one has none.
fn launch(kernel: &str, variant: &str) -> Option<Launch> {
    let mut numbers = variant.split('-').map(|part| part.parse().ok().filter(|it| *it > 0));
    let size = [numbers.next()??, numbers.next()??, numbers.next()??];
    let shape = Shape::Local { size, wide: !variant.contains("-smallgrid") };
    let launch = Launch { kernel: kernel.to_owned(), shape, offset: !variant.contains("-goffs0") };
    (name(&launch, size) == variant).then_some(launch)
}

impl Kernel<'_> {
    /// What its directory and its libraries are named after, unless it has no code.
    fn stem(&self) -> Option<&str> {
        Some(self.files.first()?.path.split_once('/')?.0)
    }

    /// The path of a variant's library, below the program's directory.
    pub fn path_of(&self, variant: &str) -> Option<String> {
        self.stem().map(|stem| format!("{stem}/{variant}/{stem}.so"))
    }

    pub fn has(&self, variant: &str) -> bool {
        self.path_of(variant).is_some_and(|path| self.files.iter().any(|file| file.path == path))
    }

    /// Drops every file but the generic variant's library.
    pub fn drop_launch_code(&mut self) {
        let generic = self.path_of(GENERIC);
        self.files.retain(|file| Some(file.path) == generic.as_deref());
    }
}

/// Looks for the launches that PoCL has generated code for in `cache`, and `entry` has none for.
/// Only names are taken from there: the files may be damaged.
pub fn watch_launches(entry: &Entry, cache: &Path) -> Option<LaunchWatch> {
    let binary = Binary::parse(entry.binary())?;
    // Source builds use the first, and hits the second.
    let directories = [binary.directory.into(), unpack::shared_directory(&binary, entry.binary())];
    let mut kernel_dirs = BTreeSet::new();
    let mut present = BTreeSet::new();
    for kernel in &binary.kernels {
        let Some(stem) = kernel.stem() else { continue };
        let dirs = directories.iter().map(|directory| cache.join(&**directory).join(stem));
        kernel_dirs.extend(dirs.map(|dir| (kernel.name.to_owned(), dir)));
        let variants = kernel.files.iter().filter_map(|file| file.path.split('/').nth(1));
        present.extend(variants.filter_map(|variant| launch(kernel.name, variant)));
    }
    let known = entry.meta().launches.clone();

    Some(Box::new(move || {
        let mut seen = BTreeSet::new();
        for (kernel, dir) in &kernel_dirs {
            let variants = fs::read_dir(dir).into_iter().flatten().flatten();
            seen.extend(variants.filter_map(|it| launch(kernel, it.file_name().to_str()?)));
        }
        seen.retain(|launch| !present.contains(launch) && launch.is_new_to(&known));
        seen
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_launches_correspond() {
        for (expected, variant) in [
            (Launch::new("k", &[256], Some(&[64])), "64-1-1-goffs0-smallgrid"),
            (Launch::new("k", &[1 << 20], Some(&[64])), "64-1-1-goffs0"),
            (Launch::new("k", &[256], Some(&[64])).with_offset(&[1]), "64-1-1-smallgrid"),
        ] {
            assert_eq!(name(&expected, [64, 1, 1]), variant);
            assert_eq!(launch("k", variant), Some(expected));
        }
        for variant in [GENERIC, "64-1", "64-1-1-unknown", "program.bc"] {
            assert_eq!(launch("k", variant), None);
        }
    }
}
