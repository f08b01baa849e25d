//! What users wait for: the wall and processor time of whole commands, with and without clstash.
//!
//! `docs/performance.md` describes each experiment. Run them with `scripts/bench commands --help`.

mod case;
mod chart;
mod experiments;
mod host;
mod machine;
mod programs;
mod remote;
#[path = "../statistics/mod.rs"]
mod statistics;
mod table;
mod timer;
mod way;
mod workloads;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Parser;

use crate::case::Case;
use crate::experiments::Experiment;
use crate::way::Door;
use crate::workloads::Workload;

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

const WORKLOADS: &str = "clblast,clfft,pyopencl,opencv,openmm,tinygrad,pyfai,darktable";

/// Times whole commands on the one device that the loader shows. Choose it with OCL_ICD_VENDORS.
#[derive(Parser)]
struct Arguments {
    /// What to measure
    #[arg(default_values = ["first-run", "second-run", "ranks", "new-machine"])]
    experiments: Vec<Experiment>,
    /// Any of the default ones, hashcat, darktable:COUNT, clblast-program, clfft-program and sizes
    #[arg(long, value_delimiter = ',', default_value = WORKLOADS)]
    workloads: Vec<Workload>,
    /// Only these columns, beside each table's first
    #[arg(long, value_delimiter = ',')]
    columns: Vec<Door>,
    /// The most samples for each figure
    #[arg(long, default_value = "9")]
    samples: NonZero<usize>,
    /// A row starts no further round of samples that would end after this many seconds
    #[arg(long, default_value_t = 300)]
    seconds: u64,
    /// Where the workloads are built. What is there already is used as it is
    #[arg(long, default_value = "target/bench")]
    built: PathBuf,
    /// Cargo gives this
    #[arg(long, hide = true)]
    bench: bool,
}

/// What all the experiments of a run share.
pub struct Bench {
    /// The name of the device.
    device: String,
    built: PathBuf,
    scratch: tempfile::TempDir,
    samples: usize,
    time_for_row: Duration,
}

fn main() -> Fallible<()> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    match &Vec::from_iter(words.iter().map(String::as_str))[..] {
        [timer::ROLE, ranks, command @ ..] => timer::run(ranks.parse()?, command),
        [host::ROLE, programs, how, limit] => host::run(Path::new(programs), how, limit.parse()?),
        ["chart", page, ..] => chart::print(&std::fs::read_to_string(page)?),
        _ => measure(Arguments::parse()),
    }
}

fn measure(arguments: Arguments) -> Fallible<()> {
    // Each application chooses a device in its own way, and only thus do they all agree.
    let [device] = &clstash::devices()?[..] else {
        return Err("the loader must show one device; set OCL_ICD_VENDORS to its .icd file".into());
    };
    let cores = std::thread::available_parallelism()?;
    println!("## {}, driver {}, {cores} cores", device.name, device.driver);

    std::fs::create_dir_all(&arguments.built)?;
    let bench = Bench {
        device: device.name.clone(),
        built: arguments.built.canonicalize()?,
        scratch: tempfile::tempdir()?,
        samples: arguments.samples.get(),
        time_for_row: Duration::from_secs(arguments.seconds),
    };
    let cases = arguments.workloads.iter().map(|workload| Case::new(&bench, *workload));
    let mut cases = cases.collect::<Fallible<Vec<_>>>()?;
    let mut tables = Vec::new();
    let mut failures = 0;
    for experiment in arguments.experiments {
        let (table, failed) = experiment.run(&mut cases, &arguments.columns);
        tables.push(table);
        failures += failed;
    }
    table::summarise(&tables);
    if failures > 0 {
        return Err(format!("{failures} rows could not be measured").into());
    }
    Ok(())
}
