//! Results go to stdout, and progress and diagnostics to stderr. Nothing printed through the macros
//! can steer the terminal.

use std::fmt::Arguments;
use std::io::{self, Write};
use std::process::ExitCode;

use console::{Alignment, Term, measure_text_width, pad_str, truncate_str};

use crate::base::text::{one_line, printable};

/// To fit a terminal, only columns wider than this are cut.
const SHORT_COLUMN: usize = 16;
/// No column is cut to less than this.
const NARROWEST: usize = 10;
const GAP: &str = "  ";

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

/// Prints rows under a heading, in aligned columns. On a terminal, long cells are cut to fit.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows = rows.into_iter().map(|row| row.map(|cell| one_line(&cell)));
    let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(rows).collect();
    let widest = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max();
    let mut widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
    let room = terminal_width();
    if let Some(room) = room {
        narrow(&mut widths, room.saturating_sub(GAP.len() * (N - 1)));
    }
    for row in &rows {
        let cell = |(text, width): (&String, usize)| match room {
            Some(_) => pad_str(&cut(text, width), width, Alignment::Left, None).into_owned(),
            None => pad_str(text, width.min(80), Alignment::Left, None).into_owned(),
        };
        let line = Vec::from_iter(row.iter().zip(widths).map(cell)).join(GAP);
        out!("{}", cut(line.trim_end(), room.unwrap_or(usize::MAX)));
    }
}

fn cut(text: &str, width: usize) -> String {
    if measure_text_width(text) <= width {
        return text.to_owned();
    }
    truncate_str(text, width, "…").into_owned()
}

/// What `COLUMNS` says, or else the terminal. Output that goes elsewhere has no width.
fn terminal_width() -> Option<usize> {
    let stated = std::env::var("COLUMNS").ok().and_then(|text| text.parse().ok());
    let measured = || Term::stdout().size_checked().map(|(_, columns)| columns.into());
    stated.or_else(measured).filter(|&width| width > 0)
}

/// Takes from the widest of the long columns until all fit in `room`, or none can spare more.
fn narrow(widths: &mut [usize], room: usize) {
    let long: Vec<_> = (0..widths.len()).filter(|&column| widths[column] > SHORT_COLUMN).collect();
    while widths.iter().sum::<usize>() > room
        && let Some(&widest) = long.iter().max_by_key(|&&column| widths[column])
        && widths[widest] > NARROWEST
    {
        widths[widest] -= 1;
    }
}

/// 0, or 1 for a build or a check that failed.
pub fn status(passed: bool) -> ExitCode {
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
