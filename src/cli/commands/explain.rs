//! `clstash explain`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::Ordering;

use crate::api::Explainer;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::cache::Cache;
use crate::cli::catalogue::{Catalogue, Explained};
use crate::cli::commands::output::out;
use crate::cli::commands::settings::Settings;
use crate::cli::commands::{output, progress, settings, times};
use crate::cli::warm;
use crate::config::Config;
use crate::finish::report::Verdict;
use crate::finish::{Goal, Job, Origin, Pool};
use crate::opencl::Selector;
use crate::recipe;
use crate::recipe::explain::{Description, Texts};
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
            None => Catalogue::new(settings::local(&cache)?).misses(self.last, &cache)?,
        };
        add_remote_problem(&mut rows, cache.config())?;
        if settings.json {
            output::json_list("programs", &rows);
        } else if rows.is_empty() {
            out!("no miss or bypass is on record");
        } else {
            rows.iter().for_each(show);
        }
        let is_unexamined =
            self.file.is_some() && rows.iter().any(|it| it.outcome == Verdict::Failed);
        Ok(output::status(!is_unexamined))
    }

    /// Gives `None` if interrupted.
    fn probe(&self, cache: &Cache, file: &Path) -> Result<Option<Vec<Explained>>> {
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
        let mut rows = Vec::new();
        for (job, done) in jobs.iter().zip(results) {
            let mut row = Explained::new(done.row.name, done.row.outcome, done.row.reason);
            row.device = Some(done.row.device);
            row.key = done.row.key;
            if let Some(absent) = &done.absent {
                let cached = explainer.related(absent, |_| true);
                let texts = || texts_on_disk(job, absent);
                row.set_explanation(explainer.compare(absent, &cached, texts));
            }
            if let Origin::Files { mut options, .. } = job.origin.clone() {
                options.ignore(&cache.config().ignore_options);
                row.set_ignored(&options);
            }
            rows.push(row);
        }
        Ok(Some(rows))
    }
}

/// A build can't tell a bucket's denial from a miss, so the remote is checked now.
fn add_remote_problem(rows: &mut [Explained], config: &Config) -> Result<()> {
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

fn show(row: &Explained) {
    let outcome = format!("{:?}", row.outcome).to_lowercase();
    let device = row.device.as_ref().map(|device| format!(" on {device}")).unwrap_or_default();
    let when = row.time.map(|time| format!(", {}", times::ago(time))).unwrap_or_default();
    out!("{outcome:8} {}{when}", one_line(&format!("{}{device}", row.name)));

    let mut details: Vec<_> = row.reasons.iter().map(|reason| one_line(reason)).collect();
    details.extend(row.lines.iter().map(ToString::to_string));
    details.extend(row.varies.iter().map(ToString::to_string));
    if !row.ignored_options.is_empty() {
        let options = one_line(&row.ignored_options.join(" "));
        details.push(format!("CLSTASH_IGNORE_OPTIONS left {options} out of the key"));
    }
    for line in details.iter().flat_map(|detail| detail.lines()) {
        out!("{:8} {line}", "");
    }
}
