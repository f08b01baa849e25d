//! One job, in a worker: builds the program unless it is cached, then finishes its entry.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use opencl3::context::Context;

use super::rebuild::Rebuild;
use super::report::{Row, Verdict};
use super::worker::Order;
use super::{Done, Goal, Origin, Shortfall, origin};
use crate::base::error::{Error, Result};
use crate::cache::{Cache, Served, Storing};
use crate::config::Config;
use crate::drivers::real::ClDriver;
use crate::drivers::vendor::{Finishing, Target, Unfinished};
use crate::object::entry::{Entry, Meta, State};
use crate::recipe::{Recipe, Step};
use crate::{drivers, opencl};

/// Carries out `order`. Headers that have gone from where they were are written below `scratch`.
pub(super) fn make(
    cache: &Cache,
    order: &Order,
    context: &Context,
    scratch: &Path,
) -> Result<Done> {
    let job = &order.job;
    let driver = ClDriver::new(opencl::raw_context(context)?);
    let device = opencl::in_context(context, context.devices())?[0];
    let start = Instant::now();
    let described = |recipe: &Recipe, served: &Served| Done {
        absent: served.absent(recipe),
        log: served.entry.as_deref().map(log_of).unwrap_or_default(),
        ..Done::new(Row::new(&job.name, served, start.elapsed()))
    };

    let mut recipe = origin::recipe(cache, job)?;
    if order.goal == Goal::Check {
        let served = cache.probe(&driver, &mut recipe, device);
        let mut done = described(&recipe, &served);
        if let Some(entry) = &served.entry {
            add_known_launches(cache, entry, &mut recipe);
            done.shortfalls = shortfalls(cache, order, entry, &recipe);
        }
        return Ok(done);
    }
    let storing = if order.goal == Goal::Left { Storing::ForJob } else { Storing::Warming };
    let build = match job.origin {
        Origin::Files { .. } => cache.build(&driver, recipe, &[device], storing),
        Origin::Recorded(_) => {
            let compiler = &drivers::compiler(&job.identity);
            Rebuild { cache, driver, device, compiler, storing }.run(&recipe, scratch)
        }
    };
    let build = build.inspect_err(|error| {
        if storing == Storing::Warming {
            cache.tiers().note_failure(&job.name, error);
        }
    })?;
    let mut recipe = build.recipe;
    let served = &build.devices[0];
    let mut done = described(&recipe, served);
    if !build.loaded {
        done.log = build.program.log(device).log.trim().to_owned();
    }

    let mut fault = served.fault.clone();
    if let (Some(entry), Some(key), None) = (&served.entry, served.recipe, &fault) {
        add_known_launches(cache, entry, &mut recipe);
        let artifact = &entry.artifact().map_err(|why| Error::store(&job.name, why))?;
        let (identity, config) = (&served.identity, cache.config());
        let target = Target { driver, device, recipe: &recipe, identity, config };
        let finished = finish(&Unfinished { target, context, entry, artifact })?.map(Arc::new);
        done.shortfalls = shortfalls(cache, order, finished.as_ref().unwrap_or(entry), &recipe);
        if let Some(new) = finished {
            cache.tiers().record(&recipe, key);
            fault = cache.tiers().store(&new).err();
            let is_newly_finished =
                new.meta().state == State::Finished && entry.meta().state != State::Finished;
            done.finished = is_newly_finished || new.binary() != entry.binary();
        }
        if let (Goal::Pin, Some(root)) = (order.goal, cache.tiers().root()) {
            root.pin(entry.key())?;
            root.pin(key)?;
        }
    }
    done.row.millis = Row::new(&job.name, served, start.elapsed()).millis;
    if let Some(fault) = fault {
        done.row.outcome = Verdict::Failed;
        done.row.reason = Some(format!("it built, but was not stored: {fault}"));
        done.absent = None;
        done.needs_new_worker = true;
    }
    Ok(done)
}

fn log_of(entry: &Entry) -> String {
    String::from_utf8_lossy(entry.log()).trim_end_matches('\0').trim().to_owned()
}

/// A mistyped kernel's launch stays on record, so it counts only while the job itself names it.
fn shortfalls(cache: &Cache, order: &Order, entry: &Entry, recipe: &Recipe) -> Vec<Shortfall> {
    let asked = match &order.job.origin {
        Origin::Files { launches, .. } => &launches[..],
        Origin::Recorded(_) => &[],
    };
    let mut found = Shortfall::of(entry, recipe, cache.config());
    found.retain(|shortfall| match shortfall {
        Shortfall::NoSuchKernel(name) => asked.iter().any(|launch| launch.kernel() == name),
        _ => true,
    });
    found
}

/// Adds those of the entry, and of the recorded recipe.
fn add_known_launches(cache: &Cache, entry: &Entry, recipe: &mut Recipe) {
    let meta = entry.meta();
    recipe.add_launches(meta.launches.iter().cloned());
    if let Some(recorded) = cache.tiers().recipe(meta.description.recipe) {
        recipe.add_launches(recorded.launches);
    }
}

/// Whether a worker could make `entry`'s binary better than the driver's own.
pub(super) fn can_be_finished(entry: &Entry, recipe: &Recipe, config: &Config) -> bool {
    let identity = &entry.meta().description.identity;
    drivers::of(identity).finishes(identity, config)
        && matches!(recipe.step, Step::Build)
        && entry.answers().is_ok_and(|answers| !answers.kernels.is_empty())
}

/// The finished entry, unless this one is as finished as it can be.
fn finish(job: &Unfinished) -> Result<Option<Entry>> {
    let Target { recipe, identity, config, .. } = job.target;
    let meta = job.entry.meta();
    let vendor = drivers::of(identity);
    let has_new_launches =
        vendor.uses_launches(identity) && !recipe.launches.is_subset(&meta.launches);
    let has_work = meta.state != State::Finished || has_new_launches;
    if !has_work || !can_be_finished(job.entry, recipe, config) {
        return Ok(None);
    }
    let (state, artifact) = match vendor.finish(job)? {
        Finishing::Done(artifact) => (State::Finished, artifact),
        Finishing::NotNeeded => (meta.state.clone(), job.artifact.clone()),
        Finishing::Kept(why) => (State::Kept(why), job.artifact.clone()),
    };
    let meta = Meta { state, launches: recipe.launches.clone(), ..meta.clone() };
    Ok(Entry::new(&meta, &artifact).ok())
}
