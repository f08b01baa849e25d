//! Bundles: a cache's objects in one file, which can be imported or read where it lies.
//!
//! ```text
//! bundle  = (archive | zstd(part of archive)+) index?
//! archive = tar("v1/entries/KEY"* "v1/recipes/KEY"* "SHA256SUMS") (zeros tar("v1/KIND/KEY"*))?
//! ```
//!
//! Each object is its [envelope](crate::object::envelope). `SHA256SUMS` lists the entries and recipes
//! as `sha256sum` does, which shows when one is missing. Members are written in order of name, with
//! mode 0644, no owner and no time, so the same objects give the same bytes. They are read in any
//! order, and their names are only ever parsed, never used as paths.
//!
//! Release 0.1.0 refuses any other member, and anything but zeros in the 64 KiB after the first tar.
//! So other kinds of object, and the index, come after those.

mod in_place;
mod index;
mod reader;
mod source;
mod writer;

pub use self::in_place::BundleStore;
pub use self::reader::Reader;
pub use self::source::Source;
pub use self::writer::{Packing, Writer};
use crate::object::Kind;

/// The most objects in a bundle.
pub const MAX_OBJECTS: usize = 1_000_000;

const SUMS: &str = "SHA256SUMS";

/// A tar is made of blocks of this size. One of zeros ends it.
const BLOCK: u64 = 512;

/// The most that a directory, an extended header or the padding after a tar may take.
const MAX_FILLER: u64 = 64 << 10;

/// A zstd frame holds about this much, unless it has a single member. A hit unpacks one frame, and
/// larger ones would compress better.
const FRAME: u64 = 1 << 20;

/// Whether objects of this kind are in the first tar, and in its `SHA256SUMS`.
fn is_summed(kind: Kind) -> bool {
    [Kind::Entry, Kind::Recipe].contains(&kind)
}
