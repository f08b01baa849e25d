//! The time to first result, as dots on a logarithmic scale.

use crate::columns::Column;
use crate::tables::{Row, mean, number};

const LEFT: f64 = 130.0;
const DECADE: f64 = 100.0;
const LINE: usize = 24;

/// Where a time lies, on a scale from 0.1 ms to 10 s.
fn x(millis: f64) -> f64 {
    LEFT + (millis.log10() + 1.0).clamp(0.0, 5.0) * DECADE
}

pub fn draw(title: &str, rows: &[Row]) -> String {
    let launched: Vec<_> = rows.iter().filter(|row| row.launched).collect();
    let figure = |column| Some((column, mean(&launched, column, |cell| Some(cell.millis))?));
    let dots: Vec<_> =
        Column::ALL.into_iter().filter(|it| *it <= Column::Run).filter_map(figure).collect();
    let (bottom, title) =
        (44 + dots.len() * LINE, title.replace('&', "&amp;").replace('<', "&lt;"));
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='700' height='{}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='10' y='16' font-weight='bold'>Time to first result</text><text x='10' y='31' fill='#666' font-size='11'>{title}</text>\n",
        bottom + 26
    );
    for (millis, label) in [
        (0.1, "0.1 ms"),
        (1.0, "1 ms"),
        (1e1, "10 ms"),
        (1e2, "100 ms"),
        (1e3, "1 s"),
        (1e4, "10 s"),
    ] {
        let (x, below) = (x(millis), bottom + 16);
        svg += &format!(
            "<path d='M{x} 38V{bottom}' stroke='#ddd'/><text x='{x}' y='{below}' text-anchor='middle' fill='#666'>{label}</text>\n"
        );
    }
    for (index, (column, millis)) in dots.into_iter().enumerate() {
        let (x, y, name) = (x(millis), 54 + index * LINE, column.title());
        let colour = if column >= Column::Library { "#0b6e4f" } else { "#777" };
        svg += &format!(
            "<g fill='{colour}'><text x='10' y='{}'>{name}</text><circle cx='{x:.0}' cy='{y}' r='5'/>\
             <text x='{:.0}' y='{0}'>{} ms</text></g>\n",
            y + 4,
            x + 10.0,
            number(millis)
        );
    }
    svg + "</svg>\n"
}
