//! Compiles and stores a kernel in one process, then loads and runs it in another.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Check, launch};
use crate::base::error::{Error, IoContext, Result};
use crate::base::log::LogLevel;
use crate::base::outcome::Outcome;
use crate::base::retry;
use crate::cache::Cache;
use crate::config::Config;
use crate::finish::spool;
use crate::opencl::DeviceInfo;
use crate::opencl::entry_points::loader_variables;
use crate::sys::Scratch;
use crate::sys::advice::TEMP_VARIABLE;
use crate::{drivers, opencl, sys};

/// The first argument of a process that makes one leg of the trip. The second is a device's index.
const ARGUMENT: &str = "clstash-round-trip";

/// What such a process prints before its build's outcome, once the kernel has run right.
const PASSED: &str = "clstash: the kernel has run, after a ";

const VALUE: u32 = 0xc157_a511;
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// In a process that was started for one leg of the trip, makes that and exits.
pub fn hook() {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_none_or(|first| first != ARGUMENT) {
        return;
    }
    sys::die_with_parent();
    let index = arguments.next().and_then(|it| it.to_str()?.parse().ok());
    match index.ok_or(Error::NoDevice).and_then(build_and_run) {
        Ok(outcome) => println!("{PASSED}{outcome}"),
        Err(error) => {
            eprintln!("clstash: {error}");
            std::process::exit(1);
        }
    }
    std::process::exit(0);
}

fn build_and_run(index: usize) -> Result<Outcome> {
    let cache = Cache::new(Config::from_parent()?)?;
    let device = opencl::devices()?.into_iter().nth(index).ok_or(Error::NoDevice)?;
    let (outcome, written) = launch::echo(&cache, &device.context()?, VALUE)?;
    if written != VALUE {
        return Err(Error::store(device.name, format!("the kernel gave {written}, not {VALUE}")));
    }
    Ok(outcome)
}

/// Uses a temporary cache, with the kind of store that `config` names.
pub(super) fn examine(device: &DeviceInfo, config: Option<&Config>) -> Check {
    let name = format!("round trip on device {}", device.index);
    let trip = match Trip::new(config) {
        Ok(trip) => trip,
        Err(error) => return Check::failed(name, error, format!("set {TEMP_VARIABLE}")),
    };
    let leg = |driver_cache| trip.leg(device, driver_cache, |_| {});
    if let Err(error) = leg("first") {
        let remedy = "mend any failure above, or reinstall the driver: this was a source build";
        return Check::failed(name, error, remedy);
    }
    let remedy = "upgrade the driver; until then, set CLSTASH_MODE=off for this device";
    match leg("second") {
        Ok(outcome) if outcome.starts_with("hit") => {
            Check::ok(name, "compiled, stored, loaded in a new process, and run")
        }
        Ok(outcome) => Check::failed(name, format!("the second build was a {outcome}"), remedy),
        Err(error) => Check::failed(name, format!("with the stored binary: {error}"), remedy),
    }
}

/// A temporary cache, and a directory for the processes that use it.
pub(super) struct Trip {
    pub config: Config,
    dir: Scratch,
}

impl Trip {
    pub fn new(like: Option<&Config>) -> Result<Self> {
        let dir = sys::temp_dirs().iter().find_map(|it| Scratch::new(it).ok());
        let dir =
            dir.ok_or_else(|| Error::store(TEMP_VARIABLE, "no directory can be made there"))?;
        let mut config = Config { dir: Some(dir.path().join("cache")), ..Config::default() };
        config.store = like.map_or(config.store, |like| like.store);
        config.log = Some(LogLevel::Warn);
        Ok(Self { config, dir })
    }

    /// Builds and runs the kernel in a new process, whose driver has the named cache. Gives the
    /// build's outcome, in words.
    pub fn leg(
        &self,
        device: &DeviceInfo,
        driver_cache: &str,
        adjust: impl FnOnce(&mut Command),
    ) -> Result<String> {
        let dir = self.dir.path();
        let executable = std::env::current_exe().at("find", "this executable")?;
        let log = dir.join("output");
        let output = File::create(&log).at("write", &log)?;
        let mut command = Command::new(&executable);
        command.args([ARGUMENT, &device.index.to_string()]);
        command.envs(self.config.variables()).envs(loader_variables()).env(spool::SWITCH, "off");
        command.stdin(Stdio::null()).stdout(output.try_clone().at("write", &log)?).stderr(output);
        // The driver's own cache would hide a binary that is not whole.
        if let Some(cache) = &drivers::of(&drivers::identify(device)?).facts().cache
            && (!cache.runs_code || sys::allows_execution(dir))
        {
            command.env(cache.variable, dir.join(driver_cache));
        }
        adjust(&mut command);
        let mut child = sys::in_own_group(&mut command).spawn().at("start", &executable)?;
        let start = Instant::now();
        if retry::poll(TIME_LIMIT, || child.try_wait().transpose()).is_none() {
            sys::kill_group(&child);
        }
        let status = child.wait().at("wait for", &executable)?;

        let printed = String::from_utf8_lossy(&fs::read(&log).unwrap_or_default()).into_owned();
        // An outcome counts even if the driver crashed afterwards.
        match printed.lines().find_map(|line| line.split_once(PASSED)) {
            Some((_, outcome)) => Ok(outcome.to_owned()),
            None => {
                let took = start.elapsed().as_secs();
                Err(Error::store(
                    &device.name,
                    format!("{status} after {took} s. {}", printed.trim()),
                ))
            }
        }
    }
}
