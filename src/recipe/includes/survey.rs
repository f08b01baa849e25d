//! Chooses how closely to look at a program. Most need only the quick look.

use std::collections::HashSet;
use std::path::Path;

use super::compiler::Search;
use super::location::Exposure;
use super::scan::{Look, Scanned, scan};
use super::texts::Texts;
use super::tree::{Probe, Tree};
use super::{Unit, own_cache};
use crate::base::outcome::BypassReason;
use crate::sys::headers;

type Result<T> = std::result::Result<T, BypassReason>;

/// The scan whose tree goes into `unit`'s key.
pub fn survey(unit: Unit<'_>, working: Option<&Path>) -> Result<Scanned> {
    let mut texts = Texts::default();
    let mut keyed = quick_or_close(unit, working, &mut texts)?;
    let may_use_defaults = probe_defaults(&mut keyed.tree, unit.compiler.search, &mut texts);
    if !may_use_defaults && keyed.missing.is_none() && own_cache::check(unit, &keyed).is_ok() {
        return Ok(keyed);
    }
    // Usually this is a header for the host, such as `stdio.h`, which must stay out of the key.
    let closest = scan(unit, working, Look::Closest, &mut texts)?;
    own_cache::check(unit, &closest)?;
    if closest.uses_default_directories {
        return Ok(closest);
    }
    Ok(Scanned { missing: closest.missing, ..keyed })
}

/// Takes the close look only where the quick one would bypass, or tie the key to a directory.
fn quick_or_close(unit: Unit<'_>, working: Option<&Path>, texts: &mut Texts) -> Result<Scanned> {
    let Ok(quick) = scan(unit, working, Look::Quick, texts) else {
        return scan(unit, working, Look::Close, texts);
    };
    if quick.exposure == Exposure::Macros
        && let Ok(close) = scan(unit, working, Look::Close, texts)
        && !close.tree.is_tied_to_working_directory()
    {
        return Ok(close);
    }
    Ok(quick)
}

/// Whether a default directory may have a file for one of `tree`'s names. The paths that lead
/// nowhere are noted, so that a file which appears there during the compile is noticed.
fn probe_defaults(tree: &mut Tree, search: Search, texts: &mut Texts) -> bool {
    let mut names = HashSet::new();
    let mut absent = Vec::new();
    let mut is_any_there = false;
    for lookup in tree.lookups() {
        if !tree.may_fall_through(lookup, tree.resumes) || !names.insert(&lookup.name) {
            continue;
        }
        for (_, directory) in search.directories_from(tree.working_directory()) {
            let path = directory.join(headers::path(&lookup.name));
            match texts.read(&path) {
                Ok(None) => absent.push(headers::bytes(&path).to_vec()),
                _ => is_any_there = true,
            }
        }
    }
    let probe = |path: Vec<u8>| Probe { path: path.into(), file: None, read: None };
    tree.probes.extend(absent.into_iter().map(probe));
    is_any_there
}

/// `tree` with only the digest of each file that the compiler can't come to. It is as [`survey`]
/// made it for `unit`.
pub fn withhold_unreachable(tree: &Tree, unit: Unit<'_>) -> Result<Tree> {
    let closest = scan(unit, tree.working_directory(), Look::Closest, &mut Texts::of(tree))?;
    let reachable: HashSet<_> = closest.tree.files.iter().map(|file| file.digest()).collect();
    let mut tree = tree.clone();
    for file in tree.files.iter_mut().filter(|file| !reachable.contains(&file.digest())) {
        *file = file.withheld();
    }
    Ok(tree)
}
