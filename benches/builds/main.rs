//! What a build costs on a new machine: with no cache, with each peer's, and with clstash.
//!
//! Every sample is a new process with an empty home and, but for one column, an empty driver cache.
//! `docs/performance.md` describes the columns. Run it with `scripts/bench builds --help`.

mod chart;
mod columns;
mod job;
mod sample;
mod scaling;
#[path = "../statistics/mod.rs"]
mod statistics;
mod tables;
mod workloads;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Parser;
use clstash::Selector;

use crate::columns::{Bench, Column};
use crate::sample::Sample;
use crate::tables::Row;
use crate::workloads::Set;

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// A column takes no more samples of a program once they have taken this long.
const PATIENCE: Duration = Duration::from_millis(1500);

#[derive(Parser)]
struct Arguments {
    /// The device to measure: the first that this selects
    #[arg(long, default_value = "all")]
    device: String,
    /// The programs to measure
    #[arg(long, value_delimiter = ',', default_value = "fixtures,clblast,clfft,darktable,hashcat")]
    sets: Vec<Set>,
    /// The most samples for each figure
    #[arg(long, default_value_t = 9)]
    samples: usize,
    /// Keep the filled caches here, and reuse the peers' next time
    #[arg(long)]
    keep: Option<PathBuf>,
    /// Draw the times to first result into this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    /// Only time `cache warm` on these programs, with one job and with several
    #[arg(long)]
    scaling: bool,
    /// Cargo gives this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Fallible<()> {
    if let Some(result) = sample::run_if_asked() {
        return result;
    }
    let arguments = Arguments::parse();
    let device = arguments.device.parse::<Selector>()?.devices()?.remove(0);
    let scratch = tempfile::tempdir()?;
    let title = format!("{}, driver {}", device.name, device.driver);
    let bench = Bench::new(device, arguments.keep.as_deref().unwrap_or(scratch.path()))?;
    println!("## {title}");

    let mut jobs = Vec::new();
    for set in &arguments.sets {
        jobs.extend(set.jobs(&bench)?);
    }
    if arguments.scaling {
        return bench.print_scaling(&jobs);
    }
    bench.fill_caches(&jobs)?;
    let mut rows = Vec::new();
    for job in &jobs {
        eprintln!("measuring {}", job.name);
        let mut cells: Vec<_> =
            bench.columns(job).map(|it| (it, Vec::new(), Duration::ZERO)).collect();
        // The columns take turns, so that a slow moment falls on all of them.
        for _ in 0..arguments.samples {
            for (column, samples, spent) in cells.iter_mut().filter(|cell| cell.2 < PATIENCE) {
                let start = Instant::now();
                let sample: Sample = bench.sample(job, *column)?;
                *spent += Duration::from_secs_f64(sample.millis / 1e3).max(start.elapsed() / 4);
                samples.push(sample);
            }
        }
        let disk = |column: Column| bench.disk_use(job, column);
        rows.push(Row::new(job, cells.into_iter().map(|it| (it.0, it.1, disk(it.0))))?);
    }
    tables::print(&rows);
    arguments.chart.map_or(Ok(()), |path| Ok(std::fs::write(path, chart::draw(&title, &rows))?))
}
