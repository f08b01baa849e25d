//! What the key must hold of where a program is, when its paths can reach the binary.
//!
//! `__FILE__` and its kin give a header's path as the search spelled it. Debug information names the
//! working directory too. And some driver may read part of a quoted path as other options.

use std::path::Path;

use serde_bytes::ByteBuf;

use super::flags::Flags;
use super::scan::Look;
use super::tree::{ANY_WORKING_DIRECTORY, CALLER_CHAINS, Tree};
use crate::recipe::options::{Flag, Options};
use crate::sys::headers;

/// Puts the working directory and the paths as written in `tree`, if they count.
pub fn record(
    tree: &mut Tree,
    options: &Options,
    readings: &[Flags],
    working: Option<&Path>,
    uses_path_macros: bool,
    look: Look,
) {
    let written = |(flag, path): (Flag, _)| ByteBuf::from([flag.text(), b" ", path].concat());
    let mut paths = Vec::new();
    if Flags::paths_spill(&readings[..CALLER_CHAINS], options) {
        paths.push(options.as_bytes().to_vec().into());
    } else if Flags::debug_info(readings) {
        paths.extend(options.paths().map(written));
    } else if uses_path_macros {
        if look != Look::Quick && !finds_through_working_directory(tree) {
            paths.push(ANY_WORKING_DIRECTORY.to_vec().into());
        }
        paths.extend(options.paths().map(written));
    } else {
        return;
    }
    tree.paths = Some(paths);
    if let (None, Some(working)) = (tree.working, working) {
        tree.working = Some(tree.directories.len());
        tree.directories.push(headers::bytes(working).to_vec().into());
    }
}

fn finds_through_working_directory(tree: &Tree) -> bool {
    let relative = tree.spellings.iter().filter(|it| headers::path(&it.path).is_relative());
    relative.map(|it| it.directory).chain(tree.working).any(|directory| tree.finds_in(directory))
}
