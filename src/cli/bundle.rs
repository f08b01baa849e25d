//! Exports a cache's objects to a [bundle](crate::store::bundle), and imports them from one.

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::Path;

use crate::base::error::{Error, IoContext, Result};
use crate::base::units::Size;
use crate::cli::transfer::{CopyOutcome, Intake, Outgoing, Progress, Tally, reason};
use crate::object::{Kind, merge};
use crate::recipe::identity::Identity;
use crate::store::bundle::{self, BundleBytes, BundleWriter, MAX_OBJECTS, Packing};
use crate::sys::Replacement;

/// Writes the bundle `path`, compressed unless its name ends in `.tar`. A failure leaves any file
/// that was there as it was.
pub fn export(from: &Outgoing, path: &Path, progress: Progress) -> Result<Tally> {
    let _held = from.store.hold()?;
    let ids = from.filter.select(from.store)?;
    let unfit = |problem| Error::store(path.display(), format!("not written, because {problem}"));
    if ids.is_empty() {
        return Err(unfit("the cache holds nothing, or nothing that matches".to_owned()));
    }
    if ids.len() > MAX_OBJECTS {
        return Err(unfit(format!("a bundle holds at most {MAX_OBJECTS} objects")));
    }
    // Renaming would replace a device such as /dev/stdout, rather than write to it.
    if path.metadata().is_ok_and(|it| !it.is_file()) {
        return Err(Error::invalid(path.display(), "it is not a regular file"));
    }
    let replacement = Replacement::of(path).at("write", path)?;

    let is_plain = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("tar"));
    let packing = if is_plain { Packing::Plain } else { Packing::Zstd };
    let mut writer = BundleWriter::new(BufWriter::new(replacement.file()), packing);
    let mut tally = Tally::default();
    for (done, &id) in ids.iter().enumerate() {
        let outcome = match from.prepare(id)? {
            Ok(bytes) => {
                writer.add(id, &bytes).at("write", path)?;
                CopyOutcome::Copied(bytes.len())
            }
            Err(outcome) => outcome,
        };
        tally.add(id, outcome);
        progress(done + 1, ids.len());
    }
    let output = writer.finish().at("write", path)?;
    output.into_inner().map_err(io::Error::from).at("write", path)?;
    if let (0, Some(first)) = (tally.entries + tally.recipes, tally.refused.first()) {
        return Err(unfit(format!("every object was refused. {}: {}", first.object, first.reason)));
    }
    replacement.commit().at("write", path)?;
    Ok(tally)
}

/// A bundle that has been read once and found whole.
pub struct Bundle {
    source: BundleBytes,
    limit: Size,
    objects: usize,
}

impl Bundle {
    /// Verifies the bundle in `file`, whose objects may come to `limit` in all.
    pub fn open(file: File, name: &Path, limit: Size) -> Result<Self> {
        let source = BundleBytes::file(file, name)?;
        let objects = bundle::verify(&source, limit)?.len();
        Ok(Self { source, limit, objects })
    }

    /// Merges it into a cache. Also gives the device of each entry that the cache has as a result.
    pub fn import(&self, into: Intake, progress: Progress) -> Result<(Tally, Vec<Identity>)> {
        let (mut tally, mut devices, mut done) = (Tally::default(), Vec::new(), 0);
        // The file may have changed since, so everything is verified again.
        bundle::for_each(&self.source, self.limit, |id, _, bytes| {
            let outcome = match into.trust.admit(id, bytes) {
                Ok(new) => {
                    let outcome = into.merge(id, &new)?;
                    if id.kind == Kind::Entry && !matches!(outcome, CopyOutcome::Refused(_)) {
                        devices.extend(merge::meta(&new).map(|meta| meta.description.identity));
                    }
                    outcome
                }
                Err(why) => CopyOutcome::Refused(reason(why)),
            };
            tally.add(id, outcome);
            done += 1;
            progress(done, self.objects);
            Ok(())
        })?;
        into.finish(&mut tally)?;
        Ok((tally, devices))
    }
}
