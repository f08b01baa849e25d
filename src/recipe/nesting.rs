//! Bounds how deeply a decoded recipe's links may nest.

use std::cell::Cell;

use serde::de::{Deserialize, Deserializer, Error};

use super::Recipe;

/// Libraries may be linked from libraries to this depth.
pub const MAX_LINK_DEPTH: u32 = 32;

/// Decodes a link's inputs, refusing a nesting that would overflow the stack.
pub(super) fn shallow<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Recipe>, D::Error> {
    thread_local!(static DEPTH: Cell<u32> = const { Cell::new(0) });
    let depth = DEPTH.get();
    if depth >= MAX_LINK_DEPTH {
        return Err(D::Error::custom("links are nested too deeply"));
    }
    DEPTH.set(depth + 1);
    let objects = Vec::deserialize(input);
    DEPTH.set(depth);
    objects
}
