//! Enough of a description to tell whether its entry is worth reading for a comparison.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::Description;
use crate::base::key::Key;

/// An entry's key, and short hashes of what it is for. A collision costs one needless read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    /// The entry's key.
    pub key: Key,
    name: Option<u32>,
    kernel: Option<u32>,
    code: u32,
    options: u32,
    recipe: u32,
    device: u32,
    identity: u32,
}

fn hash(bytes: impl AsRef<[u8]>) -> u32 {
    XxHash3_128::oneshot(bytes.as_ref()) as u32
}

impl Label {
    /// The label of the entry that `description` describes.
    pub fn of(description: &Description) -> Self {
        let Description { name, kernel, recipe, identity, code, options, .. } = description;
        Self {
            key: description.key(),
            name: (!name.is_empty()).then(|| hash(name)),
            kernel: kernel.as_ref().map(hash),
            code: hash(code.0),
            options: hash(options.join("\0")),
            recipe: hash(recipe.0.0),
            device: hash(identity.device()),
            identity: hash(identity.digest().0),
        }
    }

    /// Whether `other` may be the same program, as [`Description::nearest`] means it.
    pub fn is_related_to(&self, other: &Self) -> bool {
        self.code == other.code
            || (self.name.is_some() && self.name == other.name)
            || (self.kernel.is_some() && self.kernel == other.kernel)
    }

    /// Orders related labels roughly as [`Description::nearest`] would their descriptions.
    pub fn distance(&self, other: &Self) -> impl Ord + use<> {
        let (code, options) = (self.code != other.code, self.options != other.options);
        let headers = self.recipe != other.recipe && !code && !options;
        let differing = [code, options, headers, self.identity != other.identity];
        (self.device != other.device, differing.into_iter().filter(|it| *it).count())
    }
}
