//! What applications leave for workers: an unfinished entry, or a recipe with no entry.
//!
//! There is no queue. An application only says which entries are worth a look, and the store says
//! whether anything is left to do.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::report::Verdict;
use super::spool::{self, Notice};
use super::{Done, Goal, Job, Pool, Requester, Shortfall, Trouble};
use crate::base::key::Key;
use crate::base::sync::locked_soon;
use crate::cache::Cache;
use crate::config::{Config, Finish, Mode};
use crate::object::entry::{Artifact, Entry, Meta, State};
use crate::recipe::explain::Description;
use crate::store::journal;

/// How many entries a process remembers for [`take_own`].
const MAX_OWN: usize = 4096;

/// The entries that this process has noted, by cache directory and key.
static OWN: Mutex<BTreeMap<(PathBuf, Key), Description>> = Mutex::new(BTreeMap::new());

/// Notes an entry that a worker may have to finish, for `wait()` and for `clstash run`.
pub(super) fn note(cache: &Cache, description: Description) {
    let Some(root) = cache.tiers().root().filter(|root| root.is_writable()) else { return };
    let place = (root.dir().to_owned(), description.key());
    if let Some(mut own) = locked_soon(&OWN)
        && own.len() < MAX_OWN
        && own.insert(place, description.clone()).is_some()
    {
        return;
    }
    spool::send(|| {
        [Notice::Left(Requester::this(cache.config(), &description.identity), description)]
    });
}

/// The entries that this process has noted in `cache` since the last call, device by device.
pub(super) fn take_own(cache: &Cache) -> Vec<Description> {
    let (Some(root), Some(mut own)) = (cache.tiers().root(), locked_soon(&OWN)) else {
        return Vec::new();
    };
    let (taken, others): (BTreeMap<_, _>, _) =
        std::mem::take(&mut *own).into_iter().partition(|((dir, _), _)| dir == root.dir());
    *own = others;
    let mut descriptions = Vec::from_iter(taken.into_values());
    descriptions.sort_by_key(|description| description.identity.digest());
    descriptions
}

/// The settings under which workers do what was left under `config`.
pub fn settings_for_workers(config: &Config) -> Config {
    // In the mode `refresh`, the application has refreshed its entries already.
    Config { mode: Mode::ReadWrite, ..config.clone() }
}

/// Workers for what `requester` wants in its `cache`, from a `run` whose settings are `own`.
pub fn pool_for(requester: &Requester, cache: &Cache, own: &Config) -> Pool {
    let mut pool = Pool::new(&settings_for_workers(cache.config()));
    pool.executable.clone_from(&own.worker);
    pool.requester = Some(requester.clone());
    pool
}

/// Whether a worker has anything to do for the entry that `description` describes.
pub fn is_left(cache: &Cache, description: &Description) -> bool {
    match cache.tiers().local_entry(description.key()) {
        Some(entry) => is_unfinished(cache, &entry),
        None => cache.tiers().recipe(description.recipe).is_some(),
    }
}

fn is_unfinished(cache: &Cache, entry: &Entry) -> bool {
    let Some(recipe) = cache.tiers().recipe(entry.meta().description.recipe) else { return false };
    Shortfall::of(entry, &recipe, cache.config()).iter().any(Shortfall::is_work)
}

/// Has `pool` do what is left of `descriptions`, until `is_stopped` says so. Gives a sentence for
/// each entry that could not be finished.
pub fn finish(
    cache: &Cache,
    descriptions: &[Description],
    mut pool: Pool,
    is_stopped: impl FnMut() -> bool,
) -> Vec<String> {
    let config = cache.config();
    if config.finish == Finish::Off || !config.mode.writes() {
        return Vec::new();
    }
    let left = Vec::from_iter(descriptions.iter().filter(|it| is_left(cache, it)));
    let jobs =
        Vec::from_iter(left.iter().map(|it| Job::recorded(&it.name, it.recipe, &it.identity)));
    pool.suit(&jobs);

    let mut problems = Vec::new();
    let ended = |index: usize, done: &mut Done| {
        let Done { row, trouble, .. } = done;
        let reason = row.reason.as_deref().unwrap_or_default();
        if *trouble == Some(Trouble::Faulted) {
            remember_crash(cache, left[index], reason);
        }
        if matches!(row.outcome, Verdict::Failed | Verdict::Bypass) {
            problems.push(format!("{} on {} was not finished: {reason}", row.name, row.device));
        }
    };
    let order = Vec::from_iter(0..jobs.len());
    if let Err(error) = pool.run_until(&jobs, order, Goal::Left, is_stopped, ended) {
        problems.push(format!("entries were not finished: {error}"));
    }
    problems
}

/// Spares later runs a crash that would only be repeated. `cache warm` tries again.
fn remember_crash(cache: &Cache, description: &Description, reason: &str) {
    let marked = match cache.tiers().local_entry(description.key()) {
        Some(entry) => {
            let meta = Meta { state: State::Kept(reason.to_owned()), ..entry.meta().clone() };
            entry.artifact().and_then(|artifact| Entry::new(&meta, &artifact))
        }
        None => {
            let meta = Meta {
                description: description.clone(),
                build_time: Duration::ZERO,
                state: State::Unloadable(reason.to_owned()),
                launches: BTreeSet::new(),
            };
            Entry::new(&meta, &Artifact::default())
        }
    };
    if let Ok(marked) = marked {
        let _ = cache.tiers().store(&Arc::new(marked));
    }
}

/// All that is left in a cache directory.
#[derive(Default)]
pub struct Backlog {
    /// What a worker could do.
    pub pending: Vec<Description>,
    /// What has been tried, with why it failed.
    pub failed: Vec<(Description, String)>,
}

impl Backlog {
    /// Reads every entry. `prepare` is given each first, and may improve it.
    pub fn of(cache: &Cache, prepare: impl Fn(Arc<Entry>) -> Arc<Entry>) -> Self {
        let mut survey = Self::default();
        let (Some(root), Some(store)) = (cache.tiers().root(), cache.tiers().local()) else {
            return survey;
        };
        let (objects, _held) = store.held_entries();

        let mut built = BTreeSet::new();
        for entry in
            objects.iter().filter_map(|object| cache.tiers().stored(object.id.key)).map(prepare)
        {
            let description = entry.meta().description.clone();
            built.insert(description.recipe);
            match &entry.meta().state {
                State::Kept(why) | State::Unloadable(why) => {
                    survey.failed.push((description, why.clone()));
                }
                _ if is_unfinished(cache, &entry) => survey.pending.push(description),
                _ => {}
            }
        }

        // A recipe doesn't say which device wanted it, but the miss that recorded it does.
        let files = journal::files(root);
        let events = files.iter().flat_map(|bytes| journal::read(bytes)).map(|(event, _)| event);
        let missed = events.filter(|event| event.outcome.is_miss()).filter_map(|it| it.description);
        let unbuilt = missed.filter(|description| !built.contains(&description.recipe));
        let by_key =
            BTreeMap::from_iter(unbuilt.map(|description| (description.key(), description)));
        survey.pending.extend(by_key.into_values().filter(|it| is_left(cache, it)));
        survey
    }
}
