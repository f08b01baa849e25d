//! How PoCL names the code that it generates.
//!
//! Its cache holds `HASH/KERNEL/VARIANT/KERNEL.so`, and a binary is an archive of one `HASH`
//! directory. A variant is named like `64-1-1-goffs0-smallgrid`: the work-group size, whether the
//! global offset is zero, and whether the grid is narrow.

use std::path::PathBuf;

use crate::recipe::{Launch, Shape};

/// The variant that runs any launch, more slowly, and that every binary has.
const GENERIC: &str = "0-0-0";

/// One kernel's code for one kind of launch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variant {
    pub kernel: String,
    pub name: String,
}

impl Variant {
    pub fn new(kernel: &str, name: &str) -> Self {
        Self { kernel: kernel.to_owned(), name: name.to_owned() }
    }

    pub fn generic(kernel: &str) -> Self {
        Self::new(kernel, GENERIC)
    }

    /// The variant for `launch` when its work-group size is `[x, y, z]`.
    pub fn of(launch: &Launch, [x, y, z]: [u64; 3]) -> Self {
        let wide = match launch.shape {
            Shape::Local { wide, .. } => wide,
            Shape::Global(global) => Shape::is_wide(global),
        };
        let offset = if launch.offset { "" } else { "-goffs0" };
        let grid = if wide { "" } else { "-smallgrid" };
        Self::new(&launch.kernel, &format!("{x}-{y}-{z}{offset}{grid}"))
    }

    /// A launch that has this variant. The generic one has none.
    pub fn launch(&self) -> Option<Launch> {
        let mut numbers = self.name.split('-').map(|part| part.parse().ok().filter(|it| *it > 0));
        let size = [numbers.next()??, numbers.next()??, numbers.next()??];
        let shape = Shape::Local { size, wide: !self.name.contains("-smallgrid") };
        let launch =
            Launch { kernel: self.kernel.clone(), shape, offset: !self.name.contains("-goffs0") };
        (Self::of(&launch, size) == *self).then_some(launch)
    }

    /// Its file, below the program's directory.
    pub fn file(&self) -> PathBuf {
        format!("{0}/{1}/{0}.so", self.kernel, self.name).into()
    }

    pub fn is_in(&self, binary: &[u8]) -> bool {
        memchr::memmem::find(binary, format!("/{}", self.file().display()).as_bytes()).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_launches_correspond() {
        for (launch, name) in [
            (Launch::new("k", &[256], Some(&[64])), "64-1-1-goffs0-smallgrid"),
            (Launch::new("k", &[1 << 20], Some(&[64])), "64-1-1-goffs0"),
            (Launch::new("k", &[256], Some(&[64])).with_offset(&[1]), "64-1-1-smallgrid"),
        ] {
            assert_eq!(Variant::of(&launch, [64, 1, 1]).name, name);
            assert_eq!(Variant::new("k", name).launch(), Some(launch));
        }
        for name in [GENERIC, "64-1", "64-1-1-unknown", "program.bc"] {
            assert_eq!(Variant::new("k", name).launch(), None);
        }
    }
}
