//! Deals jobs out to worker processes, several at a time, each with limits on time and memory.
//!
//! A worker stays for further jobs on its device, because a context and a compiler's first run cost
//! more than most programs. One that crashes or hangs takes only its current job with it.

use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::child::Child;
use super::{Done, Goal, Job};
use crate::base::error::Result;
use crate::base::log::LogLevel;
use crate::base::units::Size;
use crate::config::{Config, Mode};

/// Once a worker has given up on the remote, new ones do without it for this long.
const REMOTE_PAUSE: Duration = Duration::from_secs(300);

/// Worker processes. The caller knows each job by a `Tag` of its choosing. The running executable
/// must be one that calls [`worker_hook`](super::worker_hook).
pub struct Pool<Tag> {
    /// How many jobs run at once.
    pub size: NonZero<usize>,
    /// How long each may take.
    pub time_limit: Duration,
    /// How much memory each worker may have in use.
    pub memory_limit: Option<Size>,
    config: Config,
    remote_given_up: Option<Instant>,
    running: Vec<(Tag, Child)>,
    idle: Vec<Child>,
}

impl<Tag> Pool<Tag> {
    /// A pool that compiles on every core, for ten minutes a program at most.
    pub fn new(config: &Config) -> Self {
        Self {
            size: std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN),
            time_limit: Duration::from_secs(600),
            // A hit must mean that the entry is on disk, not in the worker's memory.
            config: Config { log: Some(LogLevel::Off), memory_size: Size(0), ..config.clone() },
            memory_limit: None,
            remote_given_up: None,
            running: Vec::new(),
            idle: Vec::new(),
        }
    }

    /// The tags of the jobs that are running.
    pub fn running(&self) -> impl ExactSizeIterator<Item = &Tag> {
        self.running.iter().map(|(tag, _)| tag)
    }

    /// Whether no further job should be started for now.
    pub fn is_full(&self) -> bool {
        self.running.len() >= self.size.get()
    }

    /// Gives `job` to a worker.
    pub fn start(&mut self, tag: Tag, job: &Job, goal: Goal) -> Result<()> {
        let mut child = match self.idle.iter().position(|child| child.suits(job)) {
            Some(at) => self.idle.swap_remove(at),
            None => {
                let mut config = self.config.clone();
                if goal == Goal::Check && config.mode != Mode::Off {
                    config.mode = Mode::ReadOnly;
                }
                if self.remote_given_up.is_some_and(|since| since.elapsed() < REMOTE_PAUSE) {
                    config.remote = None;
                }
                Child::start(job, &config)?
            }
        };
        child.give(job, goal)?;
        self.running.push((tag, child));
        Ok(())
    }

    /// What came of the jobs that have ended since the last call.
    pub fn poll(&mut self) -> Vec<(Tag, Done)> {
        let mut ended = Vec::new();
        for (tag, mut child) in std::mem::take(&mut self.running) {
            let Some(done) = child.poll(self.time_limit, self.memory_limit) else {
                self.running.push((tag, child));
                continue;
            };
            if done.remote_given_up {
                self.remote_given_up = Some(Instant::now());
            }
            if !child.is_spent() {
                self.idle.push(child);
            }
            ended.push((tag, done));
        }
        ended
    }

    /// Ends the workers that have no job. Side by side, since a GPU's driver takes a while over each.
    pub fn end_idle(&mut self) {
        self.idle.iter_mut().for_each(Child::kill);
        self.idle.clear();
    }
}

impl Pool<usize> {
    /// Runs `jobs`, calling `each` as one ends. Gives the results in the order of the jobs. Once
    /// `stop` is set, running jobs are killed and no more are started, and those give no result.
    pub fn run(
        self,
        jobs: &[Job],
        goal: Goal,
        stop: &AtomicBool,
        each: impl FnMut(&Job, &mut Done),
    ) -> Result<Vec<Done>> {
        self.run_in_order(jobs, Vec::from_iter(0..jobs.len()), goal, stop, each)
    }

    /// As [`Pool::run`], but starts the jobs in this `order` of their indexes.
    pub fn run_in_order(
        mut self,
        jobs: &[Job],
        order: Vec<usize>,
        goal: Goal,
        stop: &AtomicBool,
        mut each: impl FnMut(&Job, &mut Done),
    ) -> Result<Vec<Done>> {
        let mut waiting = order.into_iter();
        let mut results = vec![None; jobs.len()];
        while !stop.load(Ordering::Relaxed) {
            while !self.is_full()
                && let Some(index) = waiting.next()
            {
                self.start(index, &jobs[index], goal)?;
            }
            self.end_idle();
            if self.running.is_empty() {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
            for (index, mut done) in self.poll() {
                each(&jobs[index], &mut done);
                results[index] = Some(done);
            }
        }
        Ok(results.into_iter().flatten().collect())
    }
}
