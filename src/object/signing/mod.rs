//! Who vouches for an object, as it enters a cache, stays there, and leaves.
//!
//! In a local store, an envelope's signer says where the object came from:
//!
//! | Signer | The object |
//! |---|---|
//! | none | was made on this machine |
//! | a public key | came from elsewhere, and its signature was verified on the way in |
//! | all ones | came from elsewhere unsigned, or was made from something that nobody vouched for |
//!
//! So what a process without trusted keys lets in stays untrusted for a process with them, and is
//! not signed on the way out; and a hit costs a comparison rather than a verification.

#[cfg(feature = "signing")]
mod exchange;
mod keys;

pub use keys::PublicKey;
#[cfg(feature = "signing")]
pub use keys::SecretKey;

use crate::base::error::Result;
use crate::base::outcome::MissReason;
use crate::config::Config;
use crate::object::envelope::{Envelope, Rejection, Signature};
use crate::object::{ObjectId, envelope};

/// No key has this form: it is not the canonical encoding of a point.
const STRANGER: PublicKey = PublicKey([0xff; 32]);

/// The keys that a process trusts, and the one it signs with.
#[derive(Default)]
pub struct Trust {
    trusted: Vec<PublicKey>,
    #[cfg(feature = "signing")]
    signer: Option<SecretKey>,
}

/// How far a usable object in a local store is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It was made on this machine, or signed by a trusted key or by this process's own.
    Vouched,
    /// It came from elsewhere, and is usable only because no trusted keys are set.
    Unvouched,
}

impl Trust {
    /// Reads the key files that `config` names.
    pub fn new(config: &Config) -> Result<Self> {
        let files = config.trusted_keys.iter().map(|path| PublicKey::read_all(path));
        Ok(Self {
            trusted: files.collect::<Result<Vec<_>>>()?.concat(),
            #[cfg(feature = "signing")]
            signer: config.signing_key.as_deref().map(SecretKey::read).transpose()?,
        })
    }

    /// The public half of the key that this process signs with.
    pub fn own_key(&self) -> Option<PublicKey> {
        #[cfg(feature = "signing")]
        return self.signer.as_ref().map(SecretKey::public);
        #[cfg(not(feature = "signing"))]
        None
    }

    /// Judges a sound object from a local store.
    pub fn standing(&self, stored: &[u8]) -> Result<Standing, MissReason> {
        let Some(signer) = envelope::claimed_signer(stored).map(PublicKey) else {
            return Ok(Standing::Vouched);
        };
        if self.trusted.is_empty() {
            let own = self.own_key() == Some(signer);
            return Ok(if own { Standing::Vouched } else { Standing::Unvouched });
        }
        match signer {
            _ if self.trusted.contains(&signer) => Ok(Standing::Vouched),
            STRANGER => Err(MissReason::Untrusted("it is not signed".to_owned())),
            _ => Err(MissReason::Untrusted(format!(
                "it is signed by {signer:.16}, which is not a trusted key"
            ))),
        }
    }
}

/// The key that signed an object from a local store, if one did.
pub fn signer(stored: &[u8]) -> Option<PublicKey> {
    envelope::claimed_signer(stored).map(PublicKey).filter(|signer| *signer != STRANGER)
}

/// The object, marked as one that nobody vouches for.
pub fn marked(id: ObjectId, bytes: &[u8]) -> Result<Vec<u8>, Rejection> {
    Ok(Envelope::open(id, bytes)?.signed(Signature { signer: STRANGER.0, bytes: [0; 64] }))
}

/// Whether an object from a local store is [`marked`].
pub fn is_marked(stored: &[u8]) -> bool {
    envelope::claimed_signer(stored) == Some(STRANGER.0)
}

/// The object as it was before [`marked`], which means nothing outside a local store.
pub fn unmarked(id: ObjectId, stored: Vec<u8>) -> Result<Vec<u8>, Rejection> {
    if is_marked(&stored) { envelope::without_signature(id, stored) } else { Ok(stored) }
}
