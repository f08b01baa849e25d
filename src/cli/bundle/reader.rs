//! Reads a bundle's members one at a time, in bounded memory.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use tar::EntryType;

use super::{MAX_OBJECTS, SUMS};
use crate::base::error::{Error, IoContext, Result};
use crate::base::key::Digest;
use crate::base::units::Size;
use crate::object::{MAX_OBJECT_SIZE, ObjectId};

const ZSTD_MAGIC: &[u8] = b"\x28\xB5\x2F\xFD";
const TAR_MAGIC_AT: usize = 257;

/// The most that a directory, an extended header or the padding at the end may take.
const MAX_FILLER: u64 = 64 << 10;

/// A line of `SHA256SUMS` is shorter than this.
const MAX_LINE: u64 = 160;

pub(super) struct Reader<'a> {
    pub file: &'a File,
    pub name: &'a Path,
    /// What the objects may come to in all.
    pub limit: Size,
}

type Sums = BTreeMap<ObjectId, Digest>;

impl Reader<'_> {
    fn fault(&self, problem: impl Display) -> Error {
        Error::store(self.name.display(), problem)
    }

    pub fn damaged(&self, how: impl Display) -> Error {
        // The tar crate's messages quote the damaged bytes.
        self.fault(format!("the bundle is damaged: {how}").replace(char::is_control, "?"))
    }

    fn unreadable(&self, error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => self.damaged("it has been cut short"),
            _ => self.damaged(error),
        }
    }

    fn stream(&self) -> Result<Box<dyn Read + '_>> {
        let mut input = BufReader::new(self.file);
        let start = input.rewind().and_then(|()| input.fill_buf()).at("read", self.name)?;
        if start.starts_with(ZSTD_MAGIC) {
            Ok(Box::new(zstd::Decoder::with_buffer(input).at("read", self.name)?))
        } else if start.get(TAR_MAGIC_AT..).is_some_and(|it| it.starts_with(b"ustar")) {
            Ok(Box::new(input))
        } else {
            Err(self.fault("it is not a bundle, which is a tar archive, plain or in zstd"))
        }
    }

    /// Gives `each` every object, unverified, and then checks that they are the ones listed.
    pub fn for_each(&self, mut each: impl FnMut(ObjectId, Vec<u8>) -> Result<()>) -> Result<()> {
        let mut archive = tar::Archive::new(self.stream()?);
        let (mut found, mut listed, mut total) = (Sums::new(), None, 0);
        // Otherwise the tar crate reads long names and extended headers of any size into memory.
        let members = archive.entries().map_err(|it| self.unreadable(it))?.raw(true);
        for (index, member) in members.enumerate() {
            let mut member = member.map_err(|it| self.unreadable(it))?;
            let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
            let (name, size) = (name.trim_start_matches("./"), member.size());
            if found.len() > MAX_OBJECTS || index > 3 * MAX_OBJECTS {
                return Err(self.fault(format!("it is past the limit of {MAX_OBJECTS} objects")));
            }
            match member.header().entry_type() {
                EntryType::Regular => {}
                EntryType::Directory | EntryType::XHeader | EntryType::XGlobalHeader
                    if size <= MAX_FILLER =>
                {
                    total += size;
                    self.check_size(name, 0, total)?;
                    continue;
                }
                _ => return Err(self.damaged(format!("{name:?} is not a regular file"))),
            }
            if name == SUMS && listed.is_none() {
                listed = Some(self.read_sums(member)?);
                continue;
            }
            let id = self.object(name)?;
            total += size.min(MAX_OBJECT_SIZE);
            self.check_size(name, size, total)?;
            let mut bytes = Vec::new();
            member.read_to_end(&mut bytes).map_err(|it| self.unreadable(it))?;
            if (bytes.len() as u64) < size {
                return Err(self.damaged(format!("it has been cut short in {name}")));
            }
            if found.insert(id, Digest::of(&bytes)).is_some() {
                return Err(self.damaged(format!("it holds {name} twice")));
            }
            each(id, bytes)?;
        }
        // zstd's checksum comes last.
        let mut rest = Vec::new();
        let read = archive.into_inner().take(MAX_FILLER).read_to_end(&mut rest);
        read.map_err(|it| self.unreadable(it))?;
        if rest.iter().any(|byte| *byte != 0) {
            return Err(self.damaged("something follows its end"));
        }
        let listed = listed.ok_or_else(|| self.damaged(format!("it ends without {SUMS}")))?;
        match listed.keys().chain(found.keys()).find(|id| listed.get(id) != found.get(id)) {
            Some(id) if found.contains_key(id) => {
                Err(self.damaged(format!("v1/{id} is not as {SUMS} lists it")))
            }
            Some(id) => Err(self.damaged(format!("v1/{id} is missing"))),
            None => Ok(()),
        }
    }

    fn object(&self, name: &str) -> Result<ObjectId> {
        let (version, rest) = name.split_once('/').unwrap_or_default();
        match (version.strip_prefix('v').and_then(|it| it.parse::<u16>().ok()), rest.parse()) {
            (Some(1), Ok(id)) => Ok(id),
            (Some(later @ 2..), _) => {
                Err(self.fault(format!("it has format {later}, which needs a newer clstash")))
            }
            _ => Err(self.fault(format!("it holds {name:?}, which is no part of a bundle"))),
        }
    }

    fn check_size(&self, name: &str, size: u64, total: u64) -> Result<()> {
        if size > MAX_OBJECT_SIZE {
            let (size, limit) = (Size(size), Size(MAX_OBJECT_SIZE));
            Err(self.fault(format!("{name} has {size}, which is past the limit of {limit}")))
        } else if total > self.limit.0 {
            let limit = self.limit;
            Err(self.fault(format!("it unpacks to more than CLSTASH_MAX_SIZE, which is {limit}")))
        } else {
            Ok(())
        }
    }

    fn read_sums(&self, member: impl Read) -> Result<Sums> {
        let (mut member, mut sums) = (BufReader::new(member), Sums::new());
        for number in 1..=MAX_OBJECTS + 1 {
            let mut line = String::new();
            let read = member.by_ref().take(MAX_LINE).read_line(&mut line);
            if read.map_err(|it| self.unreadable(it))? == 0 {
                return Ok(sums);
            }
            let parsed = line
                .trim_end()
                .split_once("  v1/")
                .and_then(|(digest, id)| Some((id.parse().ok()?, digest.parse().ok()?)));
            let (id, digest) =
                parsed.ok_or_else(|| self.damaged(format!("{SUMS} is wrong in line {number}")))?;
            sums.insert(id, digest);
        }
        Err(self.fault(format!("it is past the limit of {MAX_OBJECTS} objects")))
    }
}
