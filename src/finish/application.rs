//! An application's builds, and what it does for them afterwards. It starts no process but in [`wait`].

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};
use std::{process, thread};

use super::follower::{Flush, Follower};
use super::spool::{self, Notice};
use super::{Pool, Requester, Shortfall, ahead, launcher, left, outcomes};
use crate::base::error::Result;
use crate::base::log;
use crate::base::sync::locked_soon;
use crate::cache::{Build, Cache, Served, Storing};
use crate::drivers::driver::Driver;
use crate::opencl::handle::RawDevice;
use crate::recipe::{Launch, Recipe};
use crate::sys;
use crate::sys::signals::QuietWrites;

/// How many of its latest programs a process follows.
const MAX_FOLLOWED: usize = 1024;

/// The library's thread looks for new launch code this often, at most.
const WATCH_PAUSE: Duration = Duration::from_secs(1);
/// It ends once there has been no build and no new code for this long.
const WATCH_LIMIT: Duration = Duration::from_secs(600);

/// How clstash comes to know an application's launches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launches {
    /// The caller sees them, and gives them to [`launched`].
    Reported,
    /// Only the driver's cache shows them.
    Unseen,
}

/// The latest first.
static FOLLOWED: Mutex<VecDeque<Arc<Follower>>> = Mutex::new(VecDeque::new());

/// The id of this process, if it has a thread that watches. A forked child has none.
static WATCHING_IN: AtomicU32 = AtomicU32::new(0);

/// Builds as an application does: reports how that went, and follows the program's launches.
pub fn build<D: Driver<Device = RawDevice>>(
    cache: &Cache,
    driver: &D,
    mut recipe: Recipe,
    devices: &[RawDevice],
    launches: Launches,
) -> Result<Build<D::Program>> {
    let start = Instant::now();
    recipe.ensure_name();
    let name = recipe.name.clone();

    spool::send(|| [Notice::Began]);
    let result = cache.build(driver, recipe, devices, Storing::InApplication);
    match &result {
        Ok(build) => {
            let mut keys = BTreeSet::new();
            for served in build.devices.iter().filter(|served| keys.insert(served.key())) {
                follow_up(cache, &build.recipe, served, launches);
                ahead::ask(cache, served);
            }
            outcomes::served(&build.recipe, &build.devices, start.elapsed());
        }
        Err(error) => outcomes::failed(cache, &name, devices, error, start.elapsed()),
    }
    spool::send(|| [Notice::Ended]);
    result
}

/// Follows the launches of a program that has been built, and notes any work that is left for it.
pub fn follow_up(cache: &Cache, recipe: &Recipe, served: &Served, launches: Launches) {
    let shortfalls = Shortfall::of_build(served, recipe, cache.config());
    if served.outcome.is_hit() {
        outcomes::fell_short(&recipe.name, &served.identity, &shortfalls);
    }

    let follower = follow(cache, recipe, served);
    let is_watched = follower.is_some() && launches == Launches::Unseen;
    if is_watched {
        watch_in_a_thread();
    }
    let is_unfinished = served.fault.is_none() && shortfalls.iter().any(Shortfall::is_work);
    let is_left = served.needs_worker || is_unfinished;
    // `run` looks at the driver's cache once more, in case this process ends too abruptly to.
    if !is_left && !is_watched {
        return;
    }
    let of_entry = served.entry.as_ref().map(|entry| entry.meta().description.clone());
    let Some(description) = of_entry.or_else(|| served.description(recipe)) else { return };
    // After a hit from elsewhere, this machine has no recipe yet.
    if is_left && recipe.key() == description.recipe {
        cache.tiers().record(recipe, description.recipe);
    }
    left::note(cache, description);
}

/// Has the code for `launches`, which have run to their end, put into a build's entry.
pub fn launched(cache: &Cache, recipe: &Recipe, served: &Served, launches: &[Launch]) {
    if let Some(follower) = follow(cache, recipe, served) {
        follower.collect(launches, Flush::IfDue);
    }
}

/// The follower of a build's entry, if its launches need code.
fn follow(cache: &Cache, recipe: &Recipe, served: &Served) -> Option<Arc<Follower>> {
    let entry = served.entry.as_ref()?;
    let is_its_own = |follower: &&Arc<Follower>| follower.follows(cache, entry.key());
    if let Some(known) = locked_soon(&FOLLOWED)?.iter().find(is_its_own) {
        return Some(known.clone());
    }

    static AT_EXIT: Once = Once::new();
    let new = Arc::new(Follower::new(cache, recipe, served)?);
    AT_EXIT.call_once(|| sys::at_exit(collect_at_exit));
    let oldest = {
        let mut followed = locked_soon(&FOLLOWED)?;
        followed.push_front(new.clone());
        if followed.len() > MAX_FOLLOWED { followed.pop_back() } else { None }
    };
    if let Some(oldest) = oldest {
        oldest.collect(&[], Flush::Now);
    }
    Some(new)
}

fn followers() -> VecDeque<Arc<Follower>> {
    locked_soon(&FOLLOWED).map(|followed| followed.clone()).unwrap_or_default()
}

/// Says whether there was new code for any entry.
fn collect_all(flush: Flush) -> bool {
    let with_news = followers().into_iter().filter(|follower| follower.collect(&[], flush));
    with_news.count() > 0
}

extern "C" fn collect_at_exit() {
    let _quiet = QuietWrites::start();
    let _ = std::panic::catch_unwind(|| {
        for follower in followers() {
            let collect = || _ = follower.collect(&[], Flush::Now);
            if follower.needs_thread_locals() {
                sys::with_thread_locals(collect)
            } else {
                collect()
            }
        }
    });
}

/// Keeps the launch code of an application that will be killed, and so never exits.
fn watch_in_a_thread() {
    if WATCHING_IN.swap(process::id(), Ordering::SeqCst) == process::id() {
        return;
    }
    // This code may be in a plug-in, which the application may close.
    sys::library::keep_loaded(watch as *const () as usize);
    if thread::Builder::new().name("clstash".to_owned()).spawn(watch).is_err() {
        WATCHING_IN.store(0, Ordering::SeqCst);
    }
}

fn watch() {
    let mut last_news = Instant::now();
    let mut pause = WATCH_PAUSE;
    let latest_build = || followers().front().map(|follower| follower.since);
    while last_news.max(latest_build().unwrap_or(last_news)).elapsed() < WATCH_LIMIT {
        thread::sleep(pause);
        let start = Instant::now();
        if collect_all(Flush::IfDue) {
            last_news = start;
        } else {
            // Looking in vain takes a hundredth of one core at most.
            pause = WATCH_PAUSE.max(start.elapsed() * 100);
        }
    }
    WATCHING_IN.store(0, Ordering::SeqCst);
    collect_all(Flush::Now);
}

/// Stores the launch code that is not yet stored, and has workers do what this process has left in
/// `cache`.
pub fn wait(cache: &Cache) {
    collect_all(Flush::Now);
    let Some(executable) = launcher::executable(cache.config()) else { return };
    let descriptions = left::take_own(cache);
    for alike in descriptions.chunk_by(|a, b| a.identity == b.identity) {
        let mut pool = Pool::new(&left::settings_for_workers(cache.config()));
        pool.executable = Some(executable.clone());
        pool.requester = Some(Requester::this(cache.config(), &alike[0].identity));
        for problem in left::finish(cache, alike, pool, || false) {
            log::warn(format_args!("{problem}"));
        }
    }
}
