//! Waits until the entries for what a command built are finished.

use std::collections::BTreeSet;
use std::time::{Instant, SystemTime};

use crate::base::key::Key;
use crate::cache::Cache;
use crate::cli::commands::output::err;
use crate::cli::run::Reported;
use crate::config::Config;
use crate::finish::{Absent, Waiter};
use crate::store::queue::{Queue, Stage};
use crate::sys::signals::Relay;

const LATER: &str = "the next run goes on with it, as does `clstash cache warm --recorded`";

/// The command was started at `since`. `config` is this process's. The command may have used
/// other cache directories.
pub fn wait(reported: &Reported, since: SystemTime, config: &Config, relay: &mut Relay) {
    let keys = reported.rows.iter().filter_map(|(row, _)| row.key.as_ref()?.parse().ok());
    let keys: BTreeSet<Key> = keys.collect();
    let mut speak_at = Some(Instant::now() + Waiter::SILENT);
    for dir in &reported.caches {
        let Ok(cache) = Cache::new(Config { dir: Some(dir.clone()), ..config.clone() }) else {
            continue;
        };
        let mut waiter = Waiter::new(&cache, keys.iter().copied(), Absent::Start);
        while waiter.left() > 0 {
            if speak_at.take_if(|time| Instant::now() > *time).is_some() {
                err!(
                    "clstash: waiting for entries to be finished: {} to go (--no-wait skips this)",
                    waiter.count()
                );
            }
            if relay.is_asked_to_end_within(Waiter::PAUSE) {
                return err!("clstash: interrupted; the entries are finished in the background");
            }
        }
        warn_of_unfinished(&cache, &keys, since);
    }
}

fn warn_of_unfinished(cache: &Cache, keys: &BTreeSet<Key>, since: SystemTime) {
    let Some(root) = cache.root() else { return };
    for job in keys.iter().filter_map(|key| Queue(root).get(*key)) {
        let reason = match job.stage() {
            Stage::Failed(failure) if failure.time >= since => &failure.reason,
            Stage::Pending => LATER,
            _ => continue,
        };
        let device = job.description.identity.device();
        err!("clstash: warning: {} on {device} was not finished: {reason}", job.description.name);
    }
}
