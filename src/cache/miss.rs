//! What is kept of a program that had to be compiled.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::request::{Request, not_reloadable};
use super::{Cache, Served};
use crate::base::error::Result;
use crate::base::outcome::{BypassReason, MissReason, Outcome};
use crate::drivers::driver::{Driver, is_transient};
use crate::object::entry::{Entry, State};
use crate::store::lock::KeyLock;

/// A key that has to be compiled.
pub(super) struct Miss {
    pub reason: MissReason,
    /// The key's lock, if it came in time; or why nothing can be stored.
    pub lock: Result<Option<KeyLock>, String>,
}

impl Cache {
    pub(super) fn compile_and_keep<D: Driver>(
        &self,
        request: &Request<D>,
        miss: Miss,
    ) -> Result<(D::Program, Served)> {
        let start = Instant::now();
        let program = request.compile()?;
        let build_time = start.elapsed();
        let served = match request.recipe.check_after_compile() {
            Ok(()) => self.keep(request, &program, build_time, &miss),
            Err(reason) => request.served(Outcome::Bypass(reason)),
        };
        Ok((program, served))
    }

    fn keep<D: Driver>(
        &self,
        request: &Request<D>,
        program: &D::Program,
        build_time: Duration,
        miss: &Miss,
    ) -> Served {
        let mut served = request.served(Outcome::Miss(miss.reason.clone()));
        served.fault = miss.lock.as_ref().err().cloned();
        let may_store = miss.lock.is_ok() && !matches!(miss.reason, MissReason::NewerFormat(_));
        if !may_store && !request.needs_binary {
            return served;
        }

        let extracted = request.extract(program, build_time);
        // Taking a binary can mean a second look at the headers.
        if let Some(header) = request.recipe.changed_header() {
            return request.served(Outcome::Bypass(BypassReason::ChangedDuringBuild(header)));
        }
        if may_store {
            self.0.record(request.recipe, request.recipe_key);
        }
        let entry = match extracted {
            Ok(Some(entry)) if matches!(miss.reason, MissReason::Refused(_)) => {
                request.tried(entry)
            }
            Ok(Some(entry)) => entry,
            Ok(None) => return Served { needs_worker: may_store, ..served },
            Err(error) if is_transient(&error) => {
                return Served { fault: Some(self.0.warn(error)), ..served };
            }
            Err(error) => return request.served(not_reloadable(&error.to_string())),
        };
        if may_store {
            served.fault = self.0.store(&entry).err();
            self.keep_startup_files(request.identity);
        }
        with_entry(served, entry)
    }
}

fn with_entry(served: Served, entry: Arc<Entry>) -> Served {
    match &entry.meta().state {
        State::Unloadable(why) => Served { outcome: not_reloadable(why), ..served },
        _ => Served { entry: Some(entry), ..served },
    }
}
