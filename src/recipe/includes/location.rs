//! What the key must hold of where a program lies, when its paths can reach the binary.

use std::path::Path;

use serde_bytes::ByteBuf;

use super::flags::Flags;
use super::tree::{ANY_WORKING_DIRECTORY, CALLER_CHAINS, Tree};
use crate::recipe::options::{Flag, Options};
use crate::sys::headers;

/// How paths can reach a program's binary.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exposure {
    None,
    /// By `__FILE__` and its kin, which give a header's path as the search spelled it.
    Macros,
    /// By debug information, which names the working directory too.
    DebugInfo,
    /// Some driver would read part of a quoted path as other options.
    Spill,
}

impl Exposure {
    pub fn of(options: &Options, readings: &[Flags], uses_path_macros: bool) -> Self {
        if Flags::paths_spill(&readings[..CALLER_CHAINS], options) {
            Self::Spill
        } else if Flags::debug_info(readings) {
            Self::DebugInfo
        } else if uses_path_macros {
            Self::Macros
        } else {
            Self::None
        }
    }

    /// Puts the working directory and the paths as written in `tree`, if they count.
    pub fn record(self, tree: &mut Tree, options: &Options, working: Option<&Path>) {
        let written = |(flag, path): (Flag, _)| ByteBuf::from([flag.text(), b" ", path].concat());
        tree.paths = match self {
            Self::None => return,
            Self::Spill => Some(vec![options.as_bytes().to_vec().into()]),
            Self::Macros | Self::DebugInfo => Some(options.paths().map(written).collect()),
        };
        if let (None, Some(working)) = (tree.working, working) {
            tree.working = Some(tree.directories.len());
            tree.directories.push(headers::bytes(working).to_vec().into());
        }
    }
}

/// Takes the working directory out of the key, unless a header is found by way of it.
pub fn release_working_directory(tree: &mut Tree) {
    let relative = tree.spellings.iter().filter(|it| headers::path(&it.path).is_relative());
    let dependent: Vec<_> = relative.map(|it| it.directory).chain(tree.working).collect();
    let is_used = |&directory: &usize| tree.lookups().any(|it| it.node_in(directory).is_some());
    if !dependent.iter().any(is_used)
        && let Some(paths) = &mut tree.paths
    {
        paths.insert(0, ANY_WORKING_DIRECTORY.to_vec().into());
    }
}
