//! Bundles: a cache's objects in one file, which can be imported or read where it is.
//!
//! ```text
//! bundle  = (archive | zstd(part of archive)+) index?
//! archive = tar("v1/KIND/KEY"* "SHA256SUMS")
//! ```
//!
//! Each object is its [envelope](crate::object::envelope). `SHA256SUMS` lists the objects
//! as `sha256sum` does, which shows when one is missing. Members are written in order of name, with
//! mode 0644, no owner and no time, so the same objects give the same bytes. They are read in any
//! order, and their names are only ever parsed, never used as paths.
//!
//! Release 40cf6c8 put kinds other than entries and recipes in a second tar, after 64 KiB of zeros, and
//! left them out of `SHA256SUMS`.

mod in_place;
mod index;
mod reader;
mod source;
mod writer;

pub use self::in_place::BundleStore;
pub use self::reader::{for_each, verify};
pub use self::source::BundleBytes;
pub use self::writer::{BundleWriter, Packing};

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
