//! Checks that this machine can use the cache, and says how to mend what it finds.

mod container;
mod directory;
mod launch;
mod layer;
pub mod round_trip;

use std::fmt::Display;

use serde::Serialize;

use crate::base::error::{Error, INSTALL_DRIVER, INSTALL_LOADER, Result};
use crate::cache::Cache;
use crate::config::{Config, Mode, Typo};
use crate::finish::left::Backlog;
use crate::opencl::{self, DeviceInfo};

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// All is well.
    Ok,
    /// The cache works, but not as well as it could.
    Warning,
    /// The cache can't do its job.
    Failed,
}

/// One thing that was looked at.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// What.
    pub name: String,
    /// How it went.
    pub status: Status,
    /// What was found.
    pub detail: String,
    /// What to do about it.
    pub remedy: Option<String>,
}

impl Check {
    /// A check that passed.
    pub fn ok(name: impl Display, detail: impl Display) -> Self {
        let (name, detail) = (name.to_string(), detail.to_string());
        Self { name, status: Status::Ok, detail, remedy: None }
    }

    /// A check that found something to improve.
    pub fn warning(name: impl Display, detail: impl Display, remedy: impl Display) -> Self {
        Self { status: Status::Warning, remedy: Some(remedy.to_string()), ..Self::ok(name, detail) }
    }

    /// A check that failed.
    pub fn failed(name: impl Display, detail: impl Display, remedy: impl Display) -> Self {
        Self { status: Status::Failed, ..Self::warning(name, detail, remedy) }
    }
}

/// Runs every check of `cache`, which may have failed to open, calling `each` as one ends. The
/// running executable must be `clstash`, and carry the layer `library`.
pub fn examine(cache: Result<Cache>, library: &[u8], mut each: impl FnMut(Check)) {
    each(configuration(&cache));
    for Typo { given, meant } in crate::config::mistyped_variables() {
        let remedy = format!("set {meant}");
        each(Check::warning(given, "it is not a setting, and has no effect", remedy));
    }
    if let Ok(cache) = &cache {
        directory::examine(cache).into_iter().for_each(&mut each);
        container::examine(cache.config()).into_iter().for_each(&mut each);
        jobs(cache).into_iter().for_each(&mut each);
    }
    let devices = opencl::devices();
    drivers(&devices).into_iter().for_each(&mut each);
    if let (Ok(cache), Ok(devices)) = (&cache, &devices) {
        directory::fit(cache, devices).into_iter().for_each(&mut each);
    }
    for device in devices.iter().flatten() {
        directory::of_driver(device).into_iter().for_each(&mut each);
        each(round_trip::examine(device, cache.as_ref().ok().map(Cache::config)));
    }
    if let Some(device) = devices.iter().flatten().next() {
        each(layer::under_run(device, library));
    }
    layer::enabled(library).into_iter().for_each(&mut each);
    layer::installed(library).into_iter().for_each(each);
}

fn configuration(cache: &Result<Cache>) -> Check {
    const NAME: &str = "configuration";
    let file = Config::file().map_or("no file".to_owned(), |path| path.display().to_string());
    match cache.as_ref().map(Cache::config) {
        Err(error) => Check::failed(NAME, error, "correct or remove that setting"),
        Ok(Config { mode: mode @ (Mode::Off | Mode::Refresh), .. }) => {
            let remedy = "unset CLSTASH_MODE, or take `mode` out of the configuration file";
            Check::warning(NAME, format!("the mode is {mode}, so nothing hits"), remedy)
        }
        Ok(Config { store, mode, max_size, .. }) => {
            Check::ok(NAME, format!("{file}; {store} store, {mode}, up to {max_size}"))
        }
    }
}

/// One check for the jobs that are pending, and one for each that has failed.
fn jobs(cache: &Cache) -> Vec<Check> {
    const WARM: &str = "`clstash cache warm --recorded`";
    let Backlog { pending, failed } = Backlog::of(cache, |entry| entry);
    let mut checks = vec![match pending.len() {
        0 => Check::ok("jobs", "0 pending"),
        count => Check::warning("jobs", format!("{count} pending"), format!("run {WARM}")),
    }];
    for (job, reason) in failed {
        let detail = format!("{} on {}: {reason}", job.name, job.identity.device());
        let remedy = format!("{WARM} tries again, and shows what the compiler said");
        checks.push(Check::warning("failed job", detail, remedy));
    }
    checks
}

fn drivers(devices: &Result<Vec<DeviceInfo>>) -> Vec<Check> {
    let loader = Check::ok("loader", crate::sys::library::LOADER);
    let failure = match devices {
        Ok(devices) => {
            let names: Vec<_> = devices.iter().map(ToString::to_string).collect();
            return vec![loader, Check::ok("devices", names.join("; "))];
        }
        Err(Error::NoLoader(why)) => {
            let detail = format!("no OpenCL loader was found ({why})");
            return vec![Check::failed("loader", detail, INSTALL_LOADER)];
        }
        Err(Error::NoDevice) => {
            Check::failed("devices", "no OpenCL device was found", INSTALL_DRIVER)
        }
        Err(other) => Check::failed("devices", other, "reinstall the driver"),
    };
    [vec![loader, failure], directory::of_absent_drivers()].concat()
}
