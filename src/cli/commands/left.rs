//! Does what applications have left, for the commands that need finished entries.

use std::time::{Duration, Instant};

use super::output::err;
use crate::base::text::one_line;
use crate::cache::Cache;
use crate::cli::run::Reported;
use crate::config::Config;
use crate::finish::Pool;
use crate::finish::left::{self, Backlog};
use crate::recipe::explain::Description;
use crate::sys::signals::Relay;
use crate::{drivers, opencl};

/// A command says why it takes longer than this.
const SILENT: Duration = Duration::from_secs(3);

/// Adds the launch code that the command's processes have left, and with `use_workers` does the rest.
/// `own` is this process's configuration. The command's processes may each have had another.
pub fn after_command(reported: &Reported, own: &Config, relay: &Relay, use_workers: bool) {
    let mut is_interrupted = false;
    for (requester, descriptions) in &reported.left {
        let Ok(cache) = requester.config(own).and_then(Cache::new) else { continue };
        if let Some(driver_cache) = requester.driver_cache() {
            for entry in descriptions.iter().filter_map(|it| cache.tiers().local_entry(it.key())) {
                cache.with_launch_code_from(&driver_cache, entry);
            }
        }
        if use_workers {
            let pool = left::pool_for(requester, &cache, own);
            finish(&cache, descriptions, pool, " (--no-wait skips this)", || {
                is_interrupted |= relay.is_asked_to_end();
                is_interrupted
            });
        }
    }
    if is_interrupted {
        err!("clstash: interrupted; `clstash cache warm --recorded` finishes what is left");
    }
}

/// Does all that is left in `cache`, for the devices that this machine has.
pub fn in_cache(cache: &Cache) {
    if !cache.config().mode.writes() {
        return;
    }
    let mut pending = Backlog::of(cache, |entry| cache.with_stray_launch_code(entry)).pending;
    if pending.is_empty() {
        return;
    }
    let devices = opencl::devices().unwrap_or_default();
    let here =
        Vec::from_iter(devices.iter().flat_map(|it| drivers::identify_with(it, cache.config())));
    pending.retain(|description| here.contains(&description.identity));
    pending.sort_by_key(|description| description.identity.digest());
    let pool = Pool::new(&left::settings_for_workers(cache.config()));
    finish(cache, &pending, pool, "", || false);
}

/// Says so if the work takes long, with `advice`, and warns of what could not be done.
fn finish(
    cache: &Cache,
    descriptions: &[Description],
    pool: Pool,
    advice: &str,
    mut is_stopped: impl FnMut() -> bool,
) {
    let mut speak_at = Some(Instant::now() + SILENT);
    let problems = left::finish(cache, descriptions, pool, || {
        if speak_at.take_if(|time| Instant::now() > *time).is_some() {
            let count = descriptions.iter().filter(|it| left::is_left(cache, it)).count();
            err!("clstash: waiting for entries to be finished: {count} to go{advice}");
        }
        is_stopped()
    });
    problems.iter().for_each(|problem| err!("clstash: warning: {}", one_line(problem)));
}
