//! Reads all of a bundle's members one at a time, in bounded memory, and checks that it is whole.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use tar::EntryType;

use super::index::{Index, Place};
use super::{MAX_FILLER, MAX_OBJECTS, SUMS, Source};
use crate::base::error::Result;
use crate::base::key::{Digest, Key};
use crate::base::outcome::MissReason;
use crate::base::units::Size;
use crate::object::{MAX_OBJECT_SIZE, ObjectId, entry};

/// A line of `SHA256SUMS` is shorter than this.
const MAX_LINE: u64 = 160;

/// Reads a bundle from its start to its end.
pub struct Reader {
    source: Source,
    /// What the objects may come to in all.
    limit: Size,
}

type Sums = BTreeMap<ObjectId, Digest>;

/// What has been read so far.
#[derive(Default)]
struct Seen {
    members: usize,
    total: u64,
    objects: Sums,
    /// What `SHA256SUMS` says.
    listed: Option<Sums>,
}

impl Reader {
    /// For the bundle in `source`, whose objects may come to `limit` in all.
    pub fn new(source: Source, limit: Size) -> Self {
        Self { source, limit }
    }

    /// Fails unless the bundle and each object in it are sound. Says where each lies.
    pub fn verify(&self) -> Result<BTreeMap<ObjectId, Place>> {
        let mut places = BTreeMap::new();
        self.read(&mut |id, place, bytes| {
            places.insert(id, place);
            match entry::verify(id, &bytes).map_err(MissReason::from) {
                Err(MissReason::Damaged(why)) => {
                    Err(self.source.damaged(format!("v1/{id}: {why}")))
                }
                _ => Ok(()),
            }
        })?;
        Ok(places)
    }

    /// Gives `each` every object, unverified, and then checks that they are the ones listed.
    pub fn for_each(&self, mut each: impl FnMut(ObjectId, Vec<u8>) -> Result<()>) -> Result<()> {
        self.read(&mut |id, _, bytes| each(id, bytes))
    }

    fn read(&self, each: &mut dyn FnMut(ObjectId, Place, Vec<u8>) -> Result<()>) -> Result<()> {
        let index = Index::of(&self.source, self.limit)?;
        let end = index.as_ref().map_or(self.source.length(), |index| index.start);
        // `Take` is there to count.
        let mut archive = BufReader::new(self.source.unpack(0..end)?).take(u64::MAX);
        let mut seen = Seen::default();
        for _tar in 0..2 {
            let offset = u64::MAX - archive.limit();
            self.read_tar(&mut archive, offset, &mut seen, each)?;
            self.read_padding(&mut archive)?;
        }
        self.check_sums(&seen)?;
        if let Some(index) = index
            && !index.all()?.iter().map(|(id, _)| id).eq(seen.objects.keys())
        {
            return Err(self.source.damaged("it does not hold what its index lists"));
        }
        Ok(())
    }

    /// Reads the tar that starts at `offset` in the archive.
    fn read_tar(
        &self,
        archive: impl Read,
        offset: u64,
        seen: &mut Seen,
        each: &mut dyn FnMut(ObjectId, Place, Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let source = &self.source;
        let mut tar = tar::Archive::new(archive);
        // Otherwise the tar crate reads long names and extended headers of any size into memory.
        for member in tar.entries().map_err(|error| source.unreadable(error))?.raw(true) {
            let mut member = member.map_err(|error| source.unreadable(error))?;
            let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
            let name = name.trim_start_matches("./");
            let size = member.size();
            let id = match member.header().entry_type() {
                EntryType::Regular if name == SUMS && seen.listed.is_none() => {
                    seen.listed = Some(self.read_sums(member)?);
                    continue;
                }
                EntryType::Regular => self.object(name)?,
                EntryType::Directory | EntryType::XHeader | EntryType::XGlobalHeader
                    if size <= MAX_FILLER =>
                {
                    None
                }
                _ => return Err(source.damaged(format!("{name:?} is not a regular file"))),
            };
            self.count(seen, name, size)?;
            let Some(id) = id else { continue };

            let mut bytes = Vec::new();
            member.read_to_end(&mut bytes).map_err(|error| source.unreadable(error))?;
            if (bytes.len() as u64) < size {
                return Err(source.damaged(format!("it has been cut short in {name}")));
            }
            if seen.objects.insert(id, Digest::of(&bytes)).is_some() {
                return Err(source.damaged(format!("it holds {name} twice")));
            }
            source.check_limits(seen.objects.len() as u64, seen.total, self.limit)?;
            each(id, Place { frame: 0, skip: offset + member.raw_file_position(), size }, bytes)?;
        }
        Ok(())
    }

    /// This also reaches zstd's checksum, which comes last.
    fn read_padding(&self, archive: impl Read) -> Result<()> {
        let mut padding = Vec::new();
        let read = archive.take(MAX_FILLER).read_to_end(&mut padding);
        read.map_err(|error| self.source.unreadable(error))?;
        if padding.iter().any(|byte| *byte != 0) {
            return Err(self.source.damaged("something follows its end"));
        }
        Ok(())
    }

    /// The object that a member is, unless its kind is a later release's.
    fn object(&self, name: &str) -> Result<Option<ObjectId>> {
        let (version, rest) = name.split_once('/').unwrap_or_default();
        let has_key = rest.split_once('/').is_some_and(|(_, key)| key.parse::<Key>().is_ok());
        match version.strip_prefix('v').and_then(|number| number.parse::<u16>().ok()) {
            Some(1) if has_key => Ok(rest.parse().ok()),
            Some(later @ 2..) => Err(self
                .source
                .fault(format!("it has format {later}, which needs a newer clstash"))),
            _ => Err(self.source.fault(format!("it holds {name:?}, which is no part of a bundle"))),
        }
    }

    /// Counts a member against the limits, before it is read.
    fn count(&self, seen: &mut Seen, name: &str, size: u64) -> Result<()> {
        if size > MAX_OBJECT_SIZE {
            let limit = Size(MAX_OBJECT_SIZE);
            let problem = format!("{name} has {}, which is past the limit of {limit}", Size(size));
            return Err(self.source.fault(problem));
        }
        seen.members += 1;
        seen.total += size;
        // An object may come with a directory and an extended header.
        self.source.check_limits(seen.members as u64 / 3, seen.total, self.limit)
    }

    fn read_sums(&self, member: impl Read) -> Result<Sums> {
        let mut member = BufReader::new(member);
        let mut sums = Sums::new();
        for number in 1..=MAX_OBJECTS + 1 {
            let mut line = String::new();
            let read = member.by_ref().take(MAX_LINE).read_line(&mut line);
            if read.map_err(|error| self.source.unreadable(error))? == 0 {
                return Ok(sums);
            }
            let parsed = line
                .trim_end()
                .split_once("  v1/")
                .and_then(|(digest, id)| Some((id.parse().ok()?, digest.parse().ok()?)));
            let Some((id, digest)) = parsed else {
                return Err(self.source.damaged(format!("{SUMS} is wrong in line {number}")));
            };
            sums.insert(id, digest);
        }
        Err(self.source.fault(format!("it is past the limit of {MAX_OBJECTS} objects")))
    }

    fn check_sums(&self, seen: &Seen) -> Result<()> {
        let Some(listed) = &seen.listed else {
            return Err(self.source.damaged(format!("it ends without {SUMS}")));
        };
        let found = &seen.objects;
        let mut ids = listed.keys().chain(found.keys().filter(|id| !id.kind.is_extra()));
        match ids.find(|id| listed.get(id) != found.get(id)) {
            Some(id) if found.contains_key(id) => {
                Err(self.source.damaged(format!("v1/{id} is not as {SUMS} lists it")))
            }
            Some(id) => Err(self.source.damaged(format!("v1/{id} is missing"))),
            None => Ok(()),
        }
    }
}
