//! Compiling ahead: after a driver change, `clstash run` compiles an application's programs side by
//! side, while one of its build calls waits.
//!
//! ```text
//! application:  its second miss -> asks through the spool -> waits ............ -> goes on, and hits
//! run:                                                       workers -> answers
//! ```

use std::cmp::Reverse;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::spool::{self, Notice};
use super::{Goal, Job, Pool, Requester, left};
use crate::base::error::Result;
use crate::base::key::Key;
use crate::cache::{Cache, Served};
use crate::config::{Config, Finish, Mode};
use crate::drivers;

/// A run that misses once may need only that program. At this many misses, it likely needs the rest.
const MISSES_BEFORE_ASKING: usize = 2;

/// About what a worker takes to start, and to make its context.
const WORKER_START: Duration = Duration::from_secs(1);

/// A profile's times may be another device's, so a batch is given this many times its estimate.
const MARGIN: u32 = 3;

/// How long `run` may take to notice a batch, and to end its workers.
const GRACE: Duration = Duration::from_secs(2);

/// How often this process has missed a program while others of its profile were absent too.
static MISSES: AtomicUsize = AtomicUsize::new(0);

/// Programs that an application waits for.
#[derive(Debug, Serialize, Deserialize)]
pub struct Batch {
    /// What the answer will name.
    pub id: u64,
    requester: Requester,
    /// Their recipes' keys, in the order in which to start them.
    recipes: Vec<Key>,
    /// When to stop, counted from the start.
    time_limit: Duration,
}

/// For the application, after a build: waits for the rest of its programs, if that is likely to pay.
pub(super) fn ask(cache: &Cache, served: &Served) {
    let (config, identity) = (cache.config(), &served.identity);
    let is_wanted = config.finish == Finish::Background && config.mode == Mode::ReadWrite;
    let may_ask =
        is_wanted && spool::is_under_run() && drivers::of(identity).facts().compiles_ahead;
    let has_asked = MISSES.load(Ordering::Relaxed) >= MISSES_BEFORE_ASKING;
    if !may_ask || has_asked || !served.outcome.is_miss() || served.fault.is_some() {
        return;
    }
    let Some(recipe) = served.recipe else { return };
    let mut programs = cache.expected_misses(recipe, identity);
    if programs.is_empty() || MISSES.fetch_add(1, Ordering::Relaxed) + 1 != MISSES_BEFORE_ASKING {
        return;
    }

    // The longest decide when the last is built.
    programs.sort_by_key(|program| Reverse(program.build_time));
    // A profile may hold any time, and the sum must not overflow.
    let times = programs.iter().map(|program| program.build_time.min(Duration::from_secs(3600)));
    let one_by_one: Duration = times.clone().sum();
    let longest = times.max().unwrap_or_default();
    let workers = Pool::size_for(identity).get() as u32;
    let side_by_side = WORKER_START + longest.max(one_by_one / workers);
    if side_by_side >= one_by_one {
        return;
    }

    let id = RandomState::new().hash_one(std::process::id());
    let time_limit = (side_by_side * MARGIN).min(config.lock_timeout);
    let recipes = programs.iter().map(|program| program.recipe).collect();
    let batch = Batch { id, requester: Requester::this(config, identity), recipes, time_limit };
    let is_answer = |notice: &Notice| matches!(notice, Notice::BatchEnded(ended) if *ended == id);
    spool::ask(Notice::Batch(batch), is_answer, time_limit + GRACE);
}

impl Batch {
    /// For `run`, whose settings are `own`: compiles the programs, until `is_stopped` says so. Every
    /// worker has ended when this returns. The application compiles whatever they haven't.
    pub fn compile(&self, own: &Config, mut is_stopped: impl FnMut() -> bool) -> Result<()> {
        let start = Instant::now();
        let cache = Cache::new(self.requester.config(own)?)?;
        cache.tiers().fetch_recipes(&self.recipes);
        let identity = self.requester.identity();
        let job =
            |key: &Key| Some(Job::recorded(&cache.tiers().recipe(*key)?.name, *key, identity));
        let jobs = Vec::from_iter(self.recipes.iter().filter_map(job));

        let mut pool = left::pool_for(&self.requester, &cache, own);
        pool.suit(&jobs);
        let is_over = || is_stopped() || start.elapsed() > self.time_limit;
        pool.run_until(&jobs, Vec::from_iter(0..jobs.len()), Goal::Left, is_over, |_, _| ())
            .map(drop)
    }
}
