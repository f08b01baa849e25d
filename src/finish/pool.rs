//! Deals tasks out to worker processes, several at a time, each with a time limit.
//!
//! A worker stays for further tasks on its device, because a context and a compiler's first run cost
//! more than most programs. One that crashes or hangs takes only its current task with it.

use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::child::{Child, Workshop};
use super::{Done, Goal, Task};
use crate::base::error::Result;
use crate::base::log::LogLevel;
use crate::base::units::Size;
use crate::config::{Config, Mode};

/// How tasks are run.
pub struct Pool<'a> {
    /// How many run at once.
    pub jobs: NonZero<usize>,
    /// How long each may take.
    pub time_limit: Duration,
    config: &'a Config,
    goal: Goal,
    stop: &'a AtomicBool,
}

impl<'a> Pool<'a> {
    /// The default time limit.
    pub const TIME_LIMIT: Duration = Duration::from_secs(600);

    /// Compiles on every core, but checks with one worker, since each context takes GPU memory from
    /// the application. Once `stop` is set, running tasks are killed and no more are started.
    pub fn new(config: &'a Config, goal: Goal, stop: &'a AtomicBool) -> Self {
        let cores = std::thread::available_parallelism().ok().filter(|_| goal != Goal::Check);
        let jobs = cores.unwrap_or(NonZero::<usize>::MIN);
        Self { jobs, time_limit: Self::TIME_LIMIT, config, goal, stop }
    }

    /// Runs `tasks`, calling `each` as one ends. Gives the results in the order of the tasks, less
    /// those that were stopped. The running executable must be `clstash`.
    pub fn run(&self, tasks: &[Task], mut each: impl FnMut(&mut Done)) -> Result<Vec<Done>> {
        let mut workshop = Workshop::new(self.workers_config(), self.goal)?;
        let (mut waiting, mut results) = (tasks.iter().enumerate(), vec![None; tasks.len()]);
        let (mut running, mut idle) = (Vec::<(usize, Child)>::new(), Vec::<Child>::new());
        while !self.stop.load(Ordering::Relaxed) {
            for (index, task) in waiting.by_ref().take(self.jobs.get() - running.len()) {
                let mut child = match idle.iter().position(|child| child.suits(task)) {
                    Some(at) => idle.swap_remove(at),
                    None => workshop.start(task.device)?,
                };
                child.give(&workshop.order(task))?;
                running.push((index, child));
            }
            Child::end_all(&mut idle);
            if running.is_empty() {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
            let ended = running.extract_if(.., |(index, child)| {
                results[*index] = child.poll(&tasks[*index], self.time_limit);
                let Some(done) = &mut results[*index] else { return false };
                workshop.config.remote.take_if(|_| done.remote_given_up);
                each(done);
                true
            });
            idle.extend(ended.map(|(_, child)| child));
        }
        Ok(results.into_iter().flatten().collect())
    }

    fn workers_config(&self) -> Config {
        // A hit must mean that the entry is on disk, not in the worker's memory.
        let mut config =
            Config { log: Some(LogLevel::Off), memory_size: Size(0), ..self.config.clone() };
        if self.goal == Goal::Check && config.mode != Mode::Off {
            config.mode = Mode::ReadOnly;
        }
        config
    }
}
