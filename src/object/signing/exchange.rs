//! What is done to an object as it comes from, or goes to, a remote or a bundle.

use ed25519_dalek::{Signer, VerifyingKey};

use super::{STRANGER, Standing, Trust, marked, unmarked};
use crate::base::outcome::MissReason;
use crate::object::envelope::{Envelope, Signature};
use crate::object::{ObjectId, entry};

impl Trust {
    /// Verifies an object from elsewhere, and gives the bytes for a local store. Its contents are
    /// not decoded until its signature has passed.
    pub fn admit(&self, id: ObjectId, bytes: Vec<u8>) -> Result<Vec<u8>, MissReason> {
        let envelope = Envelope::open(id, &bytes)?;
        let stored = match envelope.signature().filter(|it| it.signer != STRANGER.0) {
            None => marked(id, &bytes)?,
            Some(signature) if holds(signature, envelope) => bytes,
            Some(_) => {
                return Err(MissReason::Untrusted("it was altered after it was signed".to_owned()));
            }
        };
        self.standing(&stored)?;
        entry::verify(id, &stored)?;
        Ok(stored)
    }

    /// Gives the bytes to send for an object from a local store: signed, if there is a key to sign
    /// with. What nobody has vouched for is signed only if the caller does `vouch` for it.
    pub fn release(
        &self,
        id: ObjectId,
        stored: Vec<u8>,
        vouch: bool,
    ) -> Result<Vec<u8>, MissReason> {
        let standing = if vouch { Standing::Vouched } else { self.standing(&stored)? };
        let Some(key) = &self.signer else { return Ok(unmarked(id, stored)?) };
        if standing == Standing::Unvouched {
            return Err(MissReason::Untrusted(
                "it came from elsewhere with no trusted signature, so it is not signed here".into(),
            ));
        }
        let envelope = Envelope::open(id, &stored)?;
        let bytes = key.0.sign(&envelope.message().0).to_bytes();
        Ok(envelope.signed(Signature { signer: key.public().0, bytes }))
    }
}

fn holds(signature: Signature, envelope: Envelope) -> bool {
    let bytes = ed25519_dalek::Signature::from_bytes(&signature.bytes);
    VerifyingKey::from_bytes(&signature.signer)
        .is_ok_and(|key| key.verify_strict(&envelope.message().0, &bytes).is_ok())
}
