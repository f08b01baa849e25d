//! Follows one entry's launches, and adds their code to it in batches.

use std::collections::BTreeSet;
use std::process;
use std::sync::Mutex;
use std::time::Instant;

use super::{Shortfall, left, outcomes, spool};
use crate::base::key::Key;
use crate::base::sync::locked;
use crate::cache::{Cache, Served};
use crate::config::StoreKind;
use crate::drivers::{LaunchCode, LaunchWatch};
use crate::recipe::explain::Description;
use crate::recipe::{Launch, Recipe};

/// A batch is due once it is this fraction of what the process has added before. So the first few
/// libraries are added at once, and 500 that come one by one take 40 rewrites.
const GROWTH: usize = 8;

/// When new code is to join its entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flush {
    /// Once enough has come. Until then it is set aside.
    IfDue,
    /// Now.
    Now,
}

/// A program that this process has built, on a driver that generates code for each launch.
pub(super) struct Follower {
    cache: Cache,
    recipe: Recipe,
    description: Description,
    was_hit: bool,
    /// A forked child leaves the work to its parent.
    process: u32,
    /// When it was built.
    pub since: Instant,
    progress: Mutex<Collected>,
}

struct Collected {
    watch: LaunchWatch,
    /// The launches that the entry lists, and those that have been reported since.
    known: BTreeSet<Launch>,
    /// Those of them that it doesn't list yet.
    unlisted: Vec<Launch>,
    /// How many libraries this process has added to the entry.
    added: usize,
    /// How many it has set aside since.
    set_aside: usize,
}

impl Follower {
    /// Gives none if the entry's launches need no code, or nobody has a use for knowing them.
    pub fn new(cache: &Cache, recipe: &Recipe, served: &Served) -> Option<Self> {
        let entry = served.entry.as_ref()?;
        let mut watch = LaunchWatch::new(entry, &LaunchWatch::driver_cache()?)?;
        if !cache.config().mode.writes() {
            // Only `run --strict` wants to know, and not of what other programs have launched.
            watch = spool::is_under_run().then(|| watch.only_after_loads())?;
        }
        let known = entry.meta().launches.clone();
        Some(Self {
            cache: cache.clone(),
            recipe: recipe.clone(),
            description: entry.meta().description.clone(),
            was_hit: served.outcome.is_hit(),
            process: process::id(),
            since: Instant::now(),
            progress: Mutex::new(Collected {
                watch,
                known,
                unlisted: Vec::new(),
                added: 0,
                set_aside: 0,
            }),
        })
    }

    /// Whether it follows the entry `key` of `cache`, for this process.
    pub fn follows(&self, cache: &Cache, key: Key) -> bool {
        self.process == process::id()
            && self.description.key() == key
            && self.cache.config() == cache.config()
    }

    /// Whether storing goes through libraries that keep values for each thread.
    pub fn needs_thread_locals(&self) -> bool {
        let config = self.cache.config();
        config.remote_write || config.store == StoreKind::Sled
    }

    /// Takes the code that the driver has generated since the last call, and says whether there was
    /// any. `launches` have run since then.
    pub fn collect(&self, launches: &[Launch], flush: Flush) -> bool {
        if self.process != process::id() {
            return false;
        }
        let mut progress = locked(&self.progress);
        for launch in launches {
            if launch.is_new_to(&progress.known) {
                progress.known.insert(launch.clone());
                progress.unlisted.push(launch.clone());
            }
        }
        let code = progress.watch.new_code();
        let has_news = !code.is_empty();
        if self.was_hit {
            let lacking = code.iter().map(|it| Shortfall::LacksLaunch(it.launch.clone()));
            let Description { name, identity, .. } = &self.description;
            outcomes::fell_short(name, identity, &Vec::from_iter(lacking));
        }
        if self.cache.config().mode.writes() {
            self.keep(&mut progress, code, flush);
        }
        has_news
    }

    fn keep(&self, progress: &mut Collected, code: Vec<LaunchCode>, flush: Flush) {
        let waiting = progress.set_aside + code.len();
        let is_due = match flush {
            Flush::Now => waiting > 0 || !progress.unlisted.is_empty(),
            Flush::IfDue if code.is_empty() => return,
            Flush::IfDue => waiting * GROWTH >= progress.added,
        };
        if is_due {
            self.add(progress, code);
            progress.added += waiting;
            progress.set_aside = 0;
        } else if waiting > 0
            && self.cache.set_launch_code_aside(self.description.key(), &code).is_ok()
        {
            progress.set_aside = waiting;
        }
    }

    fn add(&self, progress: &mut Collected, code: Vec<LaunchCode>) {
        let launches = std::mem::take(&mut progress.unlisted);
        let mut recipe = self.recipe.clone();
        recipe.add_launches(launches.iter().cloned());
        let (served, unserved): (Vec<_>, Vec<_>) =
            launches.into_iter().partition(|launch| progress.watch.has_code_for(launch));
        self.cache.add_launch_code(self.description.key(), code, &served, Some(recipe));
        if !unserved.is_empty() {
            // Their code was damaged, or is not where it was expected.
            left::note(&self.cache, self.description.clone());
        }
    }
}
