//! Chooses how closely to look at a program. Most need only the quick look.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::disk::Disk;
use super::scan::{Look, Scanned, scan};
use super::tree::{Tree, TriedPath};
use super::{Unit, own_cache};
use crate::base::outcome::BypassReason;
use crate::sys::headers;

/// The scan whose tree goes into `unit`'s key.
pub fn survey(unit: Unit<'_>, working: Option<&Path>) -> Result<Scanned, BypassReason> {
    let mut disk = Disk::default();
    let mut look = |look| scan(unit, working, look, &mut disk);
    // The close look is taken only where the quick one would bypass, or tie the key to a directory.
    let is_tied = |scanned: &Scanned| scanned.tree.is_tied_to_working_directory();
    let mut keyed = match look(Look::Quick) {
        Ok(quick) if !is_tied(&quick) => quick,
        Ok(quick) => look(Look::Close).ok().filter(|close| !is_tied(close)).unwrap_or(quick),
        Err(_) => look(Look::Close)?,
    };
    let may_use_defaults = try_defaults(&mut keyed.tree, unit.compiler.search.directories);
    if !may_use_defaults && keyed.missing.is_none() && own_cache::check(unit, &keyed).is_ok() {
        return Ok(keyed);
    }
    // Usually this is a header for the host, such as `stdio.h`, which must stay out of the key.
    let closest = look(Look::Closest)?;
    own_cache::check(unit, &closest)?;
    if closest.uses_default_directories {
        return Ok(closest);
    }
    Ok(Scanned { missing: closest.missing, ..keyed })
}

/// Whether a default directory may have a file for one of `tree`'s names. The paths that lead
/// nowhere are noted, so that a file which appears there during the compile is noticed.
fn try_defaults(tree: &mut Tree, defaults: &[&str]) -> bool {
    let Some(working) = tree.working_directory().map(Path::to_owned) else { return false };
    let lookups = tree.lookups().filter(|lookup| tree.may_fall_through(lookup, tree.resumes));
    let names: BTreeSet<_> = lookups.map(|lookup| lookup.name.clone()).collect();
    let mut is_any_there = false;
    for name in names {
        for directory in defaults {
            let path = working.join(directory).join(headers::path(&name));
            if let Ok(None) = headers::open(&path) {
                let path = headers::bytes(&path).to_vec().into();
                tree.tried.push(TriedPath { path, file: None, read: None });
            } else {
                is_any_there = true;
            }
        }
    }
    is_any_there
}

/// `tree` with only the digest of each file that the compiler can't come to. It is as [`survey`]
/// made it for `unit`.
pub fn withhold_unreachable(tree: &Tree, unit: Unit<'_>) -> Result<Tree, BypassReason> {
    let closest = scan(unit, tree.working_directory(), Look::Closest, &mut Disk::as_seen_by(tree))?;
    let reachable: HashSet<_> = closest.tree.files.iter().map(|file| file.digest).collect();
    let mut tree = tree.clone();
    for file in tree.files.iter_mut().filter(|file| !reachable.contains(&file.digest)) {
        *file = file.withheld();
    }
    Ok(tree)
}
