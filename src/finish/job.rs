//! What a worker is given, and what it gives back.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Shortfall;
use super::report::Row;
use crate::base::error::Result;
use crate::base::key::Key;
use crate::config::Config;
use crate::drivers;
use crate::opencl::{DeviceInfo, Selector};
use crate::recipe::explain::Description;
use crate::recipe::identity::Identity;
use crate::recipe::{Launch, Options};

/// A program to warm.
#[derive(Clone, Debug)]
pub struct Program {
    /// What people call it.
    pub name: String,
    /// Where its recipe comes from.
    pub origin: Origin,
    /// The devices that it is for. With no selector, all.
    pub devices: Vec<Selector>,
}

impl Program {
    /// Whether it is to be built for `device`.
    pub fn is_for(&self, device: &DeviceInfo) -> bool {
        self.devices.is_empty() || self.devices.iter().any(|selector| selector.matches(device))
    }
}

/// Where a program's recipe comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    /// Files on disk.
    Files {
        /// Sources to join, or one SPIR-V module.
        paths: Vec<OsString>,
        /// The working directory for the paths and the compiler, if not this process's.
        directory: Option<OsString>,
        /// The compiler's options.
        options: Options,
        /// How its kernels will be launched.
        launches: Vec<Launch>,
    },
    /// The recorded recipe with this key.
    Recorded(Key),
}

/// One program for one identity.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// The program's name.
    pub name: String,
    /// Where its recipe comes from.
    pub origin: Origin,
    /// What it is built for. A worker that sees no such device stores nothing.
    pub identity: Identity,
    /// Which of the devices with that identity to use, by its index. By default the first.
    pub device: Option<usize>,
}

impl Job {
    /// A job for each of `programs` on each of `devices` that it is for. Identical devices share
    /// entries, so a program's jobs are kept apart, where they won't wait for each other.
    pub fn for_each(
        programs: &[Program],
        devices: &[DeviceInfo],
        config: &Config,
    ) -> Result<Vec<Self>> {
        let mut jobs = Vec::new();
        for device in devices {
            let identity = drivers::identify_with(device, config)?;
            jobs.extend(programs.iter().filter(|it| it.is_for(device)).map(|program| Self {
                name: program.name.clone(),
                origin: program.origin.clone(),
                identity: identity.clone(),
                device: Some(device.index),
            }));
        }
        Ok(jobs)
    }

    /// The job for the recorded `recipe`, on the first device with `identity`.
    pub fn recorded(name: &str, recipe: Key, identity: &Identity) -> Self {
        let (name, identity) = (name.to_owned(), identity.clone());
        Self { name, origin: Origin::Recorded(recipe), identity, device: None }
    }
}

/// What is done with each job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Goal {
    /// Compile it unless it is cached, then finish its entry.
    Warm,
    /// As `Warm`, then pin it.
    Pin,
    /// Only see whether it loads.
    Check,
    /// As `Warm`, for an application. That counts its own build, so this one is not counted.
    Left,
}

/// What came of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Done {
    /// Its row in the report.
    pub row: Row,
    /// What the compiler said, now or when the entry was made.
    pub log: String,
    /// Whether the entry's binary was replaced by a finished one.
    pub finished: bool,
    /// How the entry still falls short.
    pub shortfalls: Vec<Shortfall>,
    /// A fault that was worked around.
    pub warning: Option<String>,
    /// If no store had its entry, what went into the key.
    pub absent: Option<Description>,
    /// What kind of failure it was, if not simply that of the build.
    pub trouble: Option<Trouble>,
    /// Whether the remote used up its timeout, so that later workers need not wait for it.
    pub(super) remote_given_up: bool,
    /// Whether its worker must be given no further job.
    pub(super) needs_new_worker: bool,
}

/// Why a worker gave no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trouble {
    /// The compiler touched memory that it doesn't have, and would do so again.
    Faulted,
    /// The worker sees no device with the job's identity, as after an upgrade of the driver.
    NoDevice,
}

impl Done {
    pub(super) fn new(row: Row) -> Self {
        Self {
            row,
            log: String::new(),
            finished: false,
            shortfalls: Vec::new(),
            warning: None,
            absent: None,
            trouble: None,
            remote_given_up: false,
            needs_new_worker: false,
        }
    }

    /// After a failure, the driver's state is not to be trusted.
    pub(super) fn failed(job: &Job, reason: impl ToString, took: Duration) -> Self {
        let row = Row::failed(&job.name, job.identity.device(), reason, took);
        Self { needs_new_worker: true, ..Self::new(row) }
    }

    pub(super) fn because(self, trouble: Trouble) -> Self {
        Self { trouble: Some(trouble), ..self }
    }
}
