//! Diagnostics: always `tracing` events, and lines on stderr only when asked for.

use std::fmt;
use std::io::Write;
use std::sync::atomic::{AtomicU8, Ordering};

/// How much is printed to stderr.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    /// Nothing.
    Off,
    /// Faults of the cache.
    Warn,
    /// Also the outcome of each build.
    Info,
    /// Also each step.
    Debug,
}

static PRINTED: AtomicU8 = AtomicU8::new(LogLevel::Off as u8);

/// Prints this process's diagnostics from now on, down to `level`.
pub fn print(level: LogLevel) {
    PRINTED.store(level as u8, Ordering::Relaxed);
}

/// Reports a fault that the cache worked around.
pub fn warn(message: fmt::Arguments<'_>) {
    tracing::warn!(target: "clstash", "{message}");
    write(LogLevel::Warn, "warning: ", message);
}

/// Reports an outcome.
pub fn info(message: fmt::Arguments<'_>) {
    tracing::info!(target: "clstash", "{message}");
    write(LogLevel::Info, "", message);
}

/// Reports a step.
pub fn debug(message: fmt::Arguments<'_>) {
    tracing::debug!(target: "clstash", "{message}");
    write(LogLevel::Debug, "", message);
}

fn write(level: LogLevel, label: &str, message: fmt::Arguments<'_>) {
    if level as u8 <= PRINTED.load(Ordering::Relaxed) {
        let message = super::text::printable(&message.to_string());
        // One write keeps processes' lines apart, and a closed stderr must not panic.
        let _ = std::io::stderr().write_all(format!("clstash: {label}{message}\n").as_bytes());
    }
}
