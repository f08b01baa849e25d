//! Adds shaders to Mesa's database, as another process of Mesa's would.
//!
//! ```text
//! partN/mesa_cache.db  = header (key[20] crc:u32 size:u32 shader)*
//! partN/mesa_cache.idx = header (key[8] size:u32 last_use:u64 offset:u64)*
//! header               = "MESA_DB\0" version:u32 generation:u64
//! ```
//!
//! Mesa looks for a shader in every part, and empties a part in which it finds a fault. So a part is
//! written only under Mesa's locks, and only if it is exactly as drawn here.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Shaders;
use crate::base::retry;
use crate::sys;

pub const FULL: &str = "it is full";

const DATA: &str = "mesa_cache.db";
const INDEX: &str = "mesa_cache.idx";
const HEADER_SIZE: usize = 20;
/// Of a record in the index, and of what precedes a shader.
const RECORD_SIZE: usize = 28;

/// Mesa holds a part's lock for one read or write.
const LOCK_WAIT: Duration = Duration::from_secs(1);

/// Adds those of `shaders` that no part has to the smallest. Each part has an equal share of `limit`.
pub fn add(dir: &Path, shaders: &Shaders, limit: u64) -> io::Result<()> {
    let parts = (0..).map(|number| dir.join(format!("part{number}")));
    let parts: Vec<PathBuf> = parts.take_while(|part| part.is_dir()).collect();
    let mut missing = shaders.clone();
    for part in &parts {
        remove_listed(&mut missing, &fs::read(part.join(INDEX))?);
        if missing.is_empty() {
            return Ok(());
        }
    }
    let size = |part: &&PathBuf| part.join(DATA).metadata().map_or(u64::MAX, |it| it.len());
    // Mesa fills them from the first on, so the last hold the least of others' work.
    let smallest = parts.iter().rev().min_by_key(size).ok_or(io::ErrorKind::NotFound)?;

    let data = Locked::open(&smallest.join(DATA))?;
    let index = Locked::open(&smallest.join(INDEX))?;
    append(&data.0, &index.0, missing, limit / parts.len() as u64)
}

fn append(mut data: &File, mut index: &File, mut shaders: Shaders, limit: u64) -> io::Result<()> {
    let data_size = data.metadata()?.len();
    let mut header = [0; HEADER_SIZE];
    let mut listing = Vec::new();
    data.read_exact(&mut header)?;
    index.read_to_end(&mut listing)?;
    if !is_sound(&header, data_size, &listing) {
        return Err(io::Error::other("its format is not known"));
    }
    // Another process may have added some since the search.
    remove_listed(&mut shaders, &listing);

    let mut new_data = Vec::new();
    let mut new_records = Vec::new();
    for (key, shader) in &shaders {
        let size = (shader.len() as u32).to_ne_bytes();
        let offset = data_size + new_data.len() as u64;
        let crc = !crc32fast::hash(shader);
        new_data.extend([&key[..], &crc.to_ne_bytes(), &size, shader].concat());
        new_records.extend([&key[..8], &size, &[0; 8], &offset.to_ne_bytes()].concat());
    }
    if data_size + new_data.len() as u64 > limit {
        return Err(io::Error::other(FULL));
    }
    let written = data.write_all(&new_data).and_then(|()| index.write_all(&new_records));
    if written.is_err() {
        index.set_len(listing.len() as u64)?;
        data.set_len(data_size)?;
    }
    written
}

/// Whether both files have the header of version 1, and the index accounts for all of the data.
fn is_sound(header: &[u8], data_size: u64, index: &[u8]) -> bool {
    let Some(records) = index.strip_prefix(header) else { return false };
    let (records, rest) = records.as_chunks::<RECORD_SIZE>();
    let size = |record: &[u8; RECORD_SIZE]| u32::from_ne_bytes(record.as_chunks().0[2]) as usize;
    let listed: usize = records.iter().map(|record| RECORD_SIZE + size(record)).sum();
    let is_known = header.starts_with(b"MESA_DB\0") && header[8..12] == 1_u32.to_ne_bytes();
    is_known && rest.is_empty() && (HEADER_SIZE + listed) as u64 == data_size
}

fn remove_listed(shaders: &mut Shaders, index: &[u8]) {
    let records = index.get(HEADER_SIZE..).unwrap_or_default().chunks_exact(RECORD_SIZE);
    let listed = BTreeSet::from_iter(records.map(|record| &record[..8]));
    shaders.retain(|key, _| !listed.contains(&key[..8]));
}

/// One of a part's files, with the lock that Mesa takes too.
struct Locked(File);

impl Locked {
    fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).append(true).open(path)?;
        retry::poll(LOCK_WAIT, || sys::try_lock(&file).ok()).ok_or(io::ErrorKind::TimedOut)?;
        Ok(Self(file))
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        sys::unlock(&self.0);
    }
}
