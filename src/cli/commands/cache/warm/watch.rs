//! `cache warm --watch`: follows a remote's recipes, and builds them for this machine's devices.
//!
//! ```text
//! each round:  list the recipes -> fetch those that are due -> a job for each device -> push
//! ```
//!
//! A job asks the remote before it compiles, so it is the job that finds out whether there is an
//! entry, and whether that is trusted, finished and loads.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::batch::{Warmer, entry_of};
use crate::base::error::{Error, Result};
use crate::base::key::Key;
use crate::base::text::one_line;
use crate::cli::commands::output::err;
use crate::cli::commands::settings;
use crate::cli::transfer;
use crate::cli::warm::schedule::{Schedule, WarmResult};
use crate::cli::warm::{self, GLANCE, StoppableRemote};
use crate::finish::report::Verdict;
use crate::finish::{Done, Job, Origin, Program, Trouble};
use crate::object::merge::{self, OnTie};
use crate::object::{Kind, ObjectId};
use crate::opencl::{DeviceInfo, Selector};

/// How many recipes are fetched before they are built. More might evict each other.
const BATCH: usize = 64;

/// The entries are for every kind of node, and many, so they are listed once in this many rounds.
const ROUNDS_BETWEEN_AUDITS: u32 = 30;

/// However large the remote, a pause is this many times as long as listing it took.
const PAUSE_PER_LISTING: u32 = 10;

/// Runs until it is stopped. Only a fault of this machine ends it sooner.
pub fn run(warmer: &Warmer, remote: &StoppableRemote) -> Result<()> {
    let (config, fleet) = (warmer.cache.config(), &warmer.args.fleet);
    let has_trusted_keys = !config.trusted_keys.is_empty();
    if !has_trusted_keys && !fleet.allow_untrusted {
        let problem = "it is not set, so --watch would compile what anyone writes to the remote; \
                       set it, or give --allow-untrusted";
        return Err(Error::invalid("CLSTASH_TRUSTED_KEYS", problem));
    }
    if has_trusted_keys && fleet.push && config.signing_key.is_none() {
        err!(
            "clstash: warning: CLSTASH_SIGNING_KEY is not set, so machines with trusted keys will \
             refuse what is pushed"
        );
    }
    let devices = Selector::any_of(&warmer.args.device)?;
    Watcher { warmer, remote, devices, schedule: Schedule::default() }.run()
}

struct Watcher<'a> {
    warmer: &'a Warmer<'a>,
    remote: &'a StoppableRemote,
    devices: Vec<DeviceInfo>,
    schedule: Schedule,
}

impl Watcher<'_> {
    fn run(&mut self) -> Result<()> {
        let fleet = &self.warmer.args.fleet;
        err!("clstash: watching {}, every {:?}", self.remote, fleet.interval);
        let mut outage = None;
        let mut since_audit = 0;
        while !self.warmer.is_stopped() {
            // A remote that was away may have come back with less.
            let audits = fleet.push && (outage.is_some() || since_audit >= ROUNDS_BETWEEN_AUDITS);
            let mut pause = fleet.interval;
            let started = Instant::now();
            match self.start_round(audits) {
                Ok(()) => {
                    pause = pause.max(started.elapsed() * PAUSE_PER_LISTING);
                    since_audit = if audits { 1 } else { since_audit.saturating_add(1) };
                    if outage.take().is_some() {
                        err!("clstash: {} answers again", self.remote);
                    }
                    self.catch_up()?;
                }
                Err(_) if self.warmer.is_stopped() => {}
                Err(error) => {
                    let why = error.to_string();
                    if outage.as_ref() != Some(&why) {
                        err!("clstash: warning: {why}; it will be asked again");
                    }
                    outage = Some(why);
                }
            }
            self.sleep(pause);
        }
        err!("clstash: stopped");
        Ok(())
    }

    fn sleep(&self, pause: Duration) {
        let started = Instant::now();
        while started.elapsed() < pause && !self.warmer.is_stopped() {
            std::thread::sleep(GLANCE);
        }
    }

    /// With `audits`, also looks for entries that the remote has lost.
    fn start_round(&mut self, audits: bool) -> Result<()> {
        let recipes = self.remote.list(Kind::Recipe)?;
        if audits {
            let entries = self.remote.list(Kind::Entry)?;
            self.schedule.keep_only_entries(&entries.iter().map(|entry| entry.id.key).collect());
        }
        let shard = self.warmer.args.fleet.shard;
        let ours = recipes.iter().filter(|recipe| shard.has_recipe(recipe.id.key));
        self.schedule.next_round(ours.map(|recipe| (recipe.id.key, recipe.size)));
        Ok(())
    }

    /// Builds the recipes that are due, until the remote fails to give one.
    fn catch_up(&mut self) -> Result<()> {
        let mut programs = Vec::new();
        for key in self.schedule.due() {
            let fetched = self.remote.get(ObjectId::recipe(key));
            if self.warmer.is_stopped() {
                return Ok(());
            }
            let may_be_down = fetched.is_err();
            match fetched.map_err(|error| error.to_string()).and_then(|it| self.take(key, it)) {
                Ok(program) => programs.push(program),
                Err(why) => {
                    if !self.schedule.was_put_off(key) {
                        err!("clstash: passing over the recipe {key:.12}: {}", one_line(&why));
                    }
                    self.schedule.settle(key, WarmResult::PutOff);
                }
            }
            if may_be_down {
                break;
            }
            if programs.len() == BATCH {
                self.build(&std::mem::take(&mut programs))?;
            }
        }
        if programs.is_empty() { Ok(()) } else { self.build(&programs) }
    }

    /// Records a recipe from the remote, where a worker will find it, if it is sound and trusted.
    fn take(&self, key: Key, fetched: Option<Vec<u8>>) -> Result<Program, String> {
        let cache = self.warmer.cache;
        let id = ObjectId::recipe(key);
        let new = fetched.ok_or("it has gone")?;
        let new = cache.tiers().trust().admit(id, new).map_err(transfer::reason)?;

        let store = settings::local(cache).map_err(|error| error.to_string())?.1;
        let old = cache.tiers().recipe(key).and(store.get(id).ok().flatten());
        let wins = |old: Vec<u8>| {
            merge::winner(cache.tiers().trust(), id, &new, &old).replaces(OnTie::Replace)
        };
        if old.is_none_or(wins) {
            store.put(id, &new).map_err(|error| error.to_string())?;
        }
        Ok(warm::program_of(cache, key))
    }

    fn build(&mut self, programs: &[Program]) -> Result<()> {
        let jobs = Job::for_each(programs, &self.devices, self.warmer.cache.config())?;
        let (results, summary) = self.warmer.run(&jobs)?;
        if self.warmer.is_stopped() {
            return Ok(());
        }
        if results.iter().any(|done| done.trouble == Some(Trouble::NoDevice)) {
            let problem = "a device or its driver has changed since this started; start it again";
            return Err(Error::store("--watch", problem));
        }

        let refused = summary.pushed.map(|tally| tally.refused).unwrap_or_default();
        let is_unsent =
            |key: &Key| refused.iter().any(|it| it.object == ObjectId::entry(*key).to_string());
        let mut by_recipe = BTreeMap::<Key, Vec<&Done>>::new();
        for (job, done) in jobs.iter().zip(&results) {
            if let Origin::Recorded(key) = job.origin {
                by_recipe.entry(key).or_default().push(done);
            }
        }
        for (recipe, results) in by_recipe {
            let entries = Vec::from_iter(results.iter().filter_map(|done| entry_of(done)));
            if results.iter().any(|done| done.row.outcome == Verdict::Failed) {
                if self.schedule.settle(recipe, WarmResult::Failed).is_none() {
                    err!("clstash: giving up on {}", one_line(&results[0].row.name));
                }
            } else if entries.iter().any(is_unsent) {
                self.schedule.settle(recipe, WarmResult::PutOff);
            } else {
                self.schedule.settle(recipe, WarmResult::Warm(entries));
            }
        }
        Ok(())
    }
}
