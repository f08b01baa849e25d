//! Reads all of a bundle's members one at a time, in bounded memory, and checks that it is whole.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use tar::EntryType;

use super::index::{self, Extent};
use super::{BundleBytes, MAX_FILLER, MAX_OBJECTS, SUMS};
use crate::base::error::Result;
use crate::base::key::{Digest, Key};
use crate::base::outcome::MissReason;
use crate::base::units::Size;
use crate::object::{MAX_OBJECT_SIZE, ObjectId, entry};

/// A line of `SHA256SUMS` is shorter than this.
const MAX_LINE: u64 = 160;

type Sums = BTreeMap<ObjectId, Digest>;

/// Fails unless the bundle and each object in it are sound, and they come to no more than `limit`.
/// Says where each is.
pub fn verify(source: &BundleBytes, limit: Size) -> Result<BTreeMap<ObjectId, Extent>> {
    let mut extents = BTreeMap::new();
    for_each(source, limit, |id, extent, bytes| {
        extents.insert(id, extent);
        match entry::verify(id, &bytes).map_err(MissReason::from) {
            Err(MissReason::Damaged(why)) => Err(source.damaged(format!("v1/{id}: {why}"))),
            _ => Ok(()),
        }
    })?;
    Ok(extents)
}

/// Gives `each` every object, unverified, and then checks that they are the ones listed.
pub fn for_each(
    source: &BundleBytes,
    limit: Size,
    mut each: impl FnMut(ObjectId, Extent, Vec<u8>) -> Result<()>,
) -> Result<()> {
    let index = index::read(source, limit)?;
    let end = index.as_ref().map_or(source.length(), |index| index.start);
    // `Take` is there to count.
    let mut archive = BufReader::new(source.unpack(0..end)?).take(u64::MAX);
    let mut reader =
        Reader { source, limit, members: 0, total: 0, found: Sums::new(), listed: None };
    for _tar in 0..2 {
        let offset = u64::MAX - archive.limit();
        reader.read_tar(&mut archive, offset, &mut each)?;
        read_padding(source, &mut archive)?;
    }
    reader.check_sums()?;
    if index.is_some_and(|index| !index.extents.keys().eq(reader.found.keys())) {
        return Err(source.damaged("it does not hold what its index lists"));
    }
    Ok(())
}

/// One pass through a bundle.
struct Reader<'a> {
    source: &'a BundleBytes,
    /// What the members may come to in all.
    limit: Size,
    members: u64,
    total: u64,
    found: Sums,
    /// What `SHA256SUMS` says.
    listed: Option<Sums>,
}

impl Reader<'_> {
    /// Reads the tar that starts at `offset` in the archive.
    fn read_tar(
        &mut self,
        archive: impl Read,
        offset: u64,
        each: &mut impl FnMut(ObjectId, Extent, Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let source = self.source;
        let mut tar = tar::Archive::new(archive);
        // Otherwise the tar crate reads long names and extended headers of any size into memory.
        for member in tar.entries().map_err(|error| source.unreadable(error))?.raw(true) {
            let mut member = member.map_err(|error| source.unreadable(error))?;
            let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
            let name = name.trim_start_matches("./");
            let size = member.size();
            let id = match member.header().entry_type() {
                EntryType::Regular if name == SUMS && self.listed.is_none() => {
                    self.listed = Some(read_sums(source, member)?);
                    continue;
                }
                EntryType::Regular => object_named(source, name)?,
                EntryType::Directory | EntryType::XHeader | EntryType::XGlobalHeader
                    if size <= MAX_FILLER =>
                {
                    None
                }
                _ => return Err(source.damaged(format!("{name:?} is not a regular file"))),
            };
            self.count(name, size)?;
            let Some(id) = id else { continue };

            let mut bytes = Vec::new();
            member.read_to_end(&mut bytes).map_err(|error| source.unreadable(error))?;
            if (bytes.len() as u64) < size {
                return Err(source.damaged(format!("it has been cut short in {name}")));
            }
            if self.found.insert(id, Digest::of(&bytes)).is_some() {
                return Err(source.damaged(format!("it holds {name} twice")));
            }
            source.check_limits(self.found.len() as u64, self.total, self.limit)?;
            each(id, Extent { frame: 0, skip: offset + member.raw_file_position(), size }, bytes)?;
        }
        Ok(())
    }

    /// Counts a member against the limits, before it is read.
    fn count(&mut self, name: &str, size: u64) -> Result<()> {
        if size > MAX_OBJECT_SIZE {
            let limit = Size(MAX_OBJECT_SIZE);
            let problem = format!("{name} has {}, which is past the limit of {limit}", Size(size));
            return Err(self.source.fault(problem));
        }
        self.members += 1;
        self.total += size;
        // An object may come with a directory and an extended header.
        self.source.check_limits(self.members / 3, self.total, self.limit)
    }

    fn check_sums(&self) -> Result<()> {
        let Self { source, found, .. } = self;
        let Some(listed) = &self.listed else {
            return Err(source.damaged(format!("it ends without {SUMS}")));
        };
        let mut ids = listed.keys().chain(found.keys().filter(|id| !id.kind.is_extra()));
        match ids.find(|id| listed.get(id) != found.get(id)) {
            Some(id) if found.contains_key(id) => {
                Err(source.damaged(format!("v1/{id} is not as {SUMS} lists it")))
            }
            Some(id) => Err(source.damaged(format!("v1/{id} is missing"))),
            None => Ok(()),
        }
    }
}

/// This also reaches zstd's checksum, which comes last.
fn read_padding(source: &BundleBytes, archive: impl Read) -> Result<()> {
    let mut padding = Vec::new();
    archive.take(MAX_FILLER).read_to_end(&mut padding).map_err(|error| source.unreadable(error))?;
    if padding.iter().any(|byte| *byte != 0) {
        return Err(source.damaged("something follows its end"));
    }
    Ok(())
}

/// The object that a member is, unless its kind is a later release's.
fn object_named(source: &BundleBytes, name: &str) -> Result<Option<ObjectId>> {
    let (version, rest) = name.split_once('/').unwrap_or_default();
    let has_key = rest.split_once('/').is_some_and(|(_, key)| key.parse::<Key>().is_ok());
    match version.strip_prefix('v').and_then(|number| number.parse::<u16>().ok()) {
        Some(1) if has_key => Ok(rest.parse().ok()),
        Some(later @ 2..) => {
            Err(source.fault(format!("it has format {later}, which needs a newer clstash")))
        }
        _ => Err(source.fault(format!("it holds {name:?}, which is no part of a bundle"))),
    }
}

fn read_sums(source: &BundleBytes, member: impl Read) -> Result<Sums> {
    let mut member = BufReader::new(member);
    let mut sums = Sums::new();
    for number in 1..=MAX_OBJECTS + 1 {
        let mut line = String::new();
        let read = member.by_ref().take(MAX_LINE).read_line(&mut line);
        if read.map_err(|error| source.unreadable(error))? == 0 {
            return Ok(sums);
        }
        let (digest, id) = line.trim_end().split_once("  v1/").unwrap_or_default();
        let (Ok(digest), Ok(id)) = (digest.parse(), id.parse()) else {
            return Err(source.damaged(format!("{SUMS} is wrong in line {number}")));
        };
        sums.insert(id, digest);
    }
    Err(source.fault(format!("it is past the limit of {MAX_OBJECTS} objects")))
}
