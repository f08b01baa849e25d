//! Results go to stdout, and progress and diagnostics to stderr. Nothing printed through the macros
//! can steer the terminal.

use std::fmt::Arguments;
use std::io::{self, Write};
use std::process::ExitCode;

use crate::base::text::printable;

/// Prints a line of results.
macro_rules! out {
    ($($text:tt)*) => { $crate::cli::commands::output::result(format_args!($($text)*)) };
}

/// Prints a line of diagnostics.
macro_rules! err {
    ($($text:tt)*) => { $crate::cli::commands::output::diagnostic(format_args!($($text)*)) };
}

pub(crate) use err;
pub(crate) use out;

pub fn result(line: Arguments<'_>) {
    verbatim((printable(&line.to_string()) + "\n").as_bytes());
}

/// A reader that has gone, such as `head`, is no error and doesn't stop the work.
pub fn verbatim(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            err!("clstash: can't write the results: {error}");
            std::process::exit(1);
        }
        _ => {}
    }
}

pub fn diagnostic(line: Arguments<'_>) {
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}

pub fn json(value: &impl serde::Serialize) {
    let text = serde_json::to_string_pretty(value).expect("results have text for keys");
    verbatim((text + "\n").as_bytes());
}

/// Prints `{ NAME: [ITEM, ...] }`, and makes no copy of the items.
pub fn json_list(name: &str, items: &[impl serde::Serialize]) {
    json(&std::collections::BTreeMap::from([(name, items)]));
}

/// 0, or 1 for a build or a check that failed.
pub fn status(passed: bool) -> ExitCode {
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
