//! Compiles and stores a kernel in one process, then loads and runs it in another.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Check, launch};
use crate::base::error::{Error, IoContext, Result};
use crate::base::outcome::Outcome;
use crate::cache::Cache;
use crate::config::Config;
use crate::finish::spool;
use crate::object::envelope::{decode, encode};
use crate::opencl::DeviceInfo;
use crate::opencl::entry_points::loader_variables;
use crate::sys::Scratch;
use crate::sys::advice::TEMP_VARIABLE;
use crate::{drivers, opencl, sys};

/// The hidden subcommand that calls [`run`].
pub const COMMAND: &str = "round-trip";

const RESULT: &str = "result";
const VALUE: u32 = 0xc157_a511;
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// One leg of the trip, on the device with this index. Leaves its outcome in `desk`.
pub fn run(cache: &Cache, device: usize, desk: &Path) -> Result<()> {
    sys::die_with_parent();
    let device = opencl::devices()?.into_iter().nth(device).ok_or(Error::NoDevice)?;
    let (outcome, written) = launch::echo(cache, &device.context()?, VALUE)?;
    if written != VALUE {
        return Err(Error::store(device.name, format!("the kernel gave {written}, not {VALUE}")));
    }
    fs::write(desk.join(RESULT), encode(&outcome)).at("write", desk)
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
        Ok(Outcome::Hit(_)) => {
            Check::ok(name, "compiled, stored, loaded in a new process, and run")
        }
        Ok(outcome) => Check::failed(name, format!("the second build was a {outcome}"), remedy),
        Err(error) => Check::failed(name, format!("with the stored binary: {error}"), remedy),
    }
}

/// A temporary cache, and a directory for the processes that use it.
pub(super) struct Trip {
    pub config: Config,
    desk: Scratch,
}

impl Trip {
    pub fn new(like: Option<&Config>) -> Result<Self> {
        let desk = sys::temp_dirs().iter().find_map(|it| Scratch::new(it).ok());
        let desk =
            desk.ok_or_else(|| Error::store(TEMP_VARIABLE, "no directory can be made there"))?;
        let mut config = Config { dir: Some(desk.path().join("cache")), ..Config::default() };
        config.store = like.map_or(config.store, |like| like.store);
        config.log = Some(crate::base::log::LogLevel::Warn);
        Ok(Self { config, desk })
    }

    /// Builds and runs the kernel in a new process, whose driver has the named cache.
    pub fn leg(
        &self,
        device: &DeviceInfo,
        driver_cache: &str,
        adjust: impl FnOnce(&mut Command),
    ) -> Result<Outcome> {
        let desk = self.desk.path();
        let executable = std::env::current_exe().at("find", "this executable")?;
        let (log, result) = (desk.join("output"), desk.join(RESULT));
        let output = File::create(&log).at("write", &log)?;
        let mut command = Command::new(&executable);
        command.args([COMMAND, &device.index.to_string()]).arg(desk);
        command.envs(self.config.variables()).envs(loader_variables()).env(spool::SWITCH, "off");
        command.stdin(Stdio::null()).stdout(output.try_clone().at("write", &log)?).stderr(output);
        // The driver's own cache would hide a binary that is not whole.
        if let Some(cache) = &drivers::of(&crate::drivers::identify(device)?).facts().cache
            && (!cache.runs_code || sys::allows_execution(desk))
        {
            command.env(cache.variable, desk.join(driver_cache));
        }
        adjust(&mut command);
        let mut child = sys::in_own_group(&mut command).spawn().at("start", &executable)?;
        let start = Instant::now();
        let status = loop {
            match child.try_wait().at("wait for", &executable)? {
                Some(status) => break status,
                None if start.elapsed() > TIME_LIMIT => sys::kill_group(&child),
                None => {}
            }
            std::thread::sleep(Duration::from_millis(5));
        };
        let outcome = fs::read(&result).ok().and_then(|bytes| decode(&bytes).ok());
        let _ = fs::remove_file(&result);
        outcome.ok_or_else(|| {
            let printed = String::from_utf8_lossy(&fs::read(&log).unwrap_or_default()).into_owned();
            let took = start.elapsed().as_secs();
            Error::store(&device.name, format!("{status} after {took} s. {}", printed.trim()))
        })
    }
}
