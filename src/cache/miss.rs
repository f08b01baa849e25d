//! What is kept of a program that had to be compiled.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::request::{Request, not_reloadable};
use super::{Cache, Served, Storing, Urgency};
use crate::base::error::Result;
use crate::base::outcome::{MissReason, Outcome};
use crate::drivers;
use crate::drivers::driver::Driver;
use crate::object::entry::{Entry, State};
use crate::store::lock::KeyLock;
use crate::store::queue::{FailureKind, Note, Queue, Queued};

/// A key that has to be compiled.
pub(super) struct Miss {
    pub reason: MissReason,
    /// The key's lock, if it came in time; or why nothing can be stored.
    pub lock: Result<Option<KeyLock>, String>,
}

/// Whether a build needs the binary itself, to join it with other devices'.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Binary {
    Needed,
    NotNeeded,
}

/// What is to be kept of a program.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Keep {
    /// Nothing, because taking its binary has crashed the driver, for this reason.
    NothingAfterCrash(String),
    /// Its recipe and a job, for a worker to take the binary.
    Job,
    /// Its entry, at once.
    Entry,
}

/// What to keep in an application, on a driver where taking the binary is slow and may crash.
fn keep(reason: &MissReason, binary: Binary, failure: Option<(FailureKind, &str)>) -> Keep {
    match (failure, reason) {
        (Some((FailureKind::Crashed, why)), _) => Keep::NothingAfterCrash(why.to_owned()),
        (Some((FailureKind::NotReproduced, _)), _) => Keep::Entry,
        // A worker would find the entry that is to be replaced, and see nothing wrong with it.
        (None, MissReason::Refused(_) | MissReason::Refresh) => Keep::Entry,
        (None, _) if binary == Binary::Needed => Keep::Entry,
        (None, _) => Keep::Job,
    }
}

impl Cache {
    pub(super) fn compile_and_keep<D: Driver>(
        &self,
        request: &Request<D>,
        miss: Miss,
        storing: Storing,
        binary: Binary,
    ) -> Result<(D::Program, Served)> {
        let start = Instant::now();
        let program = request.compile()?;
        let compiled =
            Compiled { cache: self, request, program: &program, build_time: start.elapsed() };
        let served = match request.recipe.check_after_compile(request.identity) {
            Ok(()) => compiled.keep(miss, storing, binary),
            Err(reason) => request.served(Outcome::Bypass(reason)),
        };
        Ok((program, served))
    }
}

/// A program that has just been compiled.
struct Compiled<'a, D: Driver> {
    cache: &'a Cache,
    request: &'a Request<'a, D>,
    program: &'a D::Program,
    build_time: Duration,
}

impl<D: Driver> Compiled<'_, D> {
    fn keep(&self, miss: Miss, storing: Storing, binary: Binary) -> Served {
        let Self { cache, request, .. } = *self;
        let missed = request.served(Outcome::Miss(miss.reason.clone()));
        if miss.lock.is_err() || matches!(miss.reason, MissReason::NewerFormat(_)) {
            let served = Served { fault: miss.lock.err(), ..missed };
            // Taking a binary can cost more than the build, so it is taken only for a use.
            return match binary {
                Binary::Needed => with_entry(served, self.take(&miss.reason)),
                Binary::NotNeeded => served,
            };
        }

        let is_recorded = cache.record(request.recipe, request.recipe_key);
        let is_costly = drivers::of(request.identity).taking_is_costly(request.recipe);
        let (Storing::Later(workers), Some(root), true) = (storing, cache.root(), is_costly) else {
            return self.store(missed, self.take(&miss.reason));
        };
        let job = Queue(root).get(request.key);
        let failure = job.as_ref().and_then(|job| job.failures.last());
        match keep(&miss.reason, binary, failure.map(|it| (it.kind, it.reason.as_str()))) {
            Keep::NothingAfterCrash(why) => return request.served(not_reloadable(&why)),
            Keep::Job if is_recorded => {
                // Headers whose paths reach the binary can't be written again once they have gone.
                let is_movable = request.recipe.is_movable();
                let urgency = if is_movable { Urgency::Usual } else { Urgency::Now };
                if workers.hand_over(&request.description(), urgency) {
                    drop(miss.lock);
                    if urgency == Urgency::Now {
                        cache.wait_for_worker(request, workers, cache.deadline());
                    }
                    return missed;
                }
            }
            Keep::Job | Keep::Entry => {}
        }
        self.store(missed, self.take_once(Queue(root), job.as_ref(), &miss.reason))
    }

    fn take(&self, reason: &MissReason) -> Result<Arc<Entry>, String> {
        let entry = self.request.take_entry(self.program, self.build_time)?;
        match reason {
            MissReason::Refused(_) => self.request.tried(entry),
            _ => Ok(entry),
        }
    }

    /// Takes the binary, with a note in the queue meanwhile, so that a crash is not repeated.
    fn take_once(
        &self,
        queue: Queue,
        job: Option<&Queued>,
        reason: &MissReason,
    ) -> Result<Arc<Entry>, String> {
        if job.is_some_and(|job| job.was_taking) {
            return Err("a process ended as it took the binary; `clstash cache warm --recorded` tries again".to_owned());
        }
        // Without the note, a crash would only be repeated.
        let _ = queue.add(&self.request.description(), &[Note::Taking]);
        let entry = self.take(reason);
        let _ = queue.end_taking(self.request.key);
        entry
    }

    fn store(&self, mut served: Served, entry: Result<Arc<Entry>, String>) -> Served {
        if let Ok(entry) = &entry {
            served.fault = self.cache.store(entry).err();
        }
        with_entry(served, entry)
    }
}

fn with_entry(served: Served, entry: Result<Arc<Entry>, String>) -> Served {
    match entry {
        Ok(entry) => match &entry.meta().state {
            State::Unloadable(why) => Served { outcome: not_reloadable(why), ..served },
            _ => Served { entry: Some(entry), ..served },
        },
        Err(why) => Served { outcome: not_reloadable(&why), ..served },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_binary_is_left_to_a_worker_only_where_one_can_make_the_entry() {
        use Binary::{Needed, NotNeeded};
        use MissReason::{Absent, Damaged, Refresh, Refused};
        let crashed = Some((FailureKind::Crashed, "why"));
        for (reason, binary, failure, expected) in [
            (Absent, NotNeeded, None, Keep::Job),
            (Damaged(String::new()), NotNeeded, None, Keep::Job),
            (Absent, Needed, None, Keep::Entry),
            (Refresh, NotNeeded, None, Keep::Entry),
            (Refused(String::new()), NotNeeded, None, Keep::Entry),
            (Absent, NotNeeded, Some((FailureKind::NotReproduced, "")), Keep::Entry),
            (Refresh, Needed, crashed, Keep::NothingAfterCrash("why".into())),
        ] {
            assert_eq!(keep(&reason, binary, failure), expected, "{reason}");
        }
    }
}
