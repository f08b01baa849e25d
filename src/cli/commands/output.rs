//! Results go to stdout, and progress and diagnostics to stderr.

use std::fmt::Arguments;
use std::io::{self, Write};
use std::process::ExitCode;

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

/// A reader that has gone, such as `head`, is no error and doesn't stop the work.
pub fn result(line: Arguments<'_>) {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            err!("clstash: can't write the results: {error}");
            std::process::exit(1);
        }
        _ => {}
    }
}

pub fn diagnostic(line: Arguments<'_>) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn json(value: &impl serde::Serialize) {
    out!("{}", serde_json::to_string_pretty(value).expect("results have text for keys"));
}

/// Prints rows under a heading, in aligned columns.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    // Names come from caches and bundles, and must not steer the terminal.
    let clean = |row: [String; N]| row.map(|cell| cell.replace(char::is_control, " "));
    let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(rows).map(clean).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(|column| width(column).min(80));
    for row in &rows {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        out!("{}", cells.join("  ").trim_end());
    }
}

/// 0, or 1 for a build or a check that failed.
pub fn status(passed: bool) -> ExitCode {
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
