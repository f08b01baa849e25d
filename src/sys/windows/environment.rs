//! This process's variables.

use std::ffi::OsString;

/// The present variables, since Windows keeps no copy of those that a process was started with.
pub fn initial_environment() -> Vec<(OsString, OsString)> {
    std::env::vars_os().collect()
}
