//! `clstash cache warm`.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::units::parse_duration;
use crate::cache::Cache;
use crate::cli::commands::output::{err, out};
use crate::cli::commands::settings::Settings;
use crate::cli::commands::{output, progress, settings};
use crate::cli::warm;
use crate::finish::report::{Report, Verdict};
use crate::finish::{Done, Goal, Job, Pool};
use crate::opencl::Selector;

const EXAMPLES: &str = "\
Examples:
  clstash cache warm saxpy.cl --options '-D N=4' --device gpu
  clstash cache warm clstash.toml --pin     Warm a deployment, and keep it from eviction
  clstash cache warm clstash.toml --check   Fail unless all of it is cached
  clstash cache warm --recorded             Rebuild and finish what applications have built";

/// Compile programs ahead of time, and finish their entries
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Source or SPIR-V files, TOML manifests, and directories of them
    #[arg(value_name = "FILE|DIR|MANIFEST", required_unless_present = "recorded")]
    inputs: Vec<PathBuf>,
    /// Compiler options, as the application gives them
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, requires = "inputs")]
    options: Vec<OsString>,
    /// Only these devices: cpu, gpu, an index, part of a name, or platform=TEXT,name=TEXT
    #[arg(long, value_name = "SELECTOR")]
    device: Vec<Selector>,
    /// Also rebuild every recorded recipe
    #[arg(long)]
    recorded: bool,
    /// Compile and store nothing, and fail unless all is cached
    #[arg(long)]
    check: bool,
    /// Have eviction take other entries first
    #[arg(long, conflicts_with = "check")]
    pin: bool,
    /// How many programs to compile at once [default: the number of cores; 1 with --check]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// The time limit for each program [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// On NVIDIA, keep PTX rather than make machine code [variable: CLSTASH_MACHINE_CODE]
    #[arg(long)]
    no_machine_code: bool,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let mut config = settings.config()?;
        config.machine_code &= !self.no_machine_code;
        let cache = Cache::new(config)?;
        if self.check {
            progress::wait_for_jobs(&cache);
        } else {
            settings::writable(&cache)?.0.create_dir("tmp")?;
        }
        let stop = progress::interruption();
        let jobs = self.jobs(&cache)?;
        let goal = match (self.check, self.pin) {
            (true, _) => Goal::Check,
            (_, true) => Goal::Pin,
            _ => Goal::Warm,
        };
        let mut pool = Pool::new(cache.config())?;
        if self.check {
            // Each context takes GPU memory from the application.
            pool.size = NonZero::<usize>::MIN;
        }
        pool.size = self.jobs.unwrap_or(pool.size);
        pool.time_limit = self.timeout.unwrap_or(pool.time_limit);

        let bar = progress::bar(if self.check { "checking" } else { "warming" }, jobs.len());
        let (cached, mut warned) = (LazyCell::new(|| cache.descriptions()), BTreeSet::new());
        let results = pool.run(&jobs, goal, &stop, |_, done| {
            if let Some(absent) = &done.absent {
                done.row.explain(absent, &cached);
            }
            done.warning = done.warning.take().filter(|warning| warned.insert(warning.clone()));
            bar.suspend(|| show(done, settings.json));
            bar.inc(1);
        });
        bar.finish_and_clear();

        let report = Report::new(results?.into_iter().map(|done| done.row).collect());
        if settings.json {
            output::json(&report)
        } else {
            out!("{report}")
        }
        if stop.load(Ordering::Relaxed) {
            err!(
                "clstash: interrupted with {} to go; what was finished is kept",
                jobs.len() - report.programs.len()
            );
            return Ok(progress::INTERRUPTED.into());
        }
        Ok(output::status(if self.check { report.hits == jobs.len() } else { report.failed == 0 }))
    }

    fn jobs(&self, cache: &Cache) -> Result<Vec<Job>> {
        let options = settings::options(&self.options);
        let mut programs = Vec::new();
        for input in &self.inputs {
            programs.extend(warm::programs_in(input, &options)?);
        }
        if self.recorded {
            programs.extend(warm::recorded(cache)?);
        }
        let devices = Selector::any_of(&self.device)?;
        for program in &programs {
            if !devices.iter().any(|device| program.is_for(device)) {
                err!("clstash: passing over {}, which is for other devices", program.name);
            }
        }
        let jobs = Job::for_each(&programs, &devices)?;
        // A readiness probe must not pass because there was nothing to check.
        match (jobs.is_empty(), programs.is_empty()) {
            (true, false) => {
                Err(Error::invalid("devices", "no program is for any of the chosen devices"))
            }
            (true, true) if self.check => {
                Err(Error::store("--check", "no recipes are recorded, so nothing is cached"))
            }
            _ => Ok(jobs),
        }
    }
}

fn show(done: &Done, json: bool) {
    let row = &done.row;
    let reason = row.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let verdict = match row.outcome {
        Verdict::Hit if done.finished => "finished",
        Verdict::Hit => "hit",
        Verdict::Miss => "miss",
        Verdict::Bypass => "bypass",
        Verdict::Failed => "FAILED",
    };
    if !json {
        out!("{verdict:8} {} on {} ({:.0} ms){reason}", row.name, row.device, row.millis);
    } else if row.outcome == Verdict::Failed {
        err!("clstash: {} on {}{reason}", row.name, row.device);
    }
    if !done.log.is_empty() {
        err!("--- {} on {} ---\n{}", row.name, row.device, done.log.trim_end());
    }
    if let Some(warning) = &done.warning {
        err!("clstash: warning: {warning}");
    }
}
