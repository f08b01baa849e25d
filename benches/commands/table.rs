//! Takes samples in turns, and prints a Markdown table of them, each row as soon as it is known.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::machine::Printed;
use crate::statistics::median;
use crate::{Bench, Fallible};

/// One column's samples in one row. Empty where the column doesn't apply.
pub type Samples = Vec<Printed>;

impl Bench {
    /// Samples each of `columns`, which take turns so that a slow moment falls on all of them.
    /// `sample` is given the column and the round.
    pub fn take_turns(
        &self,
        columns: usize,
        mut sample: impl FnMut(usize, usize) -> Fallible<Option<Printed>>,
    ) -> Fallible<Vec<Samples>> {
        let mut samples = vec![Samples::new(); columns];
        let start = Instant::now();
        for round in 0..self.samples {
            for column in (0..columns).map(|turn| (round + turn) % columns) {
                samples[column].extend(sample(column, round)?);
            }
            // Samples that were taken earlier cost nothing now, but their successors would.
            let latest = samples.iter().filter_map(|column| column.last());
            let next_round = latest.map(Printed::wall).sum::<Fallible<_>>()?;
            if start.elapsed().saturating_add(next_round) > self.time_for_row {
                break;
            }
        }
        Ok(samples)
    }
}

/// A cell's median, beside that of its row's first column.
struct Comparison {
    workload: String,
    millis: f64,
    base: f64,
}

impl Comparison {
    fn ratio(&self) -> f64 {
        self.millis / self.base
    }
}

/// A workload has a row for each label. Each cell has its median, its spread, and its ratio to the
/// first column.
pub struct Table {
    title: String,
    columns: Vec<&'static str>,
    /// The figures that are read from each sample.
    labels: &'static [&'static str],
    /// By column and label.
    comparisons: BTreeMap<(usize, &'static str), Vec<Comparison>>,
}

impl Table {
    /// Prints its head.
    pub fn new(title: String, columns: Vec<&'static str>, labels: &'static [&'static str]) -> Self {
        println!("\n| {title}, ms | time | samples | {} |", columns.join(" | "));
        println!("|---|---|--:|{}", "--:|".repeat(columns.len()));
        Self { title, columns, labels, comparisons: BTreeMap::new() }
    }

    pub fn add(&mut self, workload: &str, columns: &[Samples]) -> Fallible<()> {
        self.labels.iter().try_for_each(|label| self.row(workload, label, columns))
    }

    fn row(&mut self, workload: &str, label: &'static str, columns: &[Samples]) -> Fallible<()> {
        let figures = |samples: &Samples| samples.iter().map(|it| it.figure(label)).collect();
        let columns: Vec<Vec<f64>> = columns.iter().map(figures).collect::<Fallible<_>>()?;
        let base = median(columns[0].iter().copied());
        print!("| {workload} | {label} | {} | {} |", columns[0].len(), cell(&columns[0]));
        for (column, figures) in columns.iter().enumerate().skip(1) {
            if !figures.is_empty() {
                let millis = median(figures.iter().copied());
                let comparison = Comparison { workload: workload.to_owned(), millis, base };
                print!(" {} = {:.3}x", cell(figures), comparison.ratio());
                self.comparisons.entry((column, label)).or_default().push(comparison);
            }
            print!(" |");
        }
        println!();
        Ok(())
    }

    /// Its rows of [the summary](summarise).
    fn print_summary(&self) {
        for (column, name) in self.columns.iter().enumerate() {
            for &label in self.labels {
                if let Some(comparisons) = self.comparisons.get(&(column, label)) {
                    print!("| {} | {name}, against {} | {label} |", self.title, self.columns[0]);
                    println!(" {} |", summary(comparisons));
                }
            }
        }
    }
}

/// Prints a row for each column and label of each table.
pub fn summarise(tables: &[Table]) {
    println!("\n| Summary | column | time | workloads | geometric mean | the worst workload |");
    println!("|---|---|---|--:|--:|---|");
    tables.iter().for_each(Table::print_summary);
}

fn summary(comparisons: &[Comparison]) -> String {
    let count = comparisons.len();
    let logarithms = comparisons.iter().map(|it| it.ratio().ln());
    let mean = (logarithms.sum::<f64>() / count as f64).exp();
    let worst = comparisons.iter().max_by(|a, b| a.ratio().total_cmp(&b.ratio()));
    let worst = worst.expect("a column is noted with its first comparison");
    let lost = worst.millis - worst.base;
    format!("{count} | {mean:.3}x | {}: {:.3}x, {lost:+.0} ms", worst.workload, worst.ratio())
}

/// The median and, as a part of it, half the distance between the quartiles.
fn cell(figures: &[f64]) -> String {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    let outside = sorted.len() / 4;
    let spread = (sorted[sorted.len() - 1 - outside] - sorted[outside]) / 2.0;
    let middle = median(sorted);
    let decimals = (2.0 - middle.log10().floor()).clamp(0.0, 2.0) as usize;
    if figures.len() == 1 {
        return format!("{middle:.decimals$}");
    }
    format!("{middle:.decimals$} ±{:.0}%", 100.0 * spread / middle)
}
