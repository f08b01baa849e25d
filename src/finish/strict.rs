//! Tells `clstash run` where a hit left the driver something to compile, for `--strict`.

use std::collections::BTreeMap;
use std::sync::{Mutex, Once};

use super::spool::{self, Notice};
use super::{Launches, Shortfall};
use crate::base::key::Key;
use crate::base::sync::locked;
use crate::cache::{Build, Cache, Served};
use crate::drivers;
use crate::drivers::vendor::LaunchWatch;
use crate::object::entry::Entry;
use crate::recipe::Launch;
use crate::sys::background;
use crate::sys::signals::QuietWrites;

/// The hits whose launches only the driver's cache shows, each with its [`subject`].
static WATCHED: Mutex<BTreeMap<Key, (String, LaunchWatch)>> = Mutex::new(BTreeMap::new());

/// Tells how a build's hits fall short of what is known by now. Launches that the caller can't see
/// are looked for when the process exits.
pub fn check_hits<P>(cache: &Cache, build: &Build<P>, launches: Launches) {
    if std::env::var_os(spool::VARIABLE).is_none() {
        return;
    }
    for served in build.devices.iter().filter(|served| served.outcome.is_hit()) {
        let Some(entry) = &served.entry else { continue };
        let subject = subject(&build.recipe.name, served);
        tell(&subject, Shortfall::of(entry, &build.recipe, cache.config()));
        if launches == Launches::Unseen
            && let Some(watch) = watch(entry)
        {
            static AT_EXIT: Once = Once::new();
            AT_EXIT.call_once(|| background::at_exit(look_at_exit));
            locked(&WATCHED).insert(entry.key(), (subject, watch));
        }
    }
}

/// Tells that the program `name` has made `launches`, for which its entry has no code.
pub fn lacks(name: &str, served: &Served, launches: &[Launch]) {
    if served.outcome.is_hit() {
        tell(&subject(name, served), launches.iter().cloned().map(Shortfall::LacksLaunch));
    }
}

fn subject(name: &str, served: &Served) -> String {
    format!("{name} on {}", served.identity.device())
}

fn tell(subject: &str, shortfalls: impl IntoIterator<Item = Shortfall>) {
    let notice = |shortfall| Notice::FellShort(format!("{subject} {shortfall}"));
    spool::tell(|| shortfalls.into_iter().map(notice));
}

fn watch(entry: &Entry) -> Option<LaunchWatch> {
    let vendor = drivers::of(&entry.meta().description.identity);
    vendor.watch_launches(entry, &std::path::absolute(vendor.cache()?.dir()?).ok()?)
}

extern "C" fn look_at_exit() {
    let _ = std::panic::catch_unwind(|| {
        let _quiet = QuietWrites::start();
        // After `fork`, the thread that holds the lock may not exist, so it is not waited for.
        let Ok(watched) = WATCHED.try_lock() else { return };
        for (subject, watch) in watched.values() {
            tell(subject, watch().into_iter().map(Shortfall::LacksLaunch));
        }
    });
}
