//! How PoCL names the code that it generates.
//!
//! A program's directory holds `KERNEL/VARIANT/KERNEL.so`. A variant is named like
//! `64-1-1-goffs0-smallgrid`: the work-group size, whether the global offset is zero, and whether the
//! grid is narrow.

use crate::object::pocl::Kernel;
use crate::recipe::identity::Identity;
use crate::recipe::{Launch, Shape};

/// The variant that runs any launch, more slowly. While PoCL has the program's bitcode, and
/// specialises its launches, none uses it.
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
pub fn launch(kernel: &str, variant: &str) -> Option<Launch> {
    let mut numbers = variant.split('-').map(|part| part.parse().ok().filter(|it| *it > 0));
    let size = [numbers.next()??, numbers.next()??, numbers.next()??];
    let shape = Shape::Local { size, wide: !variant.contains("-smallgrid") };
    let launch = Launch { kernel: kernel.to_owned(), shape, offset: !variant.contains("-goffs0") };
    (name(&launch, size) == variant).then_some(launch)
}

/// The variants that a kernel of a binary has code for.
pub fn all_of<'a>(kernel: &Kernel<'a>) -> impl Iterator<Item = &'a str> {
    kernel.files.iter().filter_map(|file| of_path(file.path))
}

/// The variant whose library is at `path`, below the program's directory.
pub fn of_path(path: &str) -> Option<&str> {
    path.strip_suffix(".so")?.split('/').nth(1)
}

/// How one release shortens a kernel's name, for its directory and for its libraries.
#[derive(Clone, Copy)]
pub struct Naming {
    longest_directory: usize,
    longest_library: usize,
}

impl Naming {
    pub fn of(identity: &Identity) -> Self {
        let (longest_directory, longest_library) = match super::release(identity) {
            ..=5 => (usize::MAX, usize::MAX),
            6 => (64, 59),
            7.. => (59, 59),
        };
        Self { longest_directory, longest_library }
    }

    /// The kernel's directory, below the program's.
    pub fn directory(self, kernel: &str) -> String {
        shortened(kernel, self.longest_directory)
    }

    /// A variant's library, below the program's directory.
    pub fn path(self, kernel: &str, variant: &str) -> String {
        let library = shortened(kernel, self.longest_library);
        format!("{}/{variant}/{library}.so", self.directory(kernel))
    }
}

/// A name that is too long keeps its start, and ends in a dot and its SHA-1, as 40 letters.
fn shortened(name: &str, longest: usize) -> String {
    if name.len() <= longest {
        return name.to_owned();
    }
    let digest = sha1_smol::Sha1::from(name).digest().bytes();
    let nibbles = digest.into_iter().flat_map(|byte| [byte & 15, byte >> 4]);
    let letters = String::from_iter(nibbles.map(|nibble| char::from(b'A' + nibble)));
    let start = String::from_utf8_lossy(&name.as_bytes()[..longest - letters.len() - 1]);
    format!("{start}.{letters}")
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

    /// The expected paths are those that these releases made.
    #[test]
    fn each_release_shortens_a_long_name_in_its_own_way() {
        let name = "n".repeat(65);
        let short = |kept| format!("{}.KJBFFIFAOHGGEGLPHPAHENPMENBNKOGOIFFPJADB", &name[..kept]);
        for (version, directory, library) in [
            ("3.1+debian", name.clone(), name.clone()),
            ("5.0", name.clone(), name.clone()),
            ("6.0", short(23), short(18)),
            ("7.1", short(18), short(18)),
        ] {
            let mut identity = Identity::default();
            identity.set(Identity::DRIVER, version);
            let path = Naming::of(&identity).path(&name, GENERIC);
            assert_eq!(path, format!("{directory}/0-0-0/{library}.so"));
        }
    }
}
