//! The child process that does jobs, one after another.

use std::path::Path;
use std::time::Instant;
use std::{env, fs, io};

use opencl3::context::Context;
use serde::{Deserialize, Serialize};

use super::report::Verdict;
use super::{Done, Goal, Job, Trouble, entry};
use crate::base::error::{Error, IoContext, Result};
use crate::cache::Cache;
use crate::drivers::vendor::Vendor;
use crate::object::envelope::{decode, encode};
use crate::{drivers, opencl, sys};

pub(super) const ORDER: &str = "order";
pub(super) const RESULT: &str = "result";
pub(super) const DRIVER_CACHE: &str = "driver";
const HEADERS: &str = "headers";

/// Compilers keep some memory for every program, so a worker ends after this many.
const MAX_COMPILES: u32 = 32;

/// What a worker is told.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Order {
    pub job: Job,
    pub goal: Goal,
}

/// Carries out the order in `dir` for each line on stdin, and leaves the result there. Drivers
/// write to stdout and stderr, so neither can carry it.
pub(super) fn run(cache: &Cache, dir: &Path) -> Result<()> {
    sys::die_with_parent();
    // A compiler's crash is expected, and must leave nothing in the application's directory.
    sys::leave_no_core();
    let home = env::current_dir().ok();
    let mut context = None;
    let mut compiles = 0;
    for _ in io::stdin().lines().map_while(Result::ok) {
        let order = fs::read(dir.join(ORDER)).at("read", dir)?;
        let order: Order = decode(&order).map_err(|why| Error::invalid(dir.display(), why))?;
        let mut done = carry_out(cache, &order, &mut context, dir);

        if done.row.outcome != Verdict::Failed {
            done.warning = cache.fault().map(str::to_owned);
        }
        done.remote_given_up = cache.tiers().remote_is_given_up();
        let only_loaded = done.row.outcome == Verdict::Hit && !done.finished;
        let finishes = order.goal != Goal::Check;
        if finishes && !only_loaded {
            compiles += 1;
        }
        let vendor = drivers::of(&order.job.identity);
        done.needs_new_worker |= compiles >= MAX_COMPILES
            || (finishes && vendor.needs_new_process(&order.job.identity))
            || tidy(dir, home.as_deref(), vendor).is_err();

        let part = dir.join("result.part");
        fs::write(&part, encode(&done)).at("write", dir)?;
        sys::rename(&part, &dir.join(RESULT)).at("write", dir)?;
    }
    Ok(())
}

/// All of a worker's jobs are for one device, so the first one's `context` is kept.
fn carry_out(cache: &Cache, order: &Order, context: &mut Option<Context>, dir: &Path) -> Done {
    let start = Instant::now();
    let failed = |error: Error| match error {
        Error::Build { code, logs } => Done {
            log: logs.iter().map(|it| it.log.as_str()).collect(),
            ..Done::failed(&order.job, format!("the build failed: {code}"), start.elapsed())
        },
        other => Done::failed(&order.job, other, start.elapsed()),
    };
    let context = match context {
        Some(context) => context,
        None => match open(&order.job, cache) {
            Err(Error::NoDevice) => {
                let reason = "the worker sees no such device";
                return Done::failed(&order.job, reason, start.elapsed())
                    .because(Trouble::NoDevice);
            }
            Err(error) => return failed(error),
            Ok(opened) => context.insert(opened),
        },
    };
    entry::make(cache, order, context, &dir.join(HEADERS)).unwrap_or_else(failed)
}

/// A context for a device with the job's identity, made with the driver's start-up files.
fn open(job: &Job, cache: &Cache) -> Result<Context> {
    let mut devices = opencl::devices()?;
    devices.retain(|device| job.device.is_none_or(|index| index == device.index));
    devices.retain(|device| {
        let identity = drivers::identify_with(device, cache.config());
        identity.is_ok_and(|it| it == job.identity)
    });
    let first = devices.first().ok_or(Error::NoDevice)?;
    cache.restore_startup_files(first.raw()?);
    let context = opencl::context_for(std::slice::from_ref(first))?;
    cache.keep_startup_files(&job.identity);
    drivers::of(&job.identity).start_worker(&job.identity);
    Ok(context)
}

/// Leaves nothing of one job that the next could run, or include.
fn tidy(dir: &Path, home: Option<&Path>, vendor: &dyn Vendor) -> io::Result<()> {
    if env::current_dir().ok().as_deref() != home {
        env::set_current_dir(home.ok_or(io::ErrorKind::NotFound)?)?;
    }
    let mut dirs = vec![dir.join(HEADERS)];
    if vendor.facts().cache.is_some_and(|cache| cache.runs_code) {
        let cached = fs::read_dir(dir.join(DRIVER_CACHE)).into_iter().flatten().flatten();
        dirs.extend(cached.map(|it| it.path()));
    }
    dirs.iter().filter(|it| it.is_dir()).try_for_each(fs::remove_dir_all)
}
