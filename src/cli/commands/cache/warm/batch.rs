//! Runs a batch of jobs, and prints what comes of each.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

use super::Args;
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
use crate::cli::warm::{self, Pusher, StoppableRemote};
use crate::drivers;
use crate::finish::report::{Report, Verdict};
use crate::finish::{Done, Goal, Job, Pool};
use crate::object::ObjectId;

/// How many of one program's shortfalls are printed. `--json` gives them all.
const SHORTFALLS_SHOWN: usize = 5;

/// A watcher builds what others send it, with nobody looking on.
const WATCH_MEMORY: Size = Size(4 << 30);

/// How jobs are run and reported.
pub struct Warmer<'a> {
    pub args: &'a Args,
    pub cache: &'a Cache,
    pub pushes_to: Option<&'a StoppableRemote>,
    pub stop: &'a AtomicBool,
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

    /// Pushes and prints each job as it ends, and then the totals. Gives the results in the jobs' order.
    pub fn run(&self, jobs: &[Job]) -> Result<(Vec<Done>, Summary)> {
        let Args { check, fleet, .. } = self.args;
        let bar = progress::bar(if *check { "checking" } else { "warming" }, jobs.len());
        let explainer = Explainer::new(self.cache);
        let mut pusher = self.pushes_to.map(|remote| Pusher::new(remote, fleet.vouch));
        let mut warned = BTreeSet::new();
        let mut ended = |_, done: &mut Done| {
            if let Some(absent) = &done.absent {
                done.row.explain(absent, &explainer.related(absent, |_| true));
            }
            done.warning = done.warning.take().filter(|warning| warned.insert(warning.clone()));
            if let (Some(pusher), Some(key)) = (&mut pusher, entry_of(done)) {
                // A watcher's recipes have come from the remote.
                if !fleet.watch {
                    pusher.push_companions(key);
                }
                pusher.push(ObjectId::entry(key));
            }
            bar.suspend(|| self.show(done));
            bar.inc(1);
        };

        let driver = |job: &Job| drivers::of(&job.identity).facts().name;
        let for_each_driver = jobs.chunk_by(|a, b| driver(a) == driver(b));
        let results: Result<Vec<_>> =
            for_each_driver.map(|jobs| self.run_for_one_driver(jobs, &mut ended)).collect();
        bar.finish_and_clear();
        let results = results?.concat();
        let summary = self.sum_up(&results, pusher.map(Pusher::finish));
        Ok((results, summary))
    }

    fn run_for_one_driver(
        &self,
        jobs: &[Job],
        each: impl FnMut(usize, &mut Done),
    ) -> Result<Vec<Done>> {
        let args = self.args;
        let mut pool = Pool::new(self.cache.config());
        pool.suit(jobs);
        if args.check {
            // Each context takes GPU memory from the application.
            pool.size = NonZero::<usize>::MIN;
        }
        pool.size = args.jobs.unwrap_or(pool.size);
        pool.time_limit = args.timeout.unwrap_or(pool.time_limit);
        pool.memory_limit = args.max_memory.or(args.fleet.watch.then_some(WATCH_MEMORY));

        let order_matters = !args.check && (2..jobs.len()).contains(&pool.size.get());
        let order = match order_matters {
            true => warm::longest_first(self.cache, jobs),
            false => Vec::from_iter(0..jobs.len()),
        };
        let goal = match (args.check, args.pin) {
            (true, _) => Goal::Check,
            (_, true) => Goal::Pin,
            _ => Goal::Warm,
        };
        pool.run_until(jobs, order, goal, || self.is_stopped(), each)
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
        if !done.log.is_empty() && (self.args.logs || row.outcome == Verdict::Failed) {
            err!("--- {subject} ---\n{}", done.log.trim_end());
        }
        if let Some(warning) = &done.warning {
            err!("clstash: warning: {}", one_line(warning));
        }

        let level = if self.args.strict { "--strict" } else { "warning" };
        for shortfall in shortfalls(done).take(SHORTFALLS_SHOWN) {
            err!("clstash: {level}: {}", one_line(&shortfall));
        }
        if let Some(more @ 1..) = done.shortfalls.len().checked_sub(SHORTFALLS_SHOWN) {
            err!("clstash: {level}: and {more} more of the kind");
        }
    }

    /// Prints the totals of a batch, and gives them.
    fn sum_up(&self, results: &[Done], pushed: Option<Tally>) -> Summary {
        let was_compiled =
            |done: &&Done| matches!(done.row.outcome, Verdict::Miss | Verdict::Bypass);
        let logs = results.iter().filter(was_compiled).filter(|done| !done.log.is_empty()).count();
        match logs {
            _ if self.args.logs => {}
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
