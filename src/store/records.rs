//! Files that processes append to: the journal, launch code, and what `clstash run` is told.
//!
//! ```text
//! file   = record*
//! record = mark[4] length:u32 bincode checksum:u128        length counts what follows it
//! ```
//!
//! A record is appended in one write. A reader finds records by their mark, and so skips what is torn.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::object::envelope::{decode, encode, with_checksum, without_checksum};

/// What starts each record of one type.
pub type Mark = [u8; 4];

/// The record that holds `value`.
pub fn frame(mark: &Mark, value: &impl Serialize) -> Vec<u8> {
    let body = with_checksum(encode(value));
    [&mark[..], &(body.len() as u32).to_le_bytes(), &body].concat()
}

/// The sound records in `bytes` that have `mark`, each with where it is.
pub fn read<T: DeserializeOwned>(
    mark: &Mark,
    bytes: &[u8],
) -> impl Iterator<Item = (T, std::ops::Range<usize>)> {
    memchr::memmem::find_iter(bytes, mark).filter_map(|start| {
        let (length, rest) = bytes[start + 4..].split_first_chunk()?;
        let body = rest.get(..u32::from_le_bytes(*length) as usize)?;
        let value = decode(without_checksum(body)?).ok()?;
        Some((value, start..start + 8 + body.len()))
    })
}
