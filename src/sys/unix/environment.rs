//! This process's variables.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// The variables that this process was started with, or its present ones if that can't be learnt.
pub fn initial_environment() -> Vec<(OsString, OsString)> {
    let Ok(block) = std::fs::read("/proc/self/environ") else {
        return std::env::vars_os().collect();
    };
    let variable = |pair: &[u8]| {
        let at = memchr::memchr(b'=', pair)?;
        Some((OsStr::from_bytes(&pair[..at]).into(), OsStr::from_bytes(&pair[at + 1..]).into()))
    };
    block.split(|byte| *byte == 0).filter_map(variable).collect()
}
