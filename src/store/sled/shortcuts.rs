//! Reads a value straight from the file that sled keeps it in.
//!
//! A read through sled opens the generation, copies the value three times, and leaves it in memory.
//! But each [value](super::values) is the end of a file that sled never changes. So a generation
//! has a table of those files, with a record for each slot:
//!
//! ```text
//! shortcuts:  (file number:u64le, the file's first 4 bytes)*
//! ```
//!
//! Those 4 bytes are sled's checksum of the file, and tell it from any other that has had its number.
//! The table is never synced: where a record is absent or wrong, sled is asked.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use crate::store::database::{blob_path, blobs};
use crate::sys;

const TABLE: &str = "shortcuts";
const RECORD_SIZE: u64 = 12;

type Checksum = [u8; 4];

/// The checksum that a file starts with, and its last `size` bytes.
fn read_blob(database: &Path, number: u64, size: u64) -> io::Result<(Checksum, Vec<u8>)> {
    let mut file = sys::open_to_read(&blob_path(database, number))?;
    let mut checksum = Checksum::default();
    file.read_exact(&mut checksum)?;
    let length = i64::try_from(size).map_err(io::Error::other)?;
    file.seek(SeekFrom::End(-length))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok((checksum, bytes))
}

fn table_to_write(database: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).open(database.join(TABLE))
}

/// Notes the file of `value`, which sled has just written to `slot`.
pub(super) fn note(database: &Path, slot: u64, value: &[u8]) -> io::Result<()> {
    let Some(newest) = blobs(database)?.into_iter().max() else { return Ok(()) };
    let (checksum, bytes) = read_blob(database, newest, value.len() as u64)?;
    if bytes != value {
        return Ok(());
    }
    let record = [&newest.to_le_bytes()[..], &checksum].concat();
    sys::write_at(&table_to_write(database)?, &record, slot * RECORD_SIZE)
}

/// The last `size` bytes of the value in `slot`, if its file is known.
pub(super) fn read(database: &Path, slot: u64, size: u64) -> Option<Vec<u8>> {
    let table = sys::open_to_read(&database.join(TABLE)).ok()?;
    let mut record = [0; RECORD_SIZE as usize];
    sys::read_at(&table, &mut record, slot.checked_mul(RECORD_SIZE)?).ok()?;
    let (number, expected) = record.split_first_chunk()?;
    let (checksum, bytes) = read_blob(database, u64::from_le_bytes(*number), size).ok()?;
    (checksum == expected).then_some(bytes)
}
