//! Finds and stores start-up files.

use super::Tiers;
use crate::object::ObjectId;
use crate::object::startup::Startup;
use crate::recipe::identity::Identity;

impl Tiers {
    /// The first copy for `identity` that is sound and trusted.
    pub(in crate::cache) fn startup(&self, identity: &Identity) -> Option<Startup> {
        let id = Startup::id(identity);
        for (store, _) in self.on_disk() {
            let Ok(Some(stored)) = store.get(id) else { continue };
            if let Ok(startup) = Startup::open(id, &stored)
                && self.trust.standing(&stored).is_ok()
            {
                let _ = store.touch(&[id]);
                return Some(startup);
            }
        }
        let admitted = self.remote.as_ref()?.fetch(&self.trust, id).ok()?;
        let _ = self.put_local(id, &admitted);
        Startup::open(id, &admitted).ok()
    }

    /// Stores what the driver has made here, unless that is past the limits.
    pub(in crate::cache) fn keep_startup(&self, id: ObjectId, sealed: &[u8]) {
        if Startup::open(id, sealed).is_ok() && self.put_local(id, sealed).is_ok() {
            self.write_extra(id, sealed);
        }
    }
}
