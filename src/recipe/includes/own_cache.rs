//! The edits that a driver's own cache overlooks.
//!
//! After such an edit the driver "compiles" the old code. clstash would store that under the new key,
//! and pass it on to other machines. So programs at risk are a bypass.

use super::Unit;
use super::scan::Scanned;
use super::tokens::contains;
use super::tree::Tree;
use crate::base::outcome::BypassReason;
use crate::recipe::options::Flag;
use crate::sys::headers::Inode;

/// What a driver's own cache overlooks, while it is on.
#[derive(Clone, Copy, Debug)]
pub enum BlindSpot {
    /// All headers, unless the options have an `-I`.
    NoSearchOption,
    /// All headers, unless the source holds the very text `#include`.
    NoPlainInclude,
    /// What a Makefile's list of dependencies leaves out: system headers, which are those in a
    /// default directory even if an `-I` names it, and files that are only tested for.
    SystemHeaders,
}

/// Fails if the driver's own cache could overlook an edit to what was `scanned`.
pub fn check(unit: Unit<'_>, scanned: &Scanned) -> Result<(), BypassReason> {
    let Some(blind_spot) = unit.compiler.search.blind_spot else { return Ok(()) };
    let tree = &scanned.tree;
    if tree.lookups().all(|lookup| lookup.embedded.is_some() && lookup.nodes().next().is_none()) {
        return Ok(());
    }
    let (is_at_risk, what) = match blind_spot {
        BlindSpot::NoSearchOption => (
            !unit.options.paths().any(|(flag, _)| flag == Flag::Search),
            "headers, unless the options have an -I",
        ),
        BlindSpot::NoPlainInclude => {
            (!contains(unit.source, b"#include"), "headers, unless the source spells `#include` so")
        }
        BlindSpot::SystemHeaders => (
            scanned.has_unlisted_dependencies || has_a_header_in_a_default_directory(unit, tree),
            "system headers, ./include and __has_include; turn that cache off",
        ),
    };
    if !is_at_risk {
        return Ok(());
    }
    Err(BypassReason::NeedsSourceBuild(format!("the driver's own cache overlooks edits to {what}")))
}

fn has_a_header_in_a_default_directory(unit: Unit<'_>, tree: &Tree) -> bool {
    let Some(working) = tree.working_directory() else { return false };
    let is_default = |inode| {
        unit.compiler.search.directories.iter().any(|it| Inode::at(&working.join(it)) == inode)
    };
    tree.spellings.iter().any(|it| tree.finds_in(it.directory) && is_default(it.inode))
}
