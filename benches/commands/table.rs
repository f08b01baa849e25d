//! Takes samples in turns, and prints a Markdown table of them, each row as soon as it is known.

use std::time::Instant;

use crate::statistics::median;
use crate::{Bench, Fallible};

/// One column's samples in one row, in milliseconds. Empty where the column doesn't apply.
pub type Samples = Vec<f64>;

impl Bench {
    /// Samples each of `columns`, which take turns so that a slow moment falls on all of them.
    pub fn take_turns(
        &self,
        columns: usize,
        mut sample: impl FnMut(usize) -> Fallible<Option<f64>>,
    ) -> Fallible<Vec<Samples>> {
        let mut samples = vec![Samples::new(); columns];
        let start = Instant::now();
        for round in 0..self.samples {
            for column in (0..columns).map(|turn| (round + turn) % columns) {
                samples[column].extend(sample(column)?);
            }
            let after_next = start.elapsed().mul_f64((round + 2) as f64 / (round + 1) as f64);
            if after_next > self.time_for_row {
                break;
            }
        }
        Ok(samples)
    }
}

/// Each cell has its median, its spread, and its ratio to the first column.
pub struct Table {
    /// For each column, the ratios of its rows so far.
    ratios: Vec<Vec<f64>>,
}

impl Table {
    pub fn new(title: &str, columns: &[&str]) -> Self {
        println!("\n| {title} | samples | {} |", columns.join(" | "));
        println!("|---|--:|{}", "--:|".repeat(columns.len()));
        Self { ratios: vec![Vec::new(); columns.len()] }
    }

    pub fn row(&mut self, name: &str, columns: &[Samples]) {
        let base = median(columns[0].iter().copied());
        print!("| {name} | {} | {} |", columns[0].len(), figure(&columns[0]));
        for (samples, ratios) in columns.iter().zip(&mut self.ratios).skip(1) {
            if !samples.is_empty() {
                let ratio = median(samples.iter().copied()) / base;
                ratios.push(ratio);
                print!(" {} = {ratio:.3}x", figure(samples));
            }
            print!(" |");
        }
        println!();
    }

    pub fn end(self) {
        print!("| geometric mean | |");
        for ratios in self.ratios {
            if !ratios.is_empty() {
                let mean = ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64;
                print!(" {:.3}x", mean.exp());
            }
            print!(" |");
        }
        println!();
    }
}

/// The median and, as a part of it, half the distance between the quartiles.
fn figure(samples: &[f64]) -> String {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let outside = sorted.len() / 4;
    let spread = (sorted[sorted.len() - 1 - outside] - sorted[outside]) / 2.0;
    let middle = median(sorted);
    let decimals = (2.0 - middle.log10().floor()).clamp(0.0, 2.0) as usize;
    format!("{middle:.decimals$} ±{:.0}%", 100.0 * spread / middle)
}
