//! Writes a bundle, one object at a time.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::index::{self, Extent};
use super::{BLOCK, FRAME, SUMS};
use crate::base::key::Digest;
use crate::object::ObjectId;

const COMPRESSION_LEVEL: i32 = 9;

/// Whether a bundle is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// A plain tar archive.
    Plain,
    /// One in zstd frames.
    Zstd,
}

/// A bundle that is being written. It is whole after [`BundleWriter::finish`].
pub struct BundleWriter<W> {
    output: W,
    packing: Packing,
    /// How much `output` has been given.
    written: u64,
    /// The part of the archive that comes next.
    frame: tar::Builder<Vec<u8>>,
    /// `SHA256SUMS` so far.
    sums: String,
    extents: BTreeMap<ObjectId, Extent>,
}

impl<W: Write> BundleWriter<W> {
    /// Starts a bundle in `output`.
    pub fn new(output: W, packing: Packing) -> Self {
        let frame = tar::Builder::new(Vec::new());
        Self { output, packing, written: 0, frame, sums: String::new(), extents: BTreeMap::new() }
    }

    /// Adds an object.
    pub fn add(&mut self, id: ObjectId, bytes: &[u8]) -> io::Result<()> {
        let name = format!("v1/{id}");
        self.sums.push_str(&format!("{}  {name}\n", Digest::of(bytes)));
        let extent = self.append(&name, bytes)?;
        self.extents.insert(id, extent);
        Ok(())
    }

    /// Ends the archive, adds the index, and gives the output back.
    pub fn finish(mut self) -> io::Result<W> {
        let sums = std::mem::take(&mut self.sums);
        self.append(SUMS, sums.as_bytes())?;
        self.frame.finish()?;
        self.end_frame()?;
        index::write(&mut self.output, self.written, &self.extents)?;
        Ok(self.output)
    }

    fn append(&mut self, name: &str, bytes: &[u8]) -> io::Result<Extent> {
        let size = bytes.len() as u64;
        let filled = self.frame.get_ref().len() as u64;
        if filled > 0 && filled + size > FRAME {
            self.end_frame()?;
        }
        let mut header = tar::Header::new_ustar();
        header.set_path(name)?;
        header.set_size(size);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_cksum();
        let skip = self.frame.get_ref().len() as u64 + BLOCK;
        self.frame.append(&header, bytes)?;
        Ok(Extent { frame: self.written, skip, size })
    }

    fn end_frame(&mut self) -> io::Result<()> {
        let mut frame = std::mem::take(self.frame.get_mut());
        if self.packing == Packing::Zstd {
            let mut compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
            compressor.include_checksum(true)?;
            frame = compressor.compress(&frame)?;
        }
        self.written += frame.len() as u64;
        self.output.write_all(&frame)
    }
}
