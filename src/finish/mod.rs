//! Fills and finishes a cache, with each compile in a child process that may crash or hang.

mod child;
mod entry;
mod origin;
mod pool;
pub mod report;
pub mod spool;
pub mod worker;

use std::ffi::OsString;
use std::time::Duration;

pub use pool::Pool;
use serde::{Deserialize, Serialize};

use crate::base::key::Key;
use crate::finish::report::Row;
use crate::opencl::{DeviceInfo, Selector};
use crate::recipe::explain::Description;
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

/// One program on one device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    /// The program's name.
    pub name: String,
    /// Where its recipe comes from.
    pub origin: Origin,
    /// The device's place in [`devices`](crate::devices).
    pub device: usize,
    /// The device's name.
    pub device_name: String,
}

impl Task {
    /// A task for each of `programs` on each of `devices` that it is for. Identical devices share
    /// entries, so a program's tasks are kept apart, where they won't wait for each other.
    pub fn for_each(programs: &[Program], devices: &[DeviceInfo]) -> Vec<Self> {
        let mut tasks = Vec::new();
        for device in devices {
            let is_for = |it: &&Program| {
                it.devices.is_empty() || it.devices.iter().any(|it| it.matches(device))
            };
            tasks.extend(programs.iter().filter(is_for).map(|program| Self {
                name: program.name.clone(),
                origin: program.origin.clone(),
                device: device.index,
                device_name: device.name.clone(),
            }));
        }
        tasks
    }
}

/// What is done with each task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Goal {
    /// Compile it unless it is cached, then finish its entry.
    Warm,
    /// As `Warm`, then pin it.
    Pin,
    /// Only see whether it loads.
    Check,
}

/// What came of a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Done {
    /// Its row in the report.
    pub row: Row,
    /// What the compiler said, if it was run.
    pub log: String,
    /// Whether the entry's binary was replaced by a finished one.
    pub finished: bool,
    /// Why the entry could not be finished, or another fault that was worked around.
    pub warning: Option<String>,
    /// If no store had its entry, what went into the key.
    pub absent: Option<Description>,
    /// Whether the remote used up its timeout, so that later workers need not wait for it.
    remote_given_up: bool,
    /// Whether its worker must be given no further task.
    worker_is_spent: bool,
}

impl Done {
    fn new(row: Row) -> Self {
        Self {
            row,
            log: String::new(),
            finished: false,
            warning: None,
            absent: None,
            remote_given_up: false,
            worker_is_spent: false,
        }
    }

    fn failed(task: &Task, reason: impl ToString, took: Duration) -> Self {
        let row = Row::failed(&task.name, &task.device_name, reason, took);
        Self { worker_is_spent: true, ..Self::new(row) }
    }
}
