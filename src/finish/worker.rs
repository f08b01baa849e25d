//! The child process that does tasks, one after another.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use std::{env, fs, io};

use opencl3::context::Context;
use serde::{Deserialize, Serialize};

use super::{Done, Goal, Origin, Task, origin};
use crate::base::error::{Error, IoContext, Result};
use crate::cache::{Cache, Served, Storing};
use crate::drivers::real::ClDriver;
use crate::drivers::vendor::Unfinished;
use crate::finish::report::{Row, Verdict};
use crate::object::entry::State;
use crate::object::envelope::{decode, encode};
use crate::opencl;
use crate::opencl::DeviceInfo;
use crate::recipe::Recipe;

/// The hidden subcommand that calls [`run`].
pub const COMMAND: &str = "worker";

pub(super) const ORDER: &str = "order";
pub(super) const RESULT: &str = "result";
pub(super) const POCL_CACHE: &str = "pocl";
const HEADERS: &str = "headers";

/// Compilers keep some memory for every program, so a worker ends after this many.
const MAX_COMPILES: u32 = 32;

/// What a worker is told.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub task: Task,
    pub goal: Goal,
    pub pocl_cache: Option<OsString>,
}

/// Carries out the order in the directory `desk` for each line on stdin, and leaves the result
/// there. Drivers write to stdout and stderr, so neither can carry it.
pub fn run(cache: &Cache, desk: &Path) -> Result<()> {
    crate::sys::die_with_parent();
    let (home, mut device, mut compiles) = (env::current_dir().ok(), None, 0);
    let [order, result, part] = [ORDER, RESULT, "result.part"].map(|name| desk.join(name));
    for _ in io::stdin().lines().map_while(Result::ok) {
        let order: Order = decode(&fs::read(&order).at("read", &order)?)
            .map_err(|it| Error::invalid(order.display(), it))?;
        let start = Instant::now();
        let done =
            Device::open(&mut device, &order.task).and_then(|it| work(cache, &order, it, desk));
        let mut done = done.unwrap_or_else(|error| failure(&order.task, &error, start));
        if done.row.outcome != Verdict::Failed && done.warning.is_none() {
            done.warning = cache.fault().map(str::to_owned);
        }
        done.remote_given_up = cache.remote_is_given_up();
        let loaded_only = done.row.outcome == Verdict::Hit && !done.finished;
        compiles += u32::from(order.goal != Goal::Check && !loaded_only);
        // After a failure, the driver's state is not to be trusted.
        done.worker_is_spent = done.row.outcome == Verdict::Failed
            || compiles >= MAX_COMPILES
            || crate::drivers::KNOWN.iter().any(|it| it.has_spent_the_process())
            || tidy(desk, home.as_deref()).is_err();
        fs::write(&part, encode(&done))
            .and_then(|()| fs::rename(&part, &result))
            .at("write", desk)?;
    }
    Ok(())
}

/// Leaves nothing of one task for the next to find.
fn tidy(desk: &Path, home: Option<&Path>) -> io::Result<()> {
    if env::current_dir().ok().as_deref() != home {
        env::set_current_dir(home.ok_or(io::ErrorKind::NotFound)?)?;
    }
    let pocl_dirs = fs::read_dir(desk.join(POCL_CACHE)).into_iter().flatten().flatten();
    let dirs = pocl_dirs.map(|it| it.path()).chain([desk.join(HEADERS)]);
    dirs.filter(|it| it.is_dir()).try_for_each(fs::remove_dir_all)
}

fn failure(task: &Task, error: &Error, start: Instant) -> Done {
    match error {
        Error::Build { code, logs } => Done {
            log: logs.iter().map(|it| it.log.as_str()).collect(),
            ..Done::failed(task, format!("the build failed: {code}"), start.elapsed())
        },
        _ => Done::failed(task, error, start.elapsed()),
    }
}

/// The device that all of a worker's tasks are for.
struct Device {
    info: DeviceInfo,
    context: Context,
}

impl Device {
    fn open<'a>(opened: &'a mut Option<Self>, task: &Task) -> Result<&'a Self> {
        if let Some(device) = opened {
            return Ok(device);
        }
        let info = opencl::devices()?.into_iter().nth(task.device);
        let info = info.filter(|it| it.name == task.device_name);
        let info = info.ok_or_else(|| Error::invalid(&task.device_name, "the device has gone"))?;
        Ok(opened.insert(Self { context: info.context()?, info }))
    }
}

fn work(cache: &Cache, order: &Order, device: &Device, desk: &Path) -> Result<Done> {
    let (task, Device { info, context }) = (&order.task, device);
    let driver = ClDriver::new(opencl::raw_context(context)?);
    let device = opencl::in_context(context, context.devices())?[0];

    let start = Instant::now();
    let mut recipe = origin::recipe(cache, task)?;
    if order.goal == Goal::Check {
        let served = cache.probe(&driver, &mut recipe, device);
        return Ok(described(task, &recipe, &served, start));
    }
    if let Origin::Recorded(_) = task.origin
        && let Err(why) =
            recipe.stage(&crate::drivers::identify(info)?.driver_options, &desk.join(HEADERS))
    {
        let served = cache.probe(&driver, &mut recipe, device);
        if served.outcome.is_hit() {
            return Ok(described(task, &recipe, &served, start));
        }
        return Err(Error::invalid("it can't be rebuilt from its recipe", why));
    }

    let build = cache.build(&driver, recipe, &[device], Storing::Now)?;
    let (mut recipe, served) = (build.recipe, &build.devices[0]);
    let log = if build.loaded { String::new() } else { build.program.log(device).log };
    let (mut fault, mut finished, mut warning) = (served.fault.clone(), false, None);
    if let (Some(entry), Some(key), None) = (&served.entry, served.recipe, &fault) {
        recipe.add_launches(cache.recipe(key).into_iter().flat_map(|known| known.launches));
        recipe.add_launches(entry.meta().launches.iter().cloned());
        if let Some(dir) = &order.pocl_cache {
            recipe.add_launches(
                crate::drivers::of(&served.identity).launches_seen(entry, dir.as_ref()),
            );
        }
        let artifact = &entry.artifact().map_err(|why| Error::store(&task.name, why))?;
        let job = Unfinished {
            context,
            driver,
            device,
            recipe: &recipe,
            entry,
            artifact,
            config: cache.config(),
        };
        if let Some(new) = super::entry::finish(&job).map(Arc::new) {
            cache.record(&recipe, key);
            finished = new.binary() != entry.binary();
            if let State::Kept(why) = &new.meta().state {
                warning = Some(format!("{} is cached, but not finished: {why}", task.name));
            }
            fault = cache.store(&new).err();
        }
        if let (Goal::Pin, Some(root)) = (order.goal, cache.root()) {
            root.pin(entry.key()).and_then(|()| root.pin(key))?;
        }
    }
    let mut done = Done {
        log: log.trim().to_owned(),
        finished,
        warning,
        ..described(task, &recipe, served, start)
    };
    if let Some(fault) = fault {
        (done.row.outcome, done.absent) = (Verdict::Failed, None);
        done.row.reason = Some(format!("it built, but was not stored: {fault}"));
    }
    Ok(done)
}

fn described(task: &Task, recipe: &Recipe, served: &Served, start: Instant) -> Done {
    Done {
        absent: served.absent(recipe),
        ..Done::new(Row::new(&task.name, served, start.elapsed()))
    }
}
