//! Compiles and stores a kernel in one process, then loads and runs it in another.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Check, launch};
use crate::cache::Cache;
use crate::config::Config;
use crate::envelope::{decode, encode};
use crate::error::{Error, IoContext, Result};
use crate::opencl::{self, DeviceInfo, vendor};
use crate::os;
use crate::outcome::Outcome;

/// The hidden subcommand that calls [`run`].
pub const COMMAND: &str = "round-trip";

const RESULT: &str = "result";
const VALUE: u32 = 0xc157_a511;
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// One leg of the trip, on the device with this index. Leaves its outcome in `desk`.
pub fn run(cache: &Cache, device: usize, desk: &Path) -> Result<()> {
    os::die_with_parent();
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
    let mut temporary = os::temp_dirs().into_iter().filter_map(|it| os::private_temp_dir(&it).ok());
    let Some(desk) = temporary.next() else {
        return Check::failed(name, "no temporary directory can be made", "set TMPDIR");
    };
    let mut own = Config { dir: Some(desk.path().join("cache")), ..Config::default() };
    own.store = config.map_or(own.store, |config| config.store);
    own.log = Some(crate::LogLevel::Warn);
    let leg = |driver_cache| leg(device, &own, desk.path(), driver_cache);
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

fn leg(device: &DeviceInfo, config: &Config, desk: &Path, driver_cache: &str) -> Result<Outcome> {
    let executable = std::env::current_exe().at("find", "this executable")?;
    let (log, result) = (desk.join("output"), desk.join(RESULT));
    let output = File::create(&log).at("write", &log)?;
    let mut command = Command::new(&executable);
    command.args([COMMAND, &device.index.to_string()]).arg(desk);
    command.envs(config.variables()).env("CLSTASH_LAYER", "off").stdin(Stdio::null());
    command.stdout(output.try_clone().at("write", &log)?).stderr(output);
    // The driver's own cache would hide a binary that is not whole.
    if let Some(cache) = &vendor::of(&opencl::identify(device)?).cache
        && (!cache.runs_code || os::allows_execution(desk))
    {
        command.env(cache.variable, desk.join(driver_cache));
    }
    let mut child = os::in_own_group(&mut command).spawn().at("start", &executable)?;
    let start = Instant::now();
    let status = loop {
        match child.try_wait().at("wait for", &executable)? {
            Some(status) => break status,
            None if start.elapsed() > TIME_LIMIT => os::kill_group(&child),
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
