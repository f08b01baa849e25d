//! The environment as a driver found it. Drivers read a variable once, and keep its value.

use std::ffi::OsString;
use std::sync::OnceLock;

use crate::sys;
use crate::sys::library::{self, Loaded};

/// Variables with their values.
pub type Environment = Vec<(OsString, OsString)>;

/// The process as it was when the loader was about to start the drivers.
struct Moment {
    environment: Environment,
    /// The libraries that had a chance to see another environment.
    earlier: Vec<Loaded>,
}

static START: OnceLock<Moment> = OnceLock::new();

/// Notes the environment ahead of a call that starts the drivers, unless the application has.
pub fn note_before_loader() {
    START.get_or_init(|| Moment {
        environment: std::env::vars_os().collect(),
        earlier: library::loaded(),
    });
}

/// Notes the environment from within the very call that starts the drivers.
pub fn note_within_loader() {
    START
        .get_or_init(|| Moment { environment: std::env::vars_os().collect(), earlier: Vec::new() });
}

/// The last environment that is known from before the driver with code at `address` started.
pub fn before_driver(address: Option<usize>) -> Environment {
    let started_later = |start: &&Moment| {
        address.is_some_and(|address| !start.earlier.iter().any(|it| it.code.contains(&address)))
    };
    match START.get().filter(started_later) {
        Some(start) => start.environment.clone(),
        None => sys::initial_environment(),
    }
}
