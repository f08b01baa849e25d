//! The wrapper around everything stored, which lets damage be caught before a driver sees it.
//!
//! ```text
//! envelope = "clstash\0" version:u16 length:u64 signer[32] signature[64] signed checksum:u128
//! signed   = kind:u8 key[32] section*
//! section  = length:u64 bytes
//! ```
//!
//! Integers are little-endian. `length` counts the whole envelope, and the checksum is XXH3-128 of
//! all that precedes it. Signer and signature are zero if there are none. Every later version keeps
//! the first three fields and the checksum, so that it can be told from damage.

use std::ops::Range;

use bincode::config::Config;
use serde::Serialize;
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_128;

use crate::base::key::{Digest, FieldHasher, Key};
use crate::base::outcome::MissReason;
use crate::object::{Kind, MAX_OBJECT_SIZE, ObjectId};

/// The format that this release writes.
pub const VERSION: u16 = 1;

const MAGIC: &[u8] = b"clstash\0";
const VERSION_AT: usize = 8;
const LENGTH_AT: usize = 10;
const SIGNER_AT: usize = 18;
const SIGNATURE_AT: usize = 50;
const KIND_AT: usize = 114;
const KEY_AT: usize = 115;
const SECTIONS_AT: usize = 147;
const CHECKSUM_SIZE: usize = 16;

/// Why stored bytes can't be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// The bytes don't start as an envelope does.
    #[error("it is not in clstash's format")]
    Foreign,
    /// There are fewer or more bytes than were written.
    #[error("it has been cut short or extended")]
    WrongLength,
    /// Some byte has changed.
    #[error("its checksum is wrong")]
    WrongChecksum,
    /// It is sound, but in this later format.
    #[error("it has format {0}, which needs a newer clstash")]
    Newer(u16),
    /// It is sound, but belongs under another name.
    #[error("it belongs to another key")]
    WrongKey,
    /// The checksum holds, but the contents make no sense.
    #[error("its contents are malformed: {0}")]
    Malformed(String),
}

impl From<Rejection> for MissReason {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Newer(version) => Self::NewerFormat(version),
            other => Self::Damaged(other.to_string()),
        }
    }
}

/// An Ed25519 signature, with the public key that it claims to be by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    /// The public key.
    pub signer: [u8; 32],
    /// The signature of [`Envelope::message`].
    pub bytes: [u8; 64],
}

/// Stored bytes that are whole, and are what their name says.
#[derive(Clone, Copy)]
pub struct Envelope<'a>(&'a [u8]);

/// Wraps `sections` to be stored as `id`.
pub fn seal(id: ObjectId, sections: &[&[u8]]) -> Vec<u8> {
    let length =
        SECTIONS_AT + sections.iter().map(|it| 8 + it.len()).sum::<usize>() + CHECKSUM_SIZE;
    let mut bytes = Vec::with_capacity(length);
    bytes.extend(MAGIC);
    bytes.extend(VERSION.to_le_bytes());
    bytes.extend((length as u64).to_le_bytes());
    bytes.resize(KIND_AT, 0);
    bytes.extend(id.to_bytes());
    for section in sections {
        bytes.extend((section.len() as u64).to_le_bytes());
        bytes.extend(*section);
    }
    with_checksum(bytes)
}

/// `bytes`, followed by their checksum.
pub fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(XxHash3_128::oneshot(&bytes).to_le_bytes());
    bytes
}

/// What precedes the checksum that ends `bytes`, if that is right.
pub fn without_checksum(bytes: &[u8]) -> Option<&[u8]> {
    let (body, checksum) = bytes.split_last_chunk::<CHECKSUM_SIZE>()?;
    (XxHash3_128::oneshot(body).to_le_bytes() == *checksum).then_some(body)
}

fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// The signer that an envelope names, if any. Nothing is verified.
pub fn claimed_signer(bytes: &[u8]) -> Option<[u8; 32]> {
    array(bytes, SIGNER_AT).filter(|signer| *signer != [0; 32])
}

/// Whether more bytes could still make an envelope of these, so that a download is worth going on.
pub fn may_continue(start: &[u8]) -> bool {
    let fits = |length| (start.len() as u64..=MAX_OBJECT_SIZE).contains(&length);
    array(start, LENGTH_AT)
        .is_none_or(|it| start.starts_with(MAGIC) && fits(u64::from_le_bytes(it)))
}

/// The first section, if the start of an envelope holds all of it. Nothing is verified.
pub fn first_section(start: &[u8]) -> Option<&[u8]> {
    let length = usize::try_from(u64::from_le_bytes(array(start, SECTIONS_AT)?)).ok()?;
    start[SECTIONS_AT + 8..].get(..length)
}

impl<'a> Envelope<'a> {
    /// Verifies `bytes` as the object `id`.
    pub fn open(id: ObjectId, bytes: &'a [u8]) -> Result<Self, Rejection> {
        if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            return Err(Rejection::Foreign);
        }
        if array(bytes, LENGTH_AT).map(u64::from_le_bytes) != Some(bytes.len() as u64) {
            return Err(Rejection::WrongLength);
        }
        let body = without_checksum(bytes).ok_or(Rejection::WrongChecksum)?;
        match array(body, VERSION_AT).map(u16::from_le_bytes) {
            Some(VERSION) => {}
            Some(later) if later > VERSION => return Err(Rejection::Newer(later)),
            _ => return Err(Rejection::Foreign),
        }
        let kind = array(body, KIND_AT).and_then(|[byte]| Kind::from_byte(byte));
        let key = array(body, KEY_AT).map(|key| Key(Digest(key)));
        if (kind, key) != (Some(id.kind), Some(id.key)) {
            return Err(Rejection::WrongKey);
        }
        Ok(Self(body))
    }

    /// Where in the bytes each of the `N` sections is.
    pub fn sections<const N: usize>(self) -> Result<[Range<usize>; N], Rejection> {
        let malformed = || Rejection::Malformed(format!("expected {N} sections"));
        let mut sections = [const { 0..0 }; N];
        let mut at = SECTIONS_AT;
        for section in &mut sections {
            let length = array(self.0, at).map(u64::from_le_bytes).ok_or_else(malformed)?;
            let start = at + 8;
            at = start.saturating_add(usize::try_from(length).unwrap_or(usize::MAX));
            *section = start..at;
        }
        if at == self.0.len() { Ok(sections) } else { Err(malformed()) }
    }

    /// What a signature signs: the format, the kind, the key and every section.
    pub fn message(self) -> Digest {
        let mut hasher = FieldHasher::new("signature 1");
        hasher.field("version", VERSION.to_le_bytes());
        hasher.field("object", &self.0[KIND_AT..]);
        hasher.finish()
    }

    /// The signature that the envelope carries, unverified.
    pub fn signature(self) -> Option<Signature> {
        Some(Signature { signer: claimed_signer(self.0)?, bytes: array(self.0, SIGNATURE_AT)? })
    }

    /// The same object, carrying `signature`.
    pub fn signed(self, signature: Signature) -> Vec<u8> {
        let mut bytes = self.0.to_vec();
        bytes[SIGNER_AT..SIGNATURE_AT].copy_from_slice(&signature.signer);
        bytes[SIGNATURE_AT..KIND_AT].copy_from_slice(&signature.bytes);
        with_checksum(bytes)
    }
}

/// Verifies `bytes` as the object `id`, and takes its signer and signature out.
pub fn without_signature(id: ObjectId, mut bytes: Vec<u8>) -> Result<Vec<u8>, Rejection> {
    Envelope::open(id, &bytes)?;
    bytes.truncate(bytes.len() - CHECKSUM_SIZE);
    bytes[SIGNER_AT..KIND_AT].fill(0);
    Ok(with_checksum(bytes))
}

// Without a limit, a forged length aborts the process.
fn encoding() -> impl Config {
    bincode::config::standard().with_limit::<{ MAX_OBJECT_SIZE as usize }>()
}

/// `value` in bincode's standard encoding.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, encoding()).expect("plain data always encodes")
}

/// The value that [`encode`] made `bytes` from.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Rejection> {
    match bincode::serde::decode_from_slice(bytes, encoding()) {
        Ok((value, _)) => Ok(value),
        Err(error) => Err(Rejection::Malformed(error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(name: &str) -> ObjectId {
        ObjectId::entry(Key(Digest::of(name.as_bytes())))
    }

    fn rejection(bytes: &[u8]) -> Option<Rejection> {
        Envelope::open(id("a"), bytes).and_then(Envelope::sections::<2>).err()
    }

    fn sample() -> Vec<u8> {
        seal(id("a"), &[b"one", b"three"])
    }

    fn edited(at: usize, byte: u8) -> Vec<u8> {
        let mut body = without_checksum(&sample()).unwrap().to_vec();
        body[at] = byte;
        with_checksum(body)
    }

    #[test]
    fn sections_come_back() {
        let bytes = sample();
        let [first, second] = Envelope::open(id("a"), &bytes).unwrap().sections().unwrap();
        assert_eq!((&bytes[first], &bytes[second]), (&b"one"[..], &b"three"[..]));
    }

    #[test]
    fn every_truncation_and_an_extension_is_rejected() {
        let bytes = sample();
        for length in 0..bytes.len() {
            assert_eq!(rejection(&bytes[..length]), Some(Rejection::WrongLength));
        }
        assert_eq!(rejection(&[&bytes[..], &[0]].concat()), Some(Rejection::WrongLength));
    }

    #[test]
    fn every_flipped_bit_is_damage_and_never_a_newer_format() {
        for bit in 0..sample().len() * 8 {
            let mut bytes = sample();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert!(matches!(rejection(&bytes).map(Into::into), Some(MissReason::Damaged(_))));
        }
    }

    #[test]
    fn another_key_or_kind_is_rejected() {
        assert_eq!(rejection(&seal(id("b"), &[b"", b""])), Some(Rejection::WrongKey));
        let recipe = seal(ObjectId::recipe(id("a").key), &[b"", b""]);
        assert_eq!(rejection(&recipe), Some(Rejection::WrongKey));
    }

    #[test]
    fn a_later_format_is_told_from_damage() {
        assert_eq!(rejection(&edited(VERSION_AT, 2)), Some(Rejection::Newer(2)));
    }

    #[test]
    fn a_forged_length_is_rejected() {
        assert!(matches!(rejection(&edited(SECTIONS_AT + 7, 255)), Some(Rejection::Malformed(_))));
        assert!(decode::<String>(&[253, 0, 0, 0, 0, 0, 1, 0, 0]).is_err());
    }

    #[test]
    fn a_signature_leaves_the_message_alone() {
        let signature = Signature { signer: [1; 32], bytes: [2; 64] };
        let bytes = sample();
        let plain = Envelope::open(id("a"), &bytes).unwrap();
        let signed = plain.signed(signature);
        let signed = Envelope::open(id("a"), &signed).unwrap();
        assert_eq!((plain.signature(), signed.signature()), (None, Some(signature)));
        assert_eq!(plain.message(), signed.message());
    }
}
