//! Deals jobs out to worker processes, several at a time, each with limits on time and memory.
//!
//! A worker stays for further jobs on its device, because a context and a compiler's first run cost
//! more than most programs. One that crashes or hangs takes only its current job with it.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::child::Child;
use super::{Done, Goal, Job, Requester};
use crate::base::error::{IoContext, Result};
use crate::base::log::LogLevel;
use crate::base::units::Size;
use crate::config::{Config, Mode};
use crate::drivers;
use crate::recipe::identity::Identity;

/// Once a worker has given up on the remote, new ones do without it for this long.
const REMOTE_PAUSE: Duration = Duration::from_secs(300);

/// Worker processes, which are this one's children and end with the pool.
pub struct Pool {
    /// How many jobs run at once.
    pub size: NonZero<usize>,
    /// How long each may take.
    pub time_limit: Duration,
    /// How much memory each worker may have in use.
    pub memory_limit: Option<Size>,
    /// One that calls [`worker_hook`](super::worker_hook). By default, the one that is running.
    pub executable: Option<PathBuf>,
    /// The application that the work is for, unless it is for this command.
    pub requester: Option<Requester>,
    config: Config,
    remote_given_up: Option<Instant>,
    /// Each with the index of its job.
    running: Vec<(usize, Child)>,
    idle: Vec<Child>,
}

fn cores() -> NonZero<usize> {
    std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN)
}

impl Pool {
    /// A pool that compiles on every core, for ten minutes a program at most.
    pub fn new(config: &Config) -> Self {
        Self {
            size: cores(),
            time_limit: Duration::from_secs(600),
            memory_limit: None,
            executable: None,
            requester: None,
            // A hit must mean that the entry is on disk, not in the worker's memory.
            config: Config { log: Some(LogLevel::Off), memory_size: Size(0), ..config.clone() },
            remote_given_up: None,
            running: Vec::new(),
            idle: Vec::new(),
        }
    }

    /// How many workers serve a device with `identity` best.
    pub fn size_for(identity: &Identity) -> NonZero<usize> {
        drivers::of(identity).facts().most_workers.map_or(cores(), |most| most.min(cores()))
    }

    /// Has no more workers than suit the drivers of `jobs`.
    pub fn suit(&mut self, jobs: &[Job]) {
        self.size = jobs.iter().map(|job| Self::size_for(&job.identity)).fold(self.size, Ord::min);
    }

    /// Runs `jobs`, calling `each` as one ends. Gives the results in the order of the jobs. Once
    /// `stop` is set, running jobs are killed and no more are started, and those give no result.
    pub fn run(
        self,
        jobs: &[Job],
        goal: Goal,
        stop: &AtomicBool,
        each: impl FnMut(usize, &mut Done),
    ) -> Result<Vec<Done>> {
        let order = Vec::from_iter(0..jobs.len());
        self.run_until(jobs, order, goal, || stop.load(Ordering::Relaxed), each)
    }

    /// As [`Pool::run`], but starts the jobs in this `order` of their indexes.
    pub fn run_until(
        mut self,
        jobs: &[Job],
        order: Vec<usize>,
        goal: Goal,
        mut is_stopped: impl FnMut() -> bool,
        mut each: impl FnMut(usize, &mut Done),
    ) -> Result<Vec<Done>> {
        let mut waiting = order.into_iter();
        let mut results = vec![None; jobs.len()];
        while !is_stopped() {
            while self.running.len() < self.size.get()
                && let Some(index) = waiting.next()
            {
                let mut child = self.worker_for(&jobs[index], goal)?;
                child.give(&jobs[index], goal)?;
                self.running.push((index, child));
            }
            self.end_idle();
            if self.running.is_empty() {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
            for (index, mut done) in self.poll() {
                each(index, &mut done);
                results[index] = Some(done);
            }
        }
        Ok(results.into_iter().flatten().collect())
    }

    fn worker_for(&mut self, job: &Job, goal: Goal) -> Result<Child> {
        if let Some(at) = self.idle.iter().position(|child| child.suits(job)) {
            return Ok(self.idle.swap_remove(at));
        }
        let mut config = self.config.clone();
        if goal == Goal::Check && config.mode != Mode::Off {
            config.mode = Mode::ReadOnly;
        }
        if self.remote_given_up.is_some_and(|since| since.elapsed() < REMOTE_PAUSE) {
            config.remote = None;
        }
        let executable = match &self.executable {
            Some(executable) => executable.clone(),
            None => std::env::current_exe().at("find", "this executable")?,
        };
        let mut command = super::launcher::command(&executable, &config);
        if let Some(requester) = &self.requester {
            requester.prepare(&mut command, &config);
        }
        Child::start(command, job)
    }

    /// What came of the jobs that have ended since the last call.
    fn poll(&mut self) -> Vec<(usize, Done)> {
        let mut ended = Vec::new();
        for (index, mut child) in std::mem::take(&mut self.running) {
            let Some(done) = child.poll(self.time_limit, self.memory_limit) else {
                self.running.push((index, child));
                continue;
            };
            if done.remote_given_up {
                self.remote_given_up = Some(Instant::now());
            }
            if !child.must_end() {
                self.idle.push(child);
            }
            ended.push((index, done));
        }
        ended
    }

    /// Ends the workers that have no job. Side by side, since a GPU's driver takes a while over each.
    fn end_idle(&mut self) {
        self.idle.iter_mut().for_each(Child::kill);
        self.idle.clear();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.idle.extend(self.running.drain(..).map(|(_, child)| child));
        self.end_idle();
    }
}
