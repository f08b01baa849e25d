//! Draws the performance page's table of new machines, as dots on a logarithmic scale:
//! `scripts/bench commands chart docs/performance.md > docs/new-machine.svg`.

use crate::Fallible;

const HEADING: &str = "## A new machine";
const LEFT: f64 = 200.0;
const DECADE: f64 = 140.0;
const TOP: usize = 44;
const LINE: usize = 20;

/// The attributes of the dots for no cache, steady, and clstash.
const DOTS: [(&str, &str); 3] = [
    ("no cache", "r='4' fill='#999'"),
    ("steady", "r='6' fill='none' stroke='#333'"),
    ("new machine with clstash", "r='4' fill='#0b6e4f'"),
];

/// Where a time lies, on a scale that starts at 10 ms.
fn x(millis: f64) -> f64 {
    (LEFT + (millis.log10() - 1.0) * DECADE).round()
}

/// A row's name and its three times. Its cells are the driver, the workload, the milliseconds with
/// no cache and when steady, and last the ratio of `run` to steady.
fn row(line: &str) -> Option<(String, [f64; 3])> {
    let cells: Vec<_> =
        line.strip_prefix('|')?.strip_suffix('|')?.split('|').map(str::trim).collect();
    let number = |cell: &str| cell.split(' ').next()?.replace(',', "").parse::<f64>().ok();
    let [driver, workload, uncached, steady, .., ratio] = cells[..] else { return None };
    let times = [number(uncached)?, number(steady)?, number(steady)? * number(ratio)?];
    let name =
        format!("<tspan font-weight='bold'>{driver}</tspan><tspan x='90'>{workload}</tspan>");
    Some((name, times))
}

pub fn print(page: &str) -> Fallible<()> {
    let section = page.lines().skip_while(|line| *line != HEADING).skip(1);
    let rows: Vec<_> = section.take_while(|line| !line.starts_with('#')).filter_map(row).collect();
    if rows.is_empty() {
        return Err(format!("the page has no table under {HEADING}").into());
    }
    let bottom = TOP + rows.len() * LINE;
    println!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='790' height='{}' font-family='sans-serif' \
         font-size='13'>\n<rect width='100%' height='100%' fill='white'/>",
        bottom + 24
    );
    println!("<text x='10' y='20' font-weight='bold'>The whole command</text>");
    for (left, (label, dot)) in (210..).step_by(100).zip(DOTS) {
        println!(
            "<circle cx='{left}' cy='16' {dot}/><text x='{}' y='20'>{label}</text>",
            left + 10
        );
    }
    for (millis, label) in
        [(1e1, "10 ms"), (1e2, "0.1 s"), (1e3, "1 s"), (1e4, "10 s"), (1e5, "100 s")]
    {
        let (x, below) = (x(millis), bottom + 14);
        println!("<path d='M{x} 32V{bottom}' stroke='#ddd'/>");
        println!("<text x='{x}' y='{below}' text-anchor='middle' fill='#666'>{label}</text>");
    }
    for (y, (name, times)) in (TOP..).step_by(LINE).zip(rows) {
        println!("<text x='10' y='{}'>{name}</text>", y + 4);
        println!("<path d='M{} {y}H{}' stroke='#ccc'/>", x(times[2]), x(times[0]));
        for (millis, (_, dot)) in times.into_iter().zip(DOTS) {
            println!("<circle cx='{}' cy='{y}' {dot}/>", x(millis));
        }
    }
    println!("</svg>");
    Ok(())
}
