//! Reports how an application's builds went: to `clstash run`, and for the Python module.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use super::Shortfall;
use super::report::{Row, Verdict};
use super::spool::{self, Notice};
use crate::base::error::Error;
use crate::base::sync::locked_soon;
use crate::cache::{Cache, Served};
use crate::opencl::handle::RawDevice;
use crate::recipe::Recipe;
use crate::recipe::explain::Description;
use crate::recipe::identity::Identity;

const MAX_REMEMBERED: usize = 4096;

/// A build on one device. If no store had its entry, with what went into the key.
pub type BuildRecord = (Row, Option<Description>);

/// The latest builds, each with the id of its process, since a forked child inherits them.
static LATEST: Mutex<VecDeque<(u32, BuildRecord)>> = Mutex::new(VecDeque::new());

/// This process's latest builds under the layer, oldest first.
pub fn latest() -> Vec<BuildRecord> {
    let Some(latest) = locked_soon(&LATEST) else { return Vec::new() };
    let own = latest.iter().filter(|(process, _)| *process == std::process::id());
    own.map(|(_, record)| record.clone()).collect()
}

fn report(row: Row, absent: Option<Description>) {
    spool::send(|| [Notice::Built(row.clone(), absent.clone())]);
    if cfg!(feature = "layer")
        && let Some(mut latest) = locked_soon(&LATEST)
    {
        if latest.len() == MAX_REMEMBERED {
            latest.pop_front();
        }
        latest.push_back((std::process::id(), (row, absent)));
    }
}

/// Reports a build that succeeded.
pub fn served(recipe: &Recipe, devices: &[Served], took: Duration) {
    for served in devices {
        report(Row::new(&recipe.name, served, took), served.absent(recipe));
    }
}

/// Reports a build that the driver rejected.
pub fn failed(cache: &Cache, name: &str, devices: &[RawDevice], error: &Error, took: Duration) {
    cache.tiers().note_failure(name, error);
    let reason = error.code().map_or(error.to_string(), |code| format!("the build failed: {code}"));
    for device in devices {
        report(Row::failed(name, &device.name(), &reason, took), None);
    }
}

/// Reports a build that was left to the driver, for the reason `why`.
pub fn bypassed(name: &str, devices: &[RawDevice], why: &str) {
    for device in devices {
        let row = Row::failed(name, &device.name(), why, Duration::ZERO);
        report(Row { outcome: Verdict::Bypass, ..row }, None);
    }
}

/// Reports how the entry that was loaded for the program `name` left the driver something to compile.
pub fn fell_short(name: &str, identity: &Identity, shortfalls: &[Shortfall]) {
    for shortfall in shortfalls {
        spool::send(|| {
            [Notice::FellShort(format!("{name} on {}", identity.device()), shortfall.clone())]
        });
    }
}
