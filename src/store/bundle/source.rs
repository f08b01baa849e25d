//! A bundle's bytes, in a file or in the executable.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::base::error::{Error, IoContext, Result};
use crate::base::units::Size;
use crate::sys::{self, Retained};

const ZSTD_MAGIC: &[u8] = b"\x28\xB5\x2F\xFD";
const TAR_MAGIC: &[u8] = b"ustar";
const TAR_MAGIC_AT: usize = 257;

/// What messages call a bundle that has no path.
pub(super) const EMBEDDED: &str = "the embedded bundle";

/// A bundle's bytes. Any number of threads can read them at once.
#[derive(Clone)]
pub struct BundleBytes {
    name: Arc<str>,
    bytes: Backing,
    length: u64,
    is_compressed: bool,
}

#[derive(Clone)]
enum Backing {
    File(Arc<Retained<File>>),
    Static(&'static [u8]),
}

/// Reads one range of a source.
struct RangeReader {
    source: BundleBytes,
    left: Range<u64>,
}

impl BundleBytes {
    /// The bundle in `file`, which messages call `path`.
    pub fn file(file: File, path: &Path) -> Result<Self> {
        let length = file.metadata().at("read", path)?.len();
        let file = Retained::new(file).at("read", path)?;
        Self::new(&path.display().to_string(), Backing::File(file.into()), length)
    }

    /// A bundle that is part of the executable.
    pub fn embedded(bytes: &'static [u8]) -> Result<Self> {
        Self::new(EMBEDDED, Backing::Static(bytes), bytes.len() as u64)
    }

    fn new(name: &str, bytes: Backing, length: u64) -> Result<Self> {
        let source = Self { name: name.into(), bytes, length, is_compressed: false };
        let start = source.read(0..length.min(super::BLOCK))?;
        let is_compressed = start.starts_with(ZSTD_MAGIC);
        let is_tar = start.get(TAR_MAGIC_AT..).is_some_and(|rest| rest.starts_with(TAR_MAGIC));
        if !is_compressed && !is_tar {
            return Err(
                source.fault("it is not a bundle, which is a tar archive, plain or in zstd")
            );
        }
        Ok(Self { is_compressed, ..source })
    }

    pub(super) fn length(&self) -> u64 {
        self.length
    }

    pub(super) fn is_compressed(&self) -> bool {
        self.is_compressed
    }

    /// Whether the application has closed its file.
    pub(super) fn is_closed(&self) -> bool {
        matches!(&self.bytes, Backing::File(file) if file.get().is_err())
    }

    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        match &self.bytes {
            Backing::File(file) => sys::read_at(file.get()?, buffer, offset),
            Backing::Static(bytes) => {
                let rest = usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..));
                rest.unwrap_or_default().read_exact(buffer)
            }
        }
    }

    /// The bytes in `range`, as they are stored.
    pub(super) fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.fill(&mut bytes, range.start).map_err(|error| self.unreadable(error))?;
        Ok(bytes)
    }

    /// What the bytes in `range` unpack to. If they are compressed, it must start at a frame.
    pub(super) fn unpack(&self, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        let section = RangeReader { source: self.clone(), left: range };
        if !self.is_compressed {
            return Ok(Box::new(section));
        }
        Ok(Box::new(zstd::Decoder::new(section).map_err(|error| self.unreadable(error))?))
    }

    pub(super) fn fault(&self, problem: impl Display) -> Error {
        Error::store(&self.name, problem)
    }

    /// The error of the bundle being damaged in this way.
    pub(super) fn damaged(&self, how: impl Display) -> Error {
        // The tar crate's messages quote the damaged bytes.
        self.fault(format!("the bundle is damaged: {how}").replace(char::is_control, "?"))
    }

    pub(super) fn unreadable(&self, error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => self.damaged("it has been cut short"),
            _ if error.raw_os_error().is_some() => self.fault(format!("can't read it: {error}")),
            _ => self.damaged(error),
        }
    }

    /// Fails if so many objects, of this size in all, are too many for a cache of `limit`.
    pub(super) fn check_limits(&self, count: u64, total: u64, limit: Size) -> Result<()> {
        let most = super::MAX_OBJECTS;
        if count > most as u64 {
            Err(self.fault(format!("it is past the limit of {most} objects")))
        } else if total > limit.0 {
            Err(self.fault(format!("it unpacks to more than CLSTASH_MAX_SIZE, which is {limit}")))
        } else {
            Ok(())
        }
    }
}

impl Read for RangeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.left.end.saturating_sub(self.left.start);
        let count = left.min(buffer.len() as u64);
        self.source.fill(&mut buffer[..count as usize], self.left.start)?;
        self.left.start += count;
        Ok(count as usize)
    }
}
