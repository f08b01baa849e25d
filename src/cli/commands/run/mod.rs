//! `clstash run`.

mod check;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

use serde::Serialize;

use self::check::Demands;
use crate::api::Explainer;
use crate::base::error::{Error, Result};
use crate::cache::Cache;
use crate::cli::commands::left;
use crate::cli::commands::output::err;
use crate::cli::commands::settings::Settings;
use crate::cli::run::loader::Loader;
use crate::cli::run::{Reported, Session};
use crate::config::{Config, Finish};
use crate::finish::report::{Report, Verdict};
use crate::sys::signals::Relay;
use crate::sys::{LibraryKind, loaders, signals};

const EXAMPLES: &str = "\
Examples:
  clstash run -- python3 train.py
  clstash run --report builds.json -- ./application --its-own-flag
  clstash run --strict -- ./smoke-test     Fail if anything had to be compiled

Exit status: the command's own; 1 if it succeeded but --require-hits or --strict is unmet; 126 or
127 if it can't be run or isn't found.";

const NEVER_LOADED: &str = "the layer was never loaded. The command made no OpenCL call, or it \
    dropped OPENCL_LAYERS, or it has a loader of its own that takes no layers; --strict tells which";

/// How often the spool is searched for a build that waits.
const SPOOL_PAUSE: Duration = Duration::from_millis(50);

/// Run a command, and cache the OpenCL programs that it builds
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Write each build's outcome to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    demands: Demands,
    /// Return when the command ends, and leave what needs a worker for `cache warm --recorded`
    #[arg(long)]
    no_wait: bool,
    /// The library that holds the command's own OpenCL loader, where `run` doesn't find that itself
    #[arg(long, value_name = "FILE", hide = !loaders::CAN_REPLACE)]
    loader: Option<PathBuf>,
    /// The command, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// What `--report` holds.
#[derive(Serialize)]
struct RunReport<'a> {
    #[serde(flatten)]
    builds: &'a Report,
    own_binaries: usize,
    shortfalls: &'a BTreeSet<String>,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let mut config = settings.config()?;
        if config.worker.is_none() {
            config.worker = std::env::current_exe().ok();
        }
        let cache = Cache::new(config)?;
        // A wrong path is better found now than after hours of work.
        let create = |path: &PathBuf| {
            File::create(path)
                .map_err(|why| Error::invalid(format!("--report {}", path.display()), why))
        };
        let report_file = self.report.as_ref().map(create).transpose()?;
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(variables(cache.config())?);

        let loader = Loader::for_command(&self.command, stated_loader(self.loader.as_deref())?);

        let mut relay = Relay::start();
        let mut session = Session::new(settings.layer, loader).map_err(|error| error.to_string());
        let problem = session.as_ref().map_or_else(|it| Some(it.clone()), |it| it.loader.problem());
        session.iter().for_each(|session| session.attach(&mut command));
        problem.iter().for_each(|problem| err!("clstash: warning: {problem}"));
        if let Err(error) = relay.spawn(&mut command) {
            err!("clstash: can't run {}: {error}", self.command[0].display());
            return Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into());
        }
        let is_check = self.demands.flag().is_some();
        let status = wait(&mut relay, session.as_mut().ok(), cache.config(), is_check);

        let reported = session.map_or_else(|_| Ok(Reported::default()), Session::end);
        let mut reported =
            reported.unwrap_or(Reported { loaded: true, cut_short: true, ..Reported::default() });
        let is_read = self.report.is_some() || is_check || settings.json;
        let is_absent = !reported.loaded && !reported.switched_off && !reported.cut_short;
        if is_absent && let Some(user) = relay.other_user() {
            err!(
                "clstash: warning: nothing was cached, because the command became user {user}, who can't read the layer; start `clstash run` as that user"
            );
        } else if is_absent && problem.is_none() && (is_read || io::stderr().is_terminal()) {
            err!("clstash: warning: {NEVER_LOADED}");
        }
        let report = if is_read { explained(&reported, &cache) } else { Report::new(Vec::new()) };
        let mut passed = true;
        if is_read {
            let Reported { own_binaries, ref shortfalls, .. } = reported;
            let whole = RunReport { builds: &report, own_binaries, shortfalls };
            let json = serde_json::to_string_pretty(&whole).expect("a report has text for keys");
            if let Some(Err(error)) = report_file.map(|mut file| writeln!(file, "{json}")) {
                err!("clstash: can't write the report: {error}");
                passed = false;
            }
            // Standard output is the command's.
            if settings.json && self.report.is_none() {
                err!("{json}");
            }
        }
        // That entries are unfinished is no news to whoever is making them, or has turned workers off.
        let is_filling = reported.rows.iter().any(|(row, _)| row.outcome == Verdict::Miss);
        let finishes = cache.config().record && cache.config().finish != Finish::Off;
        if !is_check {
            let is_news =
                |it: &String| finishes && !is_filling && !reported.unavoidable.contains(it);
            reported.shortfalls.retain(is_news);
        }
        passed &= self.demands.judge(&reported, &report);
        left::after_command(&reported, cache.config(), &relay, !self.no_wait);
        Ok(if status.success() && !passed { ExitCode::FAILURE } else { signals::pass_on(status) })
    }
}

/// Checks the argument of `--loader`.
pub fn stated_loader(path: Option<&Path>) -> Result<Option<&Path>> {
    match path {
        Some(path) if loaders::kind_of(path) != Some(LibraryKind::Loader) => {
            let problem = "it is not a library that exports an OpenCL loader's functions";
            Err(Error::invalid(format!("--loader {}", path.display()), problem))
        }
        _ => Ok(path),
    }
}

/// Waits for the command to end. Meanwhile compiles ahead for any of its builds that asks, and if
/// this `is_check`, watches its processes.
fn wait(
    relay: &mut Relay,
    mut session: Option<&mut Session>,
    config: &Config,
    is_check: bool,
) -> ExitStatus {
    loop {
        if let Some(status) = relay.wait(SPOOL_PAUSE) {
            return status;
        }
        relay.reap_orphans();
        let Some(session) = &mut session else { continue };
        if is_check {
            session.watch.look();
        }
        session.answer_batches(|batch| {
            let has_ended = || relay.wait(Duration::ZERO).is_some();
            if let Err(error) = batch.compile(config, has_ended) {
                err!("clstash: warning: nothing was compiled ahead: {error}");
            }
        });
    }
}

/// The variables that hand on this process's flags, and that make its relative paths absolute. The
/// command is left to read the rest for itself, or to set its own.
fn variables(config: &Config) -> Result<Vec<(String, OsString)>> {
    let is_set = |name: &str| std::env::var_os(name).is_some_and(|it| !it.is_empty());
    let pairs = config.variables().into_iter().zip(Config::from_env()?.variables());
    let needed = pairs.filter(|(ours, plain)| ours != plain || is_set(&ours.0));
    let mut variables: Vec<_> = needed.map(|(ours, _)| ours).collect();
    if let Some((_, value)) = variables.iter_mut().find(|(name, _)| name == "CLSTASH_CONFIG")
        && let Some(file) = Config::file()
    {
        *value = std::path::absolute(&file).unwrap_or(file).into();
    }
    Ok(variables)
}

/// The report, in which each absent entry is compared with the nearest that was there before it.
fn explained(reported: &Reported, cache: &Cache) -> Report {
    let explainer = Explainer::new(cache);
    let mut built_later = BTreeSet::new();
    let mut rows = Vec::new();
    for (row, absent) in reported.rows.iter().rev() {
        let mut row = row.clone();
        if let Some(absent) = absent {
            row.explain(absent, &explainer.related(absent, |key| !built_later.contains(&key)));
            built_later.insert(absent.key());
        }
        rows.push(row);
    }
    rows.reverse();
    Report::new(rows)
}
