//! What applications would like to have compiled ahead.
//!
//! A plan is no job: it ends with its application, and nothing waits for it or counts it.

use std::collections::VecDeque;
use std::io::Read;

use serde::{Deserialize, Serialize};

use super::{DIR, LOCK_WAIT, MAX_FILE_SIZE, Queue};
use crate::base::error::{Error, IoContext, Result};
use crate::base::key::Key;
use crate::recipe::identity::Identity;
use crate::store::lock::FileLock;
use crate::store::records::{self, Mark};
use crate::sys;
use crate::sys::background::Process;

const MARK: &Mark = b"\0clp";

/// The programs that one application is expected to build.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// The application.
    pub application: Process,
    /// What they are to be built for.
    pub identity: Identity,
    /// Their recipes' keys, in the order in which to start them.
    pub recipes: VecDeque<Key>,
}

impl Queue<'_> {
    /// Leaves `plan` for the supervisor of its identity.
    pub fn add_plan(self, plan: &Plan) -> Result<()> {
        let lock = FileLock::within(self.0, &name(Key(plan.identity.digest())), LOCK_WAIT)?;
        let lock = lock.ok_or_else(|| Error::store(self.0, "the file of plans stays locked"))?;
        let length = lock.file().metadata().at("read", lock.path())?.len();
        sys::write_at(lock.file(), &records::frame(MARK, plan), length).at("write", lock.path())
    }

    /// Whether there are plans for the identity whose digest is `identity`.
    pub fn has_plans(self, identity: Key) -> bool {
        self.0.path(name(identity)).exists()
    }

    /// Removes those plans, and gives them.
    pub fn take_plans(self, identity: Key) -> Vec<Plan> {
        if !self.has_plans(identity) {
            return Vec::new();
        }
        let bytes = self.read_plans(identity).unwrap_or_default();
        records::read(MARK, &bytes).map(|(plan, _)| plan).collect()
    }

    fn read_plans(self, identity: Key) -> Option<Vec<u8>> {
        let lock = FileLock::within(self.0, &name(identity), LOCK_WAIT).ok()??;
        self.0.remove_file(name(identity)).ok()?;
        self.0.check_trusted(lock.path(), &lock.file().metadata().ok()?).ok()?;
        let mut bytes = Vec::new();
        lock.file().take(MAX_FILE_SIZE).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }
}

fn name(identity: Key) -> String {
    format!("{DIR}/{identity}.plans")
}
