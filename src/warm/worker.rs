//! The child process that does one task.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{Done, Goal, Origin, Task};
use crate::cache::{Cache, Served, Storing};
use crate::entry::State;
use crate::envelope::{decode, encode};
use crate::error::{Error, IoContext, Result};
use crate::explain::Description;
use crate::opencl;
use crate::opencl::driver::ClDriver;
use crate::opencl::finish::Unfinished;
use crate::outcome::{MissReason, Outcome};
use crate::recipe::{self, Code, Options, Recipe, Step};
use crate::report::{Row, Verdict};

/// The hidden subcommand that calls [`run`].
pub const COMMAND: &str = "worker";

pub(super) const ORDER: &str = "order";
pub(super) const RESULT: &str = "result";

const SPIRV_MAGIC: u32 = 0x0723_0203;

/// What a worker is told.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub task: Task,
    pub goal: Goal,
    pub pocl_cache: Option<OsString>,
}

/// Carries out the order in the directory `desk`, and leaves the result there. Drivers write to
/// stdout and stderr, so neither can carry it.
pub fn run(cache: &Cache, desk: &Path) -> Result<()> {
    crate::os::die_with_parent();
    let (order, result) = (desk.join(ORDER), desk.join(RESULT));
    let order: Order = decode(&fs::read(&order).at("read", &order)?)
        .map_err(|it| Error::invalid(order.display(), it))?;
    let start = Instant::now();
    let mut done = work(cache, &order, desk).unwrap_or_else(|error| match &error {
        Error::Build { code, logs } => Done {
            log: logs.iter().map(|it| it.log.as_str()).collect(),
            ..Done::failed(&order.task, format!("the build failed: {code}"), start.elapsed())
        },
        _ => Done::failed(&order.task, error, start.elapsed()),
    });
    if done.row.outcome != Verdict::Failed && done.warning.is_none() {
        done.warning = cache.fault().map(str::to_owned);
    }
    done.remote_given_up = cache.tiers().remote_is_given_up();
    fs::write(&result, encode(&done)).at("write", &result)
}

fn work(cache: &Cache, order: &Order, desk: &Path) -> Result<Done> {
    let task = &order.task;
    let info =
        opencl::devices()?.into_iter().nth(task.device).filter(|it| it.name == task.device_name);
    let info = info.ok_or_else(|| Error::invalid(&task.device_name, "the device has gone"))?;
    let context = info.context()?;
    let driver = ClDriver::new(opencl::raw_context(&context)?);
    let device = opencl::in_context(&context, context.devices())?[0];

    let start = Instant::now();
    let mut recipe = recipe(cache, task)?;
    if order.goal == Goal::Check {
        let served = cache.probe(&driver, &mut recipe, device);
        return Ok(described(task, &recipe, &served, start));
    }
    if let Origin::Recorded(_) = task.origin
        && let Err(why) =
            recipe.stage(&opencl::identify(&info)?.driver_options, &desk.join("headers"))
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
        let tiers = cache.tiers();
        recipe.add_launches(tiers.recipe(key).into_iter().flat_map(|known| known.launches));
        let pocl_cache = order.pocl_cache.as_ref().map(Path::new);
        let job = Unfinished { context: &context, driver, device, entry, pocl_cache };
        if let Some(new) = job.finish(&mut recipe, cache.config()).map(Arc::new) {
            tiers.record(&recipe, key);
            finished = new.binary() != entry.binary();
            if let State::Kept(why) = &new.meta().state {
                warning = Some(format!("{} is cached, but not finished: {why}", task.name));
            }
            fault = tiers.store(&new).err();
        }
        if let (Goal::Pin, Some(root)) = (order.goal, tiers.root()) {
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
    let key = served.recipe.filter(|_| served.outcome == Outcome::Miss(MissReason::Absent));
    let absent = key.map(|key| Description::new(recipe, key, &served.identity));
    Done { absent, ..Done::new(Row::new(&task.name, served, start.elapsed())) }
}

/// The same recipe that an application's builder makes from these files and options.
fn recipe(cache: &Cache, task: &Task) -> Result<Recipe> {
    let (paths, directory, options, launches) = match &task.origin {
        Origin::Files { paths, directory, options, launches } => {
            (paths, directory, options, launches)
        }
        Origin::Recorded(key) => {
            let gone = "its recipe is damaged, evicted, or from elsewhere with no trusted \
                        signature; `clstash cache verify` finds damage";
            return cache.tiers().recipe(*key).ok_or_else(|| Error::store(&task.name, gone));
        }
    };
    if let Some(directory) = directory {
        std::env::set_current_dir(directory).at("enter", directory)?;
    }
    let mut text = Vec::new();
    for path in paths {
        text.extend(recipe::without_bom(&recipe::read_file(path.as_ref())?));
    }
    let code = if text.starts_with(&SPIRV_MAGIC.to_ne_bytes()) {
        Code::Il { module: text, constants: Default::default() }
    } else {
        Code::Source(text)
    };
    let mut recipe = Recipe::new(code, Step::Build, options.clone());
    if let (None, Some(beside)) = (directory, paths.first().and_then(|it| Path::new(it).parent()))
        && needs_headers_from(beside, &recipe)
    {
        // Not `-I DIR`, since not every driver takes a path with spaces.
        std::env::set_current_dir(beside).at("enter", beside)?;
        recipe.options = Options::new([options.as_bytes(), b" -I ."].concat());
    }
    recipe.name.clone_from(&task.name);
    recipe.add_launches(launches.iter().cloned());
    Ok(recipe)
}

/// Whether `recipe` has no `-I`, finds none of its headers, and would find some in `dir`. Its key
/// with `dir` searched is the one that an application makes with any `-I` that finds them.
fn needs_headers_from(dir: &Path, recipe: &Recipe) -> bool {
    let mut scanned = recipe.clone();
    let searches = memchr::memmem::find(recipe.options.as_bytes(), b"-I").is_some();
    if searches || scanned.resolve(&Options::default()).is_err() {
        return false;
    }
    let sought = scanned.headers().map(|headers| headers.sought()).unwrap_or_default();
    sought.iter().all(|it| it.found.is_empty())
        && sought.iter().any(|it| dir.join(&it.name).is_file())
}
