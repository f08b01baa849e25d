//! What users wait for: the wall time of whole commands, with and without clstash.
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
mod workloads;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Parser;

use crate::case::Case;
use crate::experiments::Experiment;
use crate::workloads::Workload;

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// Times whole commands on the one device that the loader shows. Choose it with OCL_ICD_VENDORS.
#[derive(Parser)]
struct Arguments {
    /// What to measure
    #[arg(default_values = ["first-run", "new-machine"])]
    experiments: Vec<Experiment>,
    /// Any of clblast, clfft, pyopencl, opencv, hashcat, darktable, darktable:COUNT,
    /// clblast-program, clfft-program and sizes
    #[arg(long, value_delimiter = ',', default_value = "clblast,clfft,pyopencl,opencv,darktable")]
    workloads: Vec<Workload>,
    /// Columns to leave out, by their titles
    #[arg(long, value_delimiter = ',')]
    without: Vec<String>,
    /// The most samples for each figure
    #[arg(long, default_value = "9")]
    samples: NonZero<usize>,
    /// A row starts no further round of samples that would end after this many seconds
    #[arg(long, default_value_t = 300)]
    seconds: u64,
    /// Where the workloads are built. What is there already is used as it is
    #[arg(long, default_value = "target/bench")]
    built: PathBuf,
    /// For `hit`: this benchmark's executable in another release's target directory
    #[arg(long)]
    against: Option<PathBuf>,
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
    against: Option<PathBuf>,
    without: Vec<String>,
    samples: usize,
    time_for_row: Duration,
}

fn main() -> Fallible<()> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    match &Vec::from_iter(words.iter().map(String::as_str))[..] {
        [timer::ROLE, command @ ..] => timer::run(command),
        [host::ROLE, programs, how] => host::run(Path::new(programs), how),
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
        against: arguments.against.map(std::path::absolute).transpose()?,
        without: arguments.without,
        samples: arguments.samples.get(),
        time_for_row: Duration::from_secs(arguments.seconds),
    };
    let cases = arguments.workloads.iter().map(|workload| Case::new(&bench, *workload));
    let mut cases = cases.collect::<Fallible<Vec<_>>>()?;
    let mut failures = 0;
    for experiment in arguments.experiments {
        failures += experiment.run(&mut cases);
    }
    if failures > 0 {
        return Err(format!("{failures} rows could not be measured").into());
    }
    Ok(())
}
