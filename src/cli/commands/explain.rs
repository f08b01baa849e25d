//! `clstash explain`.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::UNIX_EPOCH;

use serde::Serialize;

use crate::base::error::{Error, Result};
use crate::cache::Cache;
use crate::cli::catalogue::{Catalogue, Miss};
use crate::cli::commands::output::out;
use crate::cli::commands::settings::Settings;
use crate::cli::commands::{output, progress, settings, times};
use crate::cli::warm;
use crate::finish::report::Verdict;
use crate::finish::{Done, Goal, Job, Pool};
use crate::opencl::Selector;
use crate::recipe::explain::Explanation;

const EXAMPLES: &str = "\
Examples:
  clstash explain                               Why did the last builds miss?
  clstash explain saxpy.cl --options '-D N=8'   Would this hit now, and if not, why?";

/// Say why a build would miss, or why the last ones did
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A source or SPIR-V file, a manifest or a directory. Nothing is compiled or stored
    file: Option<PathBuf>,
    /// Compiler options, as the application gives them
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, requires = "file")]
    options: Vec<OsString>,
    /// Only these devices: cpu, gpu, an index, part of a name, or platform=TEXT,name=TEXT
    #[arg(long, value_name = "SELECTOR", requires = "file")]
    device: Vec<Selector>,
    /// How many of the last misses and bypasses to explain, up to 200
    #[arg(long, value_name = "N", default_value_t = 10, conflicts_with = "file")]
    last: usize,
}

#[derive(Serialize)]
struct Row {
    name: String,
    device: Option<String>,
    key: Option<String>,
    outcome: Verdict,
    reasons: Vec<String>,
    nearest: Option<String>,
    time: Option<u64>,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let cache = settings.cache()?;
        let rows = match &self.file {
            Some(file) => {
                let Some(rows) = self.probe(&cache, file)? else {
                    return Ok(progress::INTERRUPTED.into());
                };
                rows
            }
            None => {
                let catalogue = Catalogue::new(settings::local(&cache)?);
                let misses = catalogue.misses(self.last, || cache.descriptions())?;
                misses.into_iter().map(Row::past).collect()
            }
        };
        if settings.json {
            output::json(&serde_json::json!({ "programs": rows }));
        } else if rows.is_empty() {
            out!("no miss or bypass is on record");
        } else {
            rows.iter().for_each(Row::show);
        }
        Ok(output::status(rows.iter().all(|row| row.outcome != Verdict::Failed)))
    }

    /// Gives `None` if interrupted.
    fn probe(&self, cache: &Cache, file: &Path) -> Result<Option<Vec<Row>>> {
        let programs = warm::programs_in(file, &settings::options(&self.options))?;
        let jobs = Job::for_each(&programs, &Selector::any_of(&self.device)?)?;
        if jobs.is_empty() {
            return Err(Error::invalid("devices", "no program is for any of the chosen devices"));
        }
        let stop = progress::interruption();
        let mut pool = Pool::new(cache.config())?;
        pool.size = std::num::NonZero::<usize>::MIN;
        let cached = LazyCell::new(|| cache.descriptions());
        let rows = pool.run(&jobs, Goal::Check, &stop, |_, _| ())?.into_iter().map(|done| {
            let explanation = done.absent.as_ref().map(|absent| absent.explain(&*cached));
            Row::present(done, explanation)
        });
        Ok((!stop.load(Ordering::Relaxed)).then(|| rows.collect()))
    }
}

impl Row {
    fn present(Done { row, .. }: Done, explanation: Option<Explanation>) -> Self {
        Self {
            nearest: explanation.as_ref().and_then(|it| it.nearest).map(|key| key.to_string()),
            reasons: explanation.map_or(Vec::from_iter(row.reason), |it| it.differences),
            name: row.name,
            device: Some(row.device),
            key: row.key,
            outcome: row.outcome,
            time: None,
        }
    }

    fn past(Miss { event, explanation }: Miss) -> Self {
        Self {
            name: event.name,
            device: event.description.map(|it| it.identity.device().to_owned()),
            key: event.key.map(|key| key.to_string()),
            outcome: if event.outcome.is_miss() { Verdict::Miss } else { Verdict::Bypass },
            reasons: explanation.differences,
            nearest: explanation.nearest.map(|key| key.to_string()),
            time: Some(event.time.as_secs()),
        }
    }

    fn show(&self) {
        let outcome = format!("{:?}", self.outcome).to_lowercase();
        let device = self.device.as_ref().map(|device| format!(" on {device}")).unwrap_or_default();
        let time =
            self.time.and_then(|it| UNIX_EPOCH.checked_add(std::time::Duration::from_secs(it)));
        let when = time.map(|time| format!(", {}", times::ago(time))).unwrap_or_default();
        let heading = format!("{outcome:8} {}{device}{when}", self.name);
        for line in
            [heading].into_iter().chain(self.reasons.iter().map(|it| format!("{:8} {it}", "")))
        {
            out!("{}", crate::base::text::one_line(&line));
        }
    }
}
