//! Makes a cache's objects ready to leave it: verified, stripped and signed.

use super::{CopyOutcome, Filter};
use crate::base::error::Result;
use crate::base::outcome::MissReason;
use crate::object::entry::{Entry, State};
use crate::object::envelope::Rejection;
use crate::object::signing::{Standing, Trust};
use crate::object::{Kind, ObjectId, entry, signing};
use crate::store::LocalStore;

/// The side that an export or a push reads from.
pub struct Outgoing<'a> {
    /// The cache's store.
    pub store: &'a dyn LocalStore,
    /// The key that signs.
    pub trust: &'a Trust,
    /// What is to leave.
    pub filter: &'a Filter,
    /// Whether to sign even what came from elsewhere with no trusted signature.
    pub vouch: bool,
}

impl Outgoing<'_> {
    /// The bytes to send for `id`, or why there are none. An error is the store's.
    pub(crate) fn prepare(&self, id: ObjectId) -> Result<Result<Vec<u8>, CopyOutcome>> {
        let Some(stored) = self.store.get(id)? else { return Ok(Err(CopyOutcome::PassedOver)) };
        Ok(self.make_ready(id, stored).map_err(|why| match why {
            MissReason::Untrusted(why) => CopyOutcome::Refused(format!("{why}; see --vouch")),
            MissReason::Damaged(why) => {
                CopyOutcome::Refused(format!("{why}; `clstash cache verify` deals with damage"))
            }
            other => CopyOutcome::refused(other),
        }))
    }

    fn make_ready(&self, id: ObjectId, mut stored: Vec<u8>) -> Result<Vec<u8>, MissReason> {
        entry::verify(id, &stored)?;
        if id.kind == Kind::Entry
            && self.filter.binaries_only
            && let Some(bare) = without_source(Entry::open(id.key, stored.clone())?)?
        {
            let vouched = self.trust.standing(&stored) == Ok(Standing::Vouched);
            stored = if vouched { bare } else { signing::marked(id, &bare)? };
        }
        self.trust.release(id, stored, self.vouch)
    }
}

/// The entry without the compiler's messages, which quote the source, if it has any.
fn without_source(entry: Entry) -> Result<Option<Vec<u8>>, Rejection> {
    let (mut meta, mut artifact) = (entry.meta().clone(), entry.artifact()?);
    if let State::Kept(why) | State::Unloadable(why) = &mut meta.state {
        "the reason was left out with the source".clone_into(why);
    }
    if std::mem::take(&mut artifact.log).is_empty() && meta.state == entry.meta().state {
        return Ok(None);
    }
    Ok(Some(Entry::new(&meta, &artifact)?.bytes().to_vec()))
}
