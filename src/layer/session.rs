//! This process's cache, and what it tells `clstash run`.

use std::sync::OnceLock;
use std::time::Duration;

use super::built::Built;
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::base::log::LogLevel;
use crate::cache::{Build, Cache, Served, Storing};
use crate::drivers::driver::Driver;
use crate::finish::report::{Row, Verdict};
use crate::finish::spool;
use crate::finish::spool::{Job, Notice, Setting, Spool};
use crate::opencl::handle::RawDevice;
use crate::recipe::{Launch, MAX_LAUNCHES, Recipe};

/// Says whether the layer is wanted in this process.
pub fn begin() -> bool {
    restore_layer_list();
    let setting = std::env::var(spool::SWITCH).unwrap_or_default().trim().to_ascii_lowercase();
    let wanted = !["off", "0", "false", "no"].contains(&setting.as_str());
    if wanted {
        tell(|| [Notice::Loaded]);
    }
    wanted
}

/// ocl-icd cuts the list in the environment at its first colon, so that child processes would get
/// this layer alone, without the user's.
fn restore_layer_list() {
    let [Some(whole), Some(now)] = [spool::ALL_LAYERS, spool::LAYERS].map(std::env::var_os) else {
        return;
    };
    if whole != now && std::env::split_paths(&whole).next().is_some_and(|first| first == now) {
        // SAFETY: the variable exists, so the C library swaps one pointer and frees nothing that
        // another thread, or the loader, may be reading.
        unsafe { std::env::set_var(spool::LAYERS, whole) };
    }
}

/// Fails if the configuration is wrong, which is said once and costs the application only its hits.
fn cache() -> Result<&'static Cache, &'static str> {
    static CACHE: OnceLock<Result<Cache, String>> = OnceLock::new();
    let open = || {
        Cache::from_env().map_err(|error| {
            log::print(LogLevel::Warn);
            log::warn(format_args!("nothing is cached: {error}"));
            error.to_string()
        })
    };
    CACHE.get_or_init(open).as_ref().map_err(String::as_str)
}

/// Builds through the cache, if there is one. Under `clstash run`, binaries are taken afterwards.
pub fn build<D: Driver<Device = RawDevice>>(
    driver: &D,
    recipe: Recipe,
    devices: &[RawDevice],
) -> Option<Result<Build<D::Program>>> {
    let cache = cache().map_err(|why| passed_over(devices, why)).ok()?;
    let storing = if Spool::inherited().is_some() { Storing::Later } else { Storing::Now };
    Some(cache.build(driver, recipe, devices, storing))
}

fn tell<I: IntoIterator<Item = Notice>>(notices: impl FnOnce() -> I) {
    if let Some(spool) = Spool::inherited() {
        spool.append(notices());
    }
}

fn job(built: &Built, served: &Served) -> Option<Notice> {
    Some(Notice::Unfinished(Job {
        name: built.recipe.name.clone(),
        recipe: served.recipe?,
        identity: served.identity.clone(),
        setting: Setting::here(&served.identity),
    }))
}

/// Reports a build that succeeded.
pub fn served(built: &Built, took: Duration) {
    let records = cache().is_ok_and(|it| it.config().record && it.config().mode.writes());
    let notices = |served: &Served| {
        let absent = served.absent(&built.recipe);
        let row = Notice::Built(Row::new(&built.recipe.name, served, took), absent);
        let unfinished = records && served.outcome.is_miss() && served.fault.is_none();
        [Some(row), unfinished.then(|| job(built, served)).flatten()]
    };
    tell(|| built.served.iter().flat_map(notices).flatten());
}

/// Reports a build that the driver rejected.
pub fn failed(name: &str, devices: &[RawDevice], error: &Error, took: Duration) {
    let reason = error.code().map_or(error.to_string(), |code| format!("the build failed: {code}"));
    let row = |device: &RawDevice| Row::failed(name, &device.name(), &reason, took);
    tell(|| devices.iter().map(|device| Notice::Built(row(device), None)));
}

/// Reports a build that is left to the driver.
pub fn passed_over(devices: &[RawDevice], why: &str) {
    // Opening the cache sets how much is printed.
    let _ = cache();
    log::info(format_args!("bypass: {why}"));
    let row = |device: &RawDevice| Row {
        outcome: Verdict::Bypass,
        ..Row::failed("", &device.name(), why, Duration::ZERO)
    };
    tell(|| devices.iter().map(|device| Notice::Built(row(device), None)));
}

/// Records a launch that is new to this build, unless its entries have the code for it.
pub fn launched(built: &Built, launch: Launch) {
    let lacks = |served: &&Served| {
        let known = served.entry.as_ref().map(|entry| &entry.meta().launches);
        !served.outcome.is_bypass()
            && served.fault.is_none()
            && known.is_none_or(|known| known.len() < MAX_LAUNCHES && !known.contains(&launch))
    };
    let lacking: Vec<_> = built.served.iter().filter(lacks).collect();
    let (Ok(cache), Some(key)) = (cache(), lacking.first().and_then(|it| it.recipe)) else {
        return;
    };
    let mut recipe = built.recipe.clone();
    recipe.launches.insert(launch);
    if cache.record(&recipe, key) {
        // A miss has asked for its finishing already.
        let hits = lacking.into_iter().filter(|served| served.outcome.is_hit());
        tell(|| hits.filter_map(|served| job(built, served)));
    }
}
