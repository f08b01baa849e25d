//! `clstash explain`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;

use crate::api::Explainer;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::cache::Cache;
use crate::cli::catalogue::{Catalogue, Miss, Streak};
use crate::cli::commands::output::out;
use crate::cli::commands::settings::Settings;
use crate::cli::commands::{output, progress, settings, times};
use crate::cli::warm;
use crate::config::Config;
use crate::finish::report::Verdict;
use crate::finish::{Done, Goal, Job, Origin, Pool};
use crate::opencl::Selector;
use crate::recipe;
use crate::recipe::explain::{ChangedLines, Description, Explanation, Texts};
use crate::store::remote::Remote;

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
    /// How many of the last misses, bypasses and failed builds to explain, up to 200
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
    lines: Vec<ChangedLines>,
    varies: Option<Streak>,
    ignored_options: Vec<String>,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let cache = settings.cache()?;
        let mut rows = match &self.file {
            Some(file) => {
                let Some(rows) = self.probe(&cache, file)? else {
                    return Ok(progress::INTERRUPTED.into());
                };
                rows
            }
            None => {
                let catalogue = Catalogue::new(settings::local(&cache)?);
                let misses = catalogue.misses(self.last, &cache)?;
                misses.into_iter().map(Row::past).collect()
            }
        };
        add_remote_problem(&mut rows, cache.config())?;
        if settings.json {
            output::json(&serde_json::json!({ "programs": rows }));
        } else if rows.is_empty() {
            out!("no miss or bypass is on record");
        } else {
            rows.iter().for_each(Row::show);
        }
        let is_unexamined =
            self.file.is_some() && rows.iter().any(|it| it.outcome == Verdict::Failed);
        Ok(output::status(!is_unexamined))
    }

    /// Gives `None` if interrupted.
    fn probe(&self, cache: &Cache, file: &Path) -> Result<Option<Vec<Row>>> {
        let programs = warm::programs_in(file, &settings::options(&self.options))?;
        let jobs = Job::for_each(&programs, &Selector::any_of(&self.device)?, cache.config())?;
        if jobs.is_empty() {
            return Err(Error::invalid("devices", "no program is for any of the chosen devices"));
        }

        let stop = progress::interruption();
        let mut pool = Pool::new(cache.config());
        pool.size = std::num::NonZero::<usize>::MIN;
        let results = pool.run(&jobs, Goal::Check, &stop, |_, _| ())?;
        if stop.load(Ordering::Relaxed) {
            return Ok(None);
        }

        let explainer = Explainer::new(cache);
        let row = |(job, done): (&Job, Done)| {
            let explanation = done.absent.as_ref().map(|absent| {
                let cached = explainer.related(absent, |_| true);
                explainer.compare(absent, &cached, || texts_on_disk(job, absent))
            });
            Row::present(done, explanation, &ignored_options(job, cache))
        };
        Ok(Some(jobs.iter().zip(results).map(row).collect()))
    }
}

/// A build can't tell a bucket's denial from a miss, so the remote is checked now.
fn add_remote_problem(rows: &mut [Row], config: &Config) -> Result<()> {
    let mut misses = rows.iter_mut().filter(|row| row.outcome == Verdict::Miss).peekable();
    if misses.peek().is_some()
        && let Some(remote) = Remote::new(config)?
        && let Some(problem) =
            remote.check(config.remote_timeout).unwrap_or_else(|error| Some(error.to_string()))
    {
        for row in misses.filter(|row| !row.reasons.contains(&problem)) {
            row.reasons.push(problem.clone());
        }
    }
    Ok(())
}

/// The source and headers of a program that has no recipe on record, since it was only looked up.
fn texts_on_disk(job: &Job, description: &Description) -> Option<Texts> {
    let Origin::Files { paths, directory, .. } = &job.origin else { return None };
    let directory = Path::new(directory.as_deref().unwrap_or_default());
    let paths: Vec<_> = paths.iter().map(|path| directory.join(path)).collect();
    let source = recipe::read_joined(&paths).ok()?;
    let read =
        |(path, _): &(String, _)| Some((path.clone(), recipe::read_file(path.as_ref()).ok()?));
    let headers = description.headers.iter().flat_map(|sought| &sought.found).filter_map(read);
    Some(Texts { sources: vec![(job.name.clone(), source)], headers: headers.collect() })
}

fn ignored_options(job: &Job, cache: &Cache) -> Vec<Vec<u8>> {
    let Origin::Files { options, .. } = &job.origin else { return Vec::new() };
    let mut options = options.clone();
    options.ignore(&cache.config().ignore_options);
    options.ignored().to_vec()
}

fn as_text(options: &[Vec<u8>]) -> Vec<String> {
    options.iter().map(|option| String::from_utf8_lossy(option).into_owned()).collect()
}

impl Row {
    fn present(Done { row, .. }: Done, why: Option<Explanation>, ignored: &[Vec<u8>]) -> Self {
        let (reasons, nearest, lines) = match why {
            Some(why) => (why.differences, why.nearest, why.lines),
            None => (Vec::from_iter(row.reason), None, Vec::new()),
        };
        Self {
            name: row.name,
            device: Some(row.device),
            key: row.key,
            outcome: row.outcome,
            reasons,
            nearest: nearest.map(|key| key.to_string()),
            time: None,
            lines,
            varies: None,
            ignored_options: as_text(ignored),
        }
    }

    fn past(miss: Miss) -> Self {
        Self {
            name: miss.name,
            device: miss.device,
            key: miss.key.map(|key| key.to_string()),
            outcome: miss.verdict,
            reasons: miss.explanation.differences,
            nearest: miss.explanation.nearest.map(|key| key.to_string()),
            time: Some(miss.time.as_secs()),
            lines: miss.explanation.lines,
            varies: miss.streak,
            ignored_options: as_text(&miss.ignored),
        }
    }

    fn show(&self) {
        let outcome = format!("{:?}", self.outcome).to_lowercase();
        let device = self.device.as_ref().map(|device| format!(" on {device}")).unwrap_or_default();
        let time = self.time.and_then(|it| UNIX_EPOCH.checked_add(Duration::from_secs(it)));
        let when = time.map(|time| format!(", {}", times::ago(time))).unwrap_or_default();
        out!("{outcome:8} {}{when}", one_line(&format!("{}{device}", self.name)));

        let mut details: Vec<_> = self.reasons.iter().map(|reason| one_line(reason)).collect();
        details.extend(self.lines.iter().map(ChangedLines::to_string));
        details.extend(self.varies.iter().map(Streak::to_string));
        if !self.ignored_options.is_empty() {
            let options = one_line(&self.ignored_options.join(" "));
            details.push(format!("CLSTASH_IGNORE_OPTIONS left {options} out of the key"));
        }
        for line in details.iter().flat_map(|detail| detail.lines()) {
            out!("{:8} {line}", "");
        }
    }
}
