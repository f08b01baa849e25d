//! Rows under a heading, in aligned columns. On a terminal, long cells are cut to fit.

use console::{Alignment, Term, measure_text_width, pad_str, truncate_str};

use super::output::out;
use crate::base::text::one_line;

/// To fit a terminal, only columns wider than this are cut.
const SHORT_COLUMN: usize = 16;
/// No column is cut to less than this.
const NARROWEST: usize = 10;
const GAP: &str = "  ";

/// Prints `rows` under `heading`.
pub fn print<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let mut lines = vec![heading.map(str::to_owned)];
    lines.extend(rows.into_iter().map(|row| row.map(|cell| one_line(&cell))));
    let widest =
        |column: usize| lines.iter().map(|it| measure_text_width(&it[column])).max().unwrap_or(0);
    let mut widths: [usize; N] = std::array::from_fn(widest);
    let room = terminal_width();
    if let Some(room) = room {
        narrow(&mut widths, room.saturating_sub(GAP.len() * (N - 1)));
    }
    let cell = |(text, width): (&String, usize)| match room {
        Some(_) => pad_str(&cut(text, width), width, Alignment::Left, None).into_owned(),
        None => pad_str(text, width.min(80), Alignment::Left, None).into_owned(),
    };
    for line in &lines {
        let line = Vec::from_iter(line.iter().zip(widths).map(cell)).join(GAP);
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
