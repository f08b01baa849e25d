//! `clstash cache warm`.

mod batch;
mod watch;

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use self::batch::{Summary, Warmer};
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::base::units::{Size, parse_duration};
use crate::cache::Cache;
use crate::cli::commands::output::{self, err};
use crate::cli::commands::progress;
use crate::cli::commands::settings::{self, Settings};
use crate::cli::warm::{self, Shard, StoppableRemote};
use crate::drivers;
use crate::finish::{Job, Origin};
use crate::opencl::Selector;

const EXAMPLES: &str = "\
Examples:
  clstash cache warm saxpy.cl --options '-D N=4' --device gpu
  clstash cache warm clstash.toml --pin            Warm a deployment, and keep it from eviction
  clstash cache warm clstash.toml --check          Fail unless all of it is cached
  clstash cache warm --recorded                    Rebuild and finish what applications have built
  clstash cache warm kernels --shard auto --push   One task's part of an array job
  clstash cache warm --recorded --watch --push     Keep the remote warm for this kind of node";

/// Compile programs ahead of time, and finish their entries
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Source or SPIR-V files, TOML manifests, and directories of them
    #[arg(value_name = "FILE|DIR|MANIFEST", required_unless_present_any = ["recorded", "watch"])]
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
    /// Of the recorded recipes, only those that this application builds
    #[arg(long, value_name = "NAME", requires = "recorded", conflicts_with = "watch")]
    app: Vec<String>,
    /// Compile and store nothing, and fail unless all is cached
    #[arg(long)]
    check: bool,
    /// Fail if anything is left to compile, at build or at launch
    #[arg(long)]
    strict: bool,
    /// Have eviction take other entries first
    #[arg(long, conflicts_with = "check")]
    pin: bool,
    /// Print the logs of builds that succeeded too
    #[arg(long)]
    logs: bool,
    /// How many programs to compile at once [default: the number of cores, or fewer if that suits
    /// the driver; 1 with --check]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// The time limit for each program [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// The memory limit for each of the jobs [default: none; 4GiB with --watch]
    #[arg(long, value_name = "SIZE")]
    max_memory: Option<Size>,
    /// On NVIDIA and radeonsi, make no machine code [variable: CLSTASH_MACHINE_CODE]
    #[arg(long)]
    no_machine_code: bool,
    #[command(flatten)]
    fleet: Fleet,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Across machines")]
struct Fleet {
    /// Sign each program and copy it to the remote, as soon as it is warm
    #[arg(long, conflicts_with = "check")]
    push: bool,
    /// Sign even what came from elsewhere with no trusted signature
    #[arg(long, requires = "push")]
    vouch: bool,
    /// Only part I of N, counting from 0; `auto` asks Slurm, MPI or Kubernetes
    #[arg(long, value_name = "I/N|auto", default_value = "0/1")]
    shard: Shard,
    /// Follow the remote's recipes and build them, until stopped
    #[arg(long, requires = "recorded", conflicts_with_all = ["inputs", "options", "check", "strict"])]
    watch: bool,
    /// The pause between looks at the remote
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "1m", requires = "watch")]
    interval: Duration,
    /// Watch with no trusted keys, and so compile what anyone writes to the remote
    #[arg(long, requires = "watch")]
    allow_untrusted: bool,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let mut config = settings.config()?;
        config.machine_code &= !self.no_machine_code;
        let cache = Cache::new(config)?;
        if !self.check {
            settings::writable(&cache)?.0.create_dir("tmp")?;
        }
        let stop = progress::interruption();
        let needs_remote = self.fleet.watch || self.fleet.push;
        let remote = needs_remote.then(|| StoppableRemote::new(&cache, &stop)).transpose()?;
        let pushes_to = if self.fleet.push { remote.as_ref() } else { None };
        let warmer =
            Warmer { args: &self, cache: &cache, pushes_to, stop: &stop, json: settings.json };
        if let (true, Some(remote)) = (self.fleet.watch, &remote) {
            return watch::run(&warmer, remote).map(|()| ExitCode::SUCCESS);
        }

        let jobs = self.jobs(&cache)?;
        if !self.check {
            add_stray_launch_code(&cache, &jobs);
        }
        let (results, summary) = warmer.run(&jobs)?;
        if warmer.is_stopped() {
            let left = jobs.len() - results.len();
            err!("clstash: interrupted with {left} to go; what was finished is kept");
            return Ok(progress::INTERRUPTED.into());
        }
        Ok(output::status(self.passes(&summary)))
    }

    fn passes(&self, Summary { report, shortfalls, pushed }: &Summary) -> bool {
        let is_all_cached = report.hits == report.programs.len();
        let leaves_nothing = report.bypassed == 0 && shortfalls.is_empty();
        report.failed == 0
            && (is_all_cached || !self.check)
            && (leaves_nothing || !self.strict)
            && pushed.as_ref().is_none_or(|tally| tally.refused.is_empty())
    }

    fn jobs(&self, cache: &Cache) -> Result<Vec<Job>> {
        let options = settings::options(&self.options);
        let mut programs = Vec::new();
        for input in &self.inputs {
            programs.extend(warm::programs_in(input, &options)?);
        }
        if self.recorded {
            programs.extend(warm::recorded(cache, &self.app)?);
        }
        // A check must not pass because there was nothing to check.
        if programs.is_empty() && (self.check || self.strict) {
            let flag = if self.check { "--check" } else { "--strict" };
            return Err(Error::store(flag, "no recipes are recorded, so nothing is cached"));
        }

        let devices = Selector::any_of(&self.device)?;
        let mut wanted = 0;
        for program in &programs {
            if devices.iter().any(|device| program.is_for(device)) {
                wanted += 1;
            } else {
                let name = one_line(&program.name);
                err!("clstash: passing over {name}, which is for other devices");
            }
        }
        if wanted == 0 && !programs.is_empty() {
            return Err(Error::invalid("devices", "no program is for any of the chosen devices"));
        }
        let part = self.fleet.shard.select(programs);
        Job::for_each(&part, &devices, cache.config())
    }
}

/// Workers have driver caches of their own, and so can't see what applications have left in the user's.
fn add_stray_launch_code(cache: &Cache, jobs: &[Job]) {
    for job in jobs.iter().filter(|job| drivers::of(&job.identity).uses_launches(&job.identity)) {
        if let Origin::Recorded(recipe) = job.origin
            && let Some(entry) = cache.tiers().stored(job.identity.key(recipe))
        {
            cache.with_stray_launch_code(entry);
        }
    }
}
