//! This process's cache, and what it reports to `clstash run`.

use std::io::ErrorKind::PermissionDenied;
use std::sync::OnceLock;

use super::built::Built;
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::base::log::LogLevel;
use crate::base::outcome::{BypassReason, Outcome};
use crate::cache::{Build, Cache, Served};
use crate::drivers;
use crate::drivers::driver::Driver;
use crate::finish::spool::{self, Notice, send};
use crate::finish::{self, Launches, outcomes};
use crate::opencl::handle::RawDevice;
use crate::recipe::{Launch, Recipe};
use crate::store::journal::Event;

/// Says whether the layer is wanted in this process.
pub fn begin() -> bool {
    restore_layer_list();
    let setting = std::env::var(spool::SWITCH).unwrap_or_default().trim().to_ascii_lowercase();
    let wanted = !["off", "0", "false", "no"].contains(&setting.as_str());
    send(|| [if wanted { Notice::Loaded(std::process::id()) } else { Notice::SwitchedOff }]);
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
pub fn cache() -> Result<&'static Cache, &'static str> {
    static CACHE: OnceLock<Result<Cache, String>> = OnceLock::new();
    let open = || {
        Cache::from_env().map_err(|error| {
            // A sandbox may deny a file, and a set-user-ID program refuses its caller's variables.
            // Neither is a mistake of the user's.
            let is_denied =
                matches!(&error, Error::Io { source, .. } if source.kind() == PermissionDenied);
            let is_mistake = !is_denied && !crate::sys::is_elevated();
            let is_asked_for = std::env::var_os("CLSTASH_LOG").is_some_and(|it| it != "off");
            if is_mistake || is_asked_for {
                log::print(LogLevel::Warn);
            }
            log::warn(format_args!("nothing is cached: {error}"));
            error.to_string()
        })
    };
    CACHE.get_or_init(open).as_ref().map_err(String::as_str)
}

/// Builds through the cache, if there is one.
pub fn build<D: Driver<Device = RawDevice>>(
    driver: &D,
    recipe: Recipe,
    devices: &[RawDevice],
) -> Option<Result<Build<D::Program>>> {
    let cache = cache().map_err(|why| passed_over(&recipe.name, devices, why)).ok()?;
    Some(finish::build(cache, driver, recipe, devices, Launches::Reported))
}

/// Reports a build that is left to the driver.
pub fn passed_over(name: &str, devices: &[RawDevice], why: &str) {
    if let Ok(cache) = cache() {
        let reason = BypassReason::LeftToDriver(why.to_owned());
        cache.tiers().note(&Event::now(name, None, Outcome::Bypass(reason)));
    }
    outcomes::bypassed(name, devices, why);
}

/// Reports a program that the application has made from binaries of its own.
pub fn own_binary() {
    send(|| [Notice::OwnBinary]);
}

/// Has the code for `launches`, which have run, put into a build's entries.
pub fn launched(built: &Built, launches: &[Launch]) {
    let Ok(cache) = cache() else { return };
    for served in &built.served {
        finish::launched(cache, &built.recipe, served, launches);
    }
}

/// Whether `launch` may have the driver generate code that the entry for a device lacks.
pub fn may_compile(served: &Served, launch: &Launch) -> bool {
    let Some(entry) = &served.entry else { return false };
    // The work-group size that the driver chooses depends on the machine.
    let may_be_new = launch.local().is_none() || !entry.meta().launches.contains(launch);
    may_be_new && drivers::of(&served.identity).uses_launches(&served.identity)
}
