//! Has workers compile the rest of the application's profile, once one of its programs has missed.
//!
//! The application goes on in its own order. It loads what is stored, waits at the key's lock for
//! what a worker has begun, and compiles the rest itself, under that same lock.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::request::Request;
use super::{Cache, Served, Workers};
use crate::base::key::{Digest, Key};
use crate::base::sync::locked_soon;
use crate::config::{Finish, Mode};
use crate::drivers;
use crate::drivers::driver::Driver;
use crate::object::ObjectId;
use crate::object::profile::Built;

/// A profile's times may be another device's, so a worker is given this many times the estimate.
const MARGIN: f64 = 2.0;
/// A shorter estimate is mostly noise.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

/// The identities that workers have been asked to compile for. With each, once a miss has shown it,
/// how many times longer a compile takes than the profile says.
#[derive(Default)]
pub(super) struct CompilingAhead(Mutex<BTreeMap<Digest, Option<f64>>>);

impl Cache {
    /// Whether this machine has anything under the name `id`.
    pub(crate) fn has(&self, id: ObjectId) -> bool {
        self.0.lacking([id].into_iter(), 1).is_empty()
    }

    /// Takes from the remote those of these recipes that this machine lacks.
    pub(crate) fn fetch_recipes(&self, keys: &[Key]) {
        self.0.fetch_recipes(keys);
    }

    /// To be called before the application compiles a program whose entry is absent.
    pub(super) fn compile_ahead<D: Driver>(&self, request: &Request<D>, workers: &dyn Workers) {
        let Request { config, identity, .. } = *request;
        let is_wanted = config.finish == Finish::Background && config.mode == Mode::ReadWrite;
        if !is_wanted || !drivers::of(identity).compiles_ahead() {
            return;
        }
        let mut programs = self.0.expected_after(request.recipe_key);
        let is_first = || {
            let Some(mut asked) = locked_soon(&self.0.compiling_ahead.0) else { return false };
            let is_first = !asked.contains_key(&identity.digest());
            asked.entry(identity.digest()).or_default();
            is_first
        };
        let entries = programs.iter().map(|it| ObjectId::entry(identity.key(it.recipe)));
        if programs.is_empty() || !is_first() || self.0.lacking(entries, 1).is_empty() {
            return;
        }
        // The longest decide when the last is built, and the application can do the short ones.
        programs.sort_by_key(|program| std::cmp::Reverse(program.build_time));
        workers.compile_ahead(identity, programs.iter().map(|program| program.recipe).collect());
    }

    /// Until when to wait for whoever else is making the entry.
    pub(super) fn deadline_for<D: Driver>(&self, request: &Request<D>) -> Instant {
        let sooner = self.patience(request).and_then(|it| Instant::now().checked_add(it));
        sooner.into_iter().fold(self.deadline(), Instant::min)
    }

    /// How long to wait for a worker that is compiling ahead, and may be starved or stopped.
    fn patience<D: Driver>(&self, request: &Request<D>) -> Option<Duration> {
        let slowness =
            (*locked_soon(&self.0.compiling_ahead.0)?.get(&request.identity.digest())?)?;
        let expected = self.0.profiled(request.recipe_key)?.build_time.as_secs_f64() * slowness;
        Some(Duration::try_from_secs_f64(expected * MARGIN).ok()?.max(LEAST_PATIENCE))
    }

    /// Adds to the profile a build of the application's, which `took` this long in all.
    pub(super) fn note_in_profile(&self, recipe: Key, served: &Served, took: Duration) {
        if served.outcome.is_bypass() {
            return;
        }
        let build_time = served.entry.as_ref().map_or(took, |entry| entry.meta().build_time);
        if !served.outcome.is_hit()
            && let Some(before) = self.0.profiled(recipe)
            && let Some(mut asked) = locked_soon(&self.0.compiling_ahead.0)
            && let Some(slowness) = asked.get_mut(&served.identity.digest())
        {
            slowness.get_or_insert(build_time.div_duration_f64(before.build_time).max(1.0));
        }
        self.0.add_to_profile(Built { recipe, build_time }, &served.outcome);
    }
}
