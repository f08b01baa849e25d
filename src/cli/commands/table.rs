//! Rows under a heading, in aligned columns. On a terminal, long cells are cut to fit.

use console::{Alignment, Term, measure_text_width, pad_str, truncate_str};

use super::output::out;
use crate::base::text::one_line;

/// To fit a terminal, only columns wider than this are cut.
const SHORT_COLUMN: usize = 16;
/// No column is cut to less than this.
const NARROWEST: usize = 10;
const GAP: &str = "  ";

/// A table whose rows may come in several lots. A later lot may widen its columns.
pub struct Table<const N: usize> {
    /// Until it is printed.
    heading: Option<[String; N]>,
    widest: [usize; N],
}

impl<const N: usize> Table<N> {
    /// Prints nothing yet.
    pub fn new(heading: [&str; N]) -> Self {
        Self { heading: Some(heading.map(str::to_owned)), widest: [0; N] }
    }

    /// Prints `rows`, and before them the heading if they are the first.
    pub fn print(&mut self, rows: impl IntoIterator<Item = [String; N]>) {
        let rows = rows.into_iter().map(|row| row.map(|cell| one_line(&cell)));
        let rows: Vec<_> = self.heading.take().into_iter().chain(rows).collect();
        for row in &rows {
            for (widest, cell) in self.widest.iter_mut().zip(row) {
                *widest = measure_text_width(cell).max(*widest);
            }
        }
        let mut widths = self.widest;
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
