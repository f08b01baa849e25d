//! Bundles: a cache's entries and recipes in one file.
//!
//! ```text
//! bundle = tar | zstd(tar)
//! tar    = "v1/entries/KEY"* "v1/recipes/KEY"* "SHA256SUMS"
//! ```
//!
//! Each object is its [envelope](crate::envelope). `SHA256SUMS` lists the others as `sha256sum`
//! does, which shows when one is missing. Members are written in order of name, with mode 0644, no
//! owner and no time, so the same objects give the same bytes. They are read in any order, and
//! their names are only ever parsed, never used as paths.

mod reader;

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use self::reader::Reader;
use crate::base::error::{Error, IoContext, Result};
use crate::base::key::Digest;
use crate::base::outcome::MissReason;
use crate::base::units::Size;
use crate::cli::transfer::{CopyOutcome, Intake, Outgoing, Progress, Tally, refusal};
use crate::object::{Kind, merge};
use crate::recipe::identity::Identity;

const SUMS: &str = "SHA256SUMS";
const COMPRESSION_LEVEL: i32 = 9;

/// The most entries and recipes in a bundle.
pub const MAX_OBJECTS: usize = 1_000_000;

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
    // Renaming would replace a link, or a device such as /dev/stdout, rather than write to it.
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    if path.metadata().is_ok_and(|it| !it.is_file()) {
        return Err(Error::invalid(path.display(), "it is not a regular file"));
    }
    let dir = target.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = crate::sys::ordinary_temp_file(dir).at("write", path)?;

    let fill = |output: &mut dyn Write| {
        let (mut tar, mut sums, mut tally) =
            (tar::Builder::new(output), String::new(), Tally::default());
        for (done, &id) in ids.iter().enumerate() {
            let outcome = match from.prepare(id)? {
                Ok(bytes) => {
                    append(&mut tar, &format!("v1/{id}"), &bytes).at("write", path)?;
                    let _ = writeln!(sums, "{}  v1/{id}", Digest::of(&bytes));
                    CopyOutcome::Copied(bytes.len())
                }
                Err(outcome) => outcome,
            };
            tally.add(id, outcome);
            progress(done + 1, ids.len());
        }
        append(&mut tar, SUMS, sums.as_bytes()).and_then(|()| tar.finish()).at("write", path)?;
        Ok::<_, Error>(tally)
    };
    let mut output = BufWriter::new(file.as_file_mut());
    let tally = if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("tar")) {
        fill(&mut output)?
    } else {
        let mut encoder = zstd::Encoder::new(&mut output, COMPRESSION_LEVEL).at("write", path)?;
        encoder.include_checksum(true).at("write", path)?;
        let tally = fill(&mut encoder)?;
        encoder.finish().at("write", path)?;
        tally
    };
    output.into_inner().map_err(io::Error::from).and_then(|it| it.sync_all()).at("write", path)?;
    if let (0, Some(first)) = (tally.entries + tally.recipes, tally.refused.first()) {
        return Err(unfit(format!("every object was refused. {}: {}", first.object, first.reason)));
    }
    file.persist(target).map_err(io::Error::from).at("write", path)?;
    Ok(tally)
}

fn append(tar: &mut tar::Builder<&mut dyn Write>, name: &str, bytes: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_size(bytes.len() as u64);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    tar.append_data(&mut header, name, bytes)
}

/// A bundle that has been read once and found whole.
pub struct Bundle<'a> {
    reader: Reader<'a>,
    objects: usize,
}

impl<'a> Bundle<'a> {
    /// Verifies the bundle in `file`, whose objects may come to `limit` in all.
    pub fn open(file: &'a File, name: &'a Path, limit: Size) -> Result<Self> {
        let (reader, mut objects) = (Reader { file, name, limit }, 0);
        reader.for_each(|id, bytes| {
            objects += 1;
            match crate::object::entry::verify(id, &bytes).map_err(MissReason::from) {
                Err(MissReason::Damaged(why)) => Err(reader.damaged(format!("v1/{id}: {why}"))),
                _ => Ok(()),
            }
        })?;
        Ok(Self { reader, objects })
    }

    /// Merges it into a cache. Also gives the device of each entry that the cache has as a result.
    pub fn import(&self, into: Intake, progress: Progress) -> Result<(Tally, Vec<Identity>)> {
        let (mut tally, mut devices, mut done) = (Tally::default(), Vec::new(), 0);
        // The file may have changed since, so everything is verified again.
        self.reader.for_each(|id, bytes| {
            let outcome = match into.trust.admit(id, bytes) {
                Ok(new) => {
                    let outcome = into.take(id, &new)?;
                    if id.kind == Kind::Entry && !matches!(outcome, CopyOutcome::Refused(_)) {
                        devices.extend(merge::meta(&new).map(|meta| meta.description.identity));
                    }
                    outcome
                }
                Err(why) => refusal(why),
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
