//! The names of stored objects.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::key::{Digest, Key, ParseKeyError};

/// The largest entry or recipe.
pub const MAX_OBJECT_SIZE: u64 = 512 << 20;

/// What a stored object is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    /// An [`Entry`](super::entry::Entry).
    Entry = 1,
    /// A [`Recipe`](crate::recipe::Recipe).
    Recipe = 2,
    /// A [`Profile`](crate::object::profile::Profile).
    Profile = 3,
    /// A driver's [`Startup`](crate::object::startup::Startup) files.
    Startup = 4,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Entry, Self::Recipe, Self::Profile, Self::Startup];

    /// Whether it only saves time. No command fails for such an object that can't be copied.
    pub fn is_extra(self) -> bool {
        !matches!(self, Self::Entry | Self::Recipe)
    }

    /// The directory that holds this kind, in a cache, a bundle or a URL.
    pub fn directory(self) -> &'static str {
        match self {
            Self::Entry => "entries",
            Self::Recipe => "recipes",
            Self::Profile => "profiles",
            Self::Startup => "startup",
        }
    }

    pub(crate) fn from_directory(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.directory() == name)
    }

    pub(crate) fn from_byte(byte: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| *kind as u8 == byte)
    }
}

/// Names one stored object. Prints as its kind's directory and its key, such as `entries/KEY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId {
    /// What it is.
    pub kind: Kind,
    /// Its key.
    pub key: Key,
}

impl ObjectId {
    /// The entry with this key.
    pub fn entry(key: Key) -> Self {
        Self { kind: Kind::Entry, key }
    }

    /// The recipe with this key.
    pub fn recipe(key: Key) -> Self {
        Self { kind: Kind::Recipe, key }
    }

    pub(crate) fn to_bytes(self) -> [u8; 33] {
        let mut bytes = [self.kind as u8; 33];
        bytes[1..].copy_from_slice(&self.key.0.0);
        bytes
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (kind, key) = bytes.split_first()?;
        Some(Self { kind: Kind::from_byte(*kind)?, key: Key(Digest(key.try_into().ok()?)) })
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.directory(), self.key)
    }
}

impl std::str::FromStr for ObjectId {
    type Err = ParseKeyError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (directory, key) = text.split_once('/').ok_or(ParseKeyError)?;
        let kind = Kind::from_directory(directory).ok_or(ParseKeyError)?;
        Ok(Self { kind, key: key.parse()? })
    }
}
