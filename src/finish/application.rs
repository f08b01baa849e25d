//! An application's side of the queue: hands its work over, and starts a supervisor for it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Once};

use super::launcher::{self, Started};
use super::spool::{self, Notice};
use super::supervisor::plans;
use super::{Absent, Waiter, entry};
use crate::base::error::Result;
use crate::base::key::{Digest, Key};
use crate::base::sync::locked;
use crate::cache::{Build, Cache, Served, Storing, Urgency, Workers};
use crate::config::{Finish, Mode};
use crate::drivers;
use crate::drivers::driver::Driver;
use crate::drivers::vendor::LaunchWatch;
use crate::object::entry::{Entry, State};
use crate::recipe::explain::Description;
use crate::recipe::identity::Identity;
use crate::recipe::{Launch, Recipe};
use crate::store::queue::Plan;
use crate::store::queue::{Note, Queue, Stage};
use crate::sys::background::{self, Process};
use crate::sys::signals::QuietWrites;

/// How many of its latest builds a process keeps an eye on.
const MAX_FOLLOWED: usize = 1024;

/// How clstash comes to know an application's launches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launches {
    /// The caller sees them, and gives them to [`launched`].
    Reported,
    /// Only the driver's cache shows them.
    Unseen,
}

/// A program that this process has built, and that may have a job.
struct Followed {
    cache: Cache,
    description: Description,
    launches: Launches,
    /// For a hit: its recipe, and a look at its launches. A miss's are the supervisor's to watch.
    watch: Option<(Recipe, LaunchWatch)>,
}

static FOLLOWED: Mutex<VecDeque<Arc<Followed>>> = Mutex::new(VecDeque::new());

/// Each cache directory and identity that this process has built for, and whether a supervisor
/// can be had for them.
static QUEUES: Mutex<BTreeMap<(PathBuf, Digest), Started>> = Mutex::new(BTreeMap::new());

/// Builds as an application does: what can wait is left to workers.
pub fn build<D: Driver>(
    cache: &Cache,
    driver: &D,
    recipe: Recipe,
    devices: &[D::Device],
    launches: Launches,
) -> Result<Build<D::Program>> {
    let application = Application { cache, launches };
    let build = cache.build(driver, recipe, devices, Storing::Later(&application))?;
    let mut seen = BTreeSet::new();
    for served in build.devices.iter().filter(|served| seen.insert(served.key())) {
        application.follow_up(&build.recipe, served);
    }
    Ok(build)
}

/// Has code for `launches` put into the entry that `description` describes.
pub fn launched(cache: &Cache, recipe: &Recipe, description: &Description, launches: Vec<Launch>) {
    let application = Application { cache, launches: Launches::Reported };
    // After a hit from elsewhere, this machine has no recipe yet.
    let has_job = || cache.root().is_some_and(|root| Queue(root).has(description.key()));
    if application.may_have_workers(&description.identity)
        && (has_job() || cache.record(recipe, description.recipe))
    {
        application.enqueue(description, Urgency::Usual, Some(Note::Launches(launches)));
    } else {
        // `clstash cache warm --recorded` finds them in the recipe.
        let mut recipe = recipe.clone();
        recipe.add_launches(launches);
        cache.record(&recipe, description.recipe);
    }
}

struct Application<'a> {
    cache: &'a Cache,
    launches: Launches,
}

impl Application<'_> {
    /// Whether work is worth queueing. The first call for an identity resumes what others have left.
    fn may_have_workers(&self, identity: &Identity) -> bool {
        let Some(root) = self.cache.root() else { return false };
        let config = self.cache.config();
        if !launcher::is_allowed(config) {
            return false;
        }
        let place = (root.dir().to_owned(), identity.digest());
        if let Some(started) = locked(&QUEUES).get(&place) {
            return *started != Started::Unavailable;
        }
        let is_available = !launcher::executables(config).is_empty();
        locked(&QUEUES)
            .insert(place, if is_available { Started::AtWork } else { Started::Unavailable });
        if !is_available {
            return false;
        }
        spool::tell(|| [Notice::Cache(root.dir().into())]);
        let jobs = Queue(root).list();
        let mut own = jobs.iter().filter(|job| job.description.identity == *identity);
        !own.any(|job| job.stage() == Stage::Pending)
            || self.start(identity) != Started::Unavailable
    }

    fn start(&self, identity: &Identity) -> Started {
        let started = launcher::start(self.cache, identity);
        if let Some(root) = self.cache.root() {
            locked(&QUEUES).insert((root.dir().to_owned(), identity.digest()), started);
        }
        started
    }

    /// Adds to the job for an entry whose recipe is recorded. Says whether a supervisor has it.
    fn enqueue(&self, description: &Description, urgency: Urgency, more: Option<Note>) -> bool {
        let Some(root) = self.cache.root() else { return false };
        let mut notes = vec![Note::Application(Process::this())];
        if self.cache.config().finish == Finish::After && urgency == Urgency::Usual {
            notes.push(Note::After(Process::this()));
        }
        if let Some(dir) = self.dir_to_watch(&description.identity) {
            notes.push(Note::Watch(Process::this(), dir.into()));
        }
        notes.extend(more);
        if Queue(root).add(description, &notes).is_err() {
            return false;
        }
        self.follow(description, None);
        self.start(&description.identity) == Started::AtWork
    }

    /// The driver's cache, if it is the only place that shows launches which matter.
    fn dir_to_watch(&self, identity: &Identity) -> Option<PathBuf> {
        let vendor = drivers::of(identity);
        if self.launches == Launches::Reported || !vendor.uses_launches(identity) {
            return None;
        }
        std::path::absolute(vendor.cache()?.dir()?).ok()
    }

    /// Queues what the entry that a build loaded or stored still lacks.
    fn follow_up(&self, recipe: &Recipe, served: &Served) {
        let (Some(entry), None) = (&served.entry, &served.fault) else { return };
        let meta = entry.meta();
        if !self.may_have_workers(&served.identity) {
            return;
        }
        let Some(description) = &served.description(recipe) else { return };

        let watch = self.watch(entry);
        let mut lacking = BTreeSet::new();
        if drivers::of(&served.identity).uses_launches(&served.identity) {
            lacking
                .extend(recipe.launches.iter().filter(|it| it.is_new_to(&meta.launches)).cloned());
            lacking.extend(watch.iter().flat_map(|watch| watch()));
        }
        let is_unfinished = meta.state == State::Plain || !lacking.is_empty();
        let has_failed = || {
            let job = self.cache.root().and_then(|root| Queue(root).get(description.key()));
            job.is_some_and(|job| matches!(job.stage(), Stage::Failed(_)))
        };
        if is_unfinished
            && entry::can_be_finished(entry, recipe, self.cache.config())
            && !has_failed()
            && self.cache.record(recipe, description.recipe)
        {
            self.enqueue(
                description,
                Urgency::Usual,
                Some(Note::Launches(Vec::from_iter(lacking))),
            );
        } else if let Some(watch) = watch {
            self.follow(description, Some((recipe.clone(), watch)));
        }
    }

    fn watch(&self, entry: &Entry) -> Option<LaunchWatch> {
        let identity = &entry.meta().description.identity;
        drivers::of(identity).watch_launches(entry, &self.dir_to_watch(identity)?)
    }

    fn follow(&self, description: &Description, watch: Option<(Recipe, LaunchWatch)>) {
        static AT_EXIT: Once = Once::new();
        if self.launches == Launches::Unseen {
            AT_EXIT.call_once(|| background::at_exit(hand_over_at_exit));
        }
        let new = Followed {
            cache: self.cache.clone(),
            description: description.clone(),
            launches: self.launches,
            watch,
        };
        let mut followed = locked(&FOLLOWED);
        followed.retain(|old| !(old.is_in(self.cache) && old.description == *description));
        followed.push_front(Arc::new(new));
        followed.truncate(MAX_FOLLOWED);
    }
}

impl Workers for Application<'_> {
    fn hand_over(&self, description: &Description, urgency: Urgency) -> bool {
        self.may_have_workers(&description.identity) && self.enqueue(description, urgency, None)
    }

    fn are_making(&self, key: Key, identity: &Identity) -> bool {
        let Some(queue) = self.cache.root().map(|root| Queue(root)) else { return false };
        if self.cache.config().mode == Mode::Refresh {
            return false;
        }
        // This resumes the job, if its supervisor was killed before this process began.
        self.may_have_workers(identity);
        let is_pending =
            queue.get(key).is_some_and(|job| job.stage() == Stage::Pending && !job.is_done());
        is_pending && queue.has_worker(identity)
    }

    fn compile_ahead(&self, identity: &Identity, recipes: Vec<Key>) {
        let Some(queue) = self.cache.root().map(|root| Queue(root)) else { return };
        if plans::most_workers(identity) == 0 || !self.may_have_workers(identity) {
            return;
        }
        let plan = Plan {
            application: Process::this(),
            identity: identity.clone(),
            recipes: recipes.into(),
        };
        if queue.add_plan(&plan).is_ok() && self.start(identity) != Started::AtWork {
            queue.take_plans(Key(identity.digest()));
        }
    }
}

impl Followed {
    fn is_in(&self, cache: &Cache) -> bool {
        self.cache.root().map(|root| root.dir()) == cache.root().map(|root| root.dir())
    }

    /// Queues the launches that have been made since its build, or wakes the job that looks for them.
    fn hand_over(&self) {
        let application = Application { cache: &self.cache, launches: self.launches };
        let description = &self.description;
        match &self.watch {
            Some((recipe, watch)) => {
                let launches = Vec::from_iter(watch());
                if !launches.is_empty() && self.cache.record(recipe, description.recipe) {
                    application.enqueue(
                        description,
                        Urgency::Usual,
                        Some(Note::Launches(launches)),
                    );
                }
            }
            None => {
                let job = self.cache.root().and_then(|root| Queue(root).get(description.key()));
                if job.is_some_and(|job| job.stage() == Stage::Watched) {
                    application.enqueue(description, Urgency::Usual, None);
                }
            }
        }
    }
}

/// Hands over the launches of all that this process has built.
fn hand_over_all() {
    // After `fork`, the thread that holds the lock may not exist, so it is not waited for.
    let followed = FOLLOWED.try_lock().map(|all| all.clone()).unwrap_or_default();
    followed.iter().for_each(|followed| followed.hand_over());
}

extern "C" fn hand_over_at_exit() {
    let _quiet = QuietWrites::start();
    let _ = std::panic::catch_unwind(hand_over_all);
}

/// Waits until this process's jobs in `cache` have been done, or can't be.
pub fn wait_for_own_jobs(cache: &Cache) {
    let Some(root) = cache.root() else { return };
    let own =
        || -> Vec<_> { locked(&FOLLOWED).iter().filter(|it| it.is_in(cache)).cloned().collect() };
    let wait = || {
        let keys = own().into_iter().map(|followed| followed.description.key());
        let keys: Vec<_> = keys.filter(|key| Queue(root).has(*key)).collect();
        for key in &keys {
            let _ = Queue(root).amend(*key, &[Note::Released(Process::this())]);
        }
        Waiter::new(cache, keys, Absent::Start).wait();
    };
    // Launches can be looked for only once the entry is there.
    wait();
    own().iter().for_each(|followed| followed.hand_over());
    wait();
}
