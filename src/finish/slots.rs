//! Bounds one user's background processes on a machine, whatever caches they serve.

use crate::base::error::Result;
use crate::config::Config;
use crate::store::Root;
use crate::store::lock::FileLock;
use crate::sys;

/// Supervisors do next to nothing, and there is one for each cache and identity in use.
const SUPERVISORS: usize = 8;

/// The right to run one process, until dropped.
pub type Slot = FileLock;

/// A slot for a supervisor, if one is free.
pub fn for_supervisor() -> Result<Option<Slot>> {
    take("supervisor", SUPERVISORS)
}

/// A slot for a worker, if one is free. There is one for each core.
pub fn for_worker() -> Result<Option<Slot>> {
    take("worker", std::thread::available_parallelism().map_or(1, usize::from))
}

fn take(kind: &str, count: usize) -> Result<Option<Slot>> {
    let root = Root::new(&sys::background::shared_dir(), &Config::default());
    for number in 0..count {
        if let Some(slot) = FileLock::acquire(&root, &format!("{kind}-{number}"), |_| false)? {
            return Ok(Some(slot));
        }
    }
    Ok(None)
}
