//! Runs a batch of jobs, and prints what comes of each.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::Serialize;

use crate::api::Explainer;
use crate::base::error::Result;
use crate::base::key::Key;
use crate::base::text::one_line;
use crate::base::units::Size;
use crate::cache::Cache;
use crate::cli::commands::cache::transfer;
use crate::cli::commands::output::{err, out};
use crate::cli::commands::{output, progress};
use crate::cli::transfer::Tally;
use crate::cli::warm;
use crate::drivers;
use crate::finish::report::{Report, Verdict};
use crate::finish::{Done, Goal, Job, Pool};

/// How many of one program's shortfalls are printed. `--json` gives them all.
const SHORTFALLS_SHOWN: usize = 5;

/// How jobs are run and reported.
pub struct Warmer<'a> {
    pub cache: &'a Cache,
    pub goal: Goal,
    pub stop: &'a AtomicBool,
    /// By default, as many as suit the driver.
    pub workers: Option<NonZero<usize>>,
    pub time_limit: Option<Duration>,
    pub memory_limit: Option<Size>,
    /// Whether the logs of builds that succeeded are printed, rather than counted.
    pub prints_logs: bool,
    /// Whether a shortfall is an error, rather than a warning.
    pub strict: bool,
    pub json: bool,
}

/// What a batch came to.
#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub report: Report,
    /// What `--strict` fails on, other than the rows' own outcomes.
    pub shortfalls: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pushed: Option<Tally>,
}

impl Warmer<'_> {
    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Calls `each` as a job ends, and then prints its row. Gives the results in the jobs' order.
    pub fn run(&self, jobs: &[Job], mut each: impl FnMut(&Done)) -> Result<Vec<Done>> {
        let doing = if self.goal == Goal::Check { "checking" } else { "warming" };
        let bar = progress::bar(doing, jobs.len());
        let explainer = Explainer::new(self.cache);
        let mut warned = BTreeSet::new();
        let mut ended = |_, done: &mut Done| {
            if let Some(absent) = &done.absent {
                done.row.explain(absent, &explainer.related(absent, |_| true));
            }
            done.warning = done.warning.take().filter(|warning| warned.insert(warning.clone()));
            each(done);
            bar.suspend(|| self.show(done));
            bar.inc(1);
        };

        let driver = |job: &Job| drivers::of(&job.identity).facts().name;
        let for_each_driver = jobs.chunk_by(|a, b| driver(a) == driver(b));
        let results: Result<Vec<_>> =
            for_each_driver.map(|jobs| self.run_for_one_driver(jobs, &mut ended)).collect();
        bar.finish_and_clear();
        Ok(results?.concat())
    }

    fn run_for_one_driver(
        &self,
        jobs: &[Job],
        each: impl FnMut(usize, &mut Done),
    ) -> Result<Vec<Done>> {
        let mut pool = Pool::new(self.cache.config());
        pool.suit(jobs);
        if self.goal == Goal::Check {
            // Each context takes GPU memory from the application.
            pool.size = NonZero::<usize>::MIN;
        }
        pool.size = self.workers.unwrap_or(pool.size);
        pool.time_limit = self.time_limit.unwrap_or(pool.time_limit);
        pool.memory_limit = self.memory_limit;

        let order_matters = self.goal != Goal::Check && (2..jobs.len()).contains(&pool.size.get());
        let order = match order_matters {
            true => warm::longest_first(self.cache, jobs),
            false => Vec::from_iter(0..jobs.len()),
        };
        pool.run_until(jobs, order, self.goal, || self.is_stopped(), each)
    }

    fn show(&self, done: &Done) {
        let row = &done.row;
        let subject = one_line(&format!("{} on {}", row.name, row.device));
        let reason = row.reason.as_ref().map(|why| format!(": {}", one_line(why)));
        let reason = reason.unwrap_or_default();
        let verdict = match row.outcome {
            Verdict::Hit if done.finished => "finished",
            Verdict::Hit => "hit",
            Verdict::Miss => "miss",
            Verdict::Bypass => "bypass",
            Verdict::Failed => "FAILED",
        };
        if !self.json {
            out!("{verdict:8} {subject} ({:.0} ms){reason}", row.millis);
        } else if row.outcome == Verdict::Failed {
            err!("clstash: {subject}{reason}");
        }
        if !done.log.is_empty() && (self.prints_logs || row.outcome == Verdict::Failed) {
            err!("--- {subject} ---\n{}", done.log.trim_end());
        }
        if let Some(warning) = &done.warning {
            err!("clstash: warning: {}", one_line(warning));
        }

        let level = if self.strict { "--strict" } else { "warning" };
        for shortfall in shortfalls(done).take(SHORTFALLS_SHOWN) {
            err!("clstash: {level}: {}", one_line(&shortfall));
        }
        if let Some(more @ 1..) = done.shortfalls.len().checked_sub(SHORTFALLS_SHOWN) {
            err!("clstash: {level}: and {more} more of the kind");
        }
    }

    /// Prints the totals of a batch, and gives them.
    pub fn sum_up(&self, results: &[Done], pushed: Option<Tally>) -> Summary {
        let was_compiled =
            |done: &&Done| matches!(done.row.outcome, Verdict::Miss | Verdict::Bypass);
        let logs = results.iter().filter(was_compiled).filter(|done| !done.log.is_empty()).count();
        match logs {
            _ if self.prints_logs => {}
            0 => {}
            1 => err!("clstash: 1 build succeeded with a log; --logs prints it"),
            _ => err!("clstash: {logs} builds succeeded with a log; --logs prints them"),
        }

        let summary = Summary {
            report: Report::new(results.iter().map(|done| done.row.clone()).collect()),
            shortfalls: results.iter().flat_map(shortfalls).collect(),
            pushed,
        };
        summary.pushed.iter().for_each(transfer::print_refusals);
        if self.json {
            output::json(&summary);
        } else {
            out!("{}", summary.report);
            summary.pushed.iter().for_each(|tally| transfer::print_totals("pushed", tally));
        }
        summary
    }
}

fn shortfalls(done: &Done) -> impl Iterator<Item = String> {
    done.shortfalls.iter().map(|it| format!("{} on {} {it}", done.row.name, done.row.device))
}

/// The key of the entry that a job has made or found, if it has.
pub fn entry_of(done: &Done) -> Option<Key> {
    match done.row.outcome {
        Verdict::Hit | Verdict::Miss => done.row.key.as_ref()?.parse().ok(),
        Verdict::Bypass | Verdict::Failed => None,
    }
}
