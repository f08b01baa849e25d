//! Runs tasks in worker processes, several at a time, each with a time limit.

use std::fs::{self, File};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::worker::{self, Order};
use super::{Done, Goal, Task};
use crate::config::{Config, Mode};
use crate::envelope::{decode, encode};
use crate::error::{IoContext, Result};
use crate::log::LogLevel;
use crate::opencl::api::loader_variables;
use crate::opencl::vendor::{nvidia, pocl};
use crate::os;

/// How much of a crashed worker's output is shown.
const OUTPUT_TAIL: usize = 4000;

/// How tasks are run.
pub struct Pool<'a> {
    /// The cache's settings.
    pub config: &'a Config,
    /// What is done with each task.
    pub goal: Goal,
    /// How many run at once.
    pub jobs: NonZero<usize>,
    /// How long each may take.
    pub time_limit: Duration,
    /// Once this is set, running tasks are killed and no more are started.
    pub stop: &'a AtomicBool,
}

/// A running worker, which is killed if dropped.
struct Worker {
    child: Child,
    started: Instant,
    desk: TempDir,
}

impl Drop for Worker {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            os::kill_group(&self.child);
            let _ = self.child.wait();
        }
    }
}

impl<'a> Pool<'a> {
    /// The default time limit.
    pub const TIME_LIMIT: Duration = Duration::from_secs(600);

    /// Warms on every core, with the default time limit.
    pub fn new(config: &'a Config, stop: &'a AtomicBool) -> Self {
        let jobs = std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN);
        Self { config, goal: Goal::Warm, jobs, time_limit: Self::TIME_LIMIT, stop }
    }

    /// Runs `tasks`, calling `each` as one ends. Gives the results in the order of the tasks, less
    /// those that were stopped. The running executable must be `clstash`.
    pub fn run(&self, tasks: &[Task], mut each: impl FnMut(&mut Done)) -> Result<Vec<Done>> {
        // Shared, because NVIDIA takes seconds to fill an empty one with kernels of its own.
        let nvidia_cache = desk(pocl_cache().as_deref())?;
        let (mut waiting, mut running) = (tasks.iter().enumerate(), Vec::new());
        let (mut results, mut remote) = (vec![None::<Done>; tasks.len()], true);
        while !self.stop.load(Ordering::Relaxed) {
            for (index, task) in waiting.by_ref().take(self.jobs.get() - running.len()) {
                running.push((index, self.start(task, remote, nvidia_cache.path())?));
            }
            if running.is_empty() {
                break;
            }
            std::thread::sleep(Duration::from_millis(2));
            running.retain_mut(|(index, worker)| {
                results[*index] = self.poll(&tasks[*index], worker);
                remote &= !results[*index].as_ref().is_some_and(|done| done.remote_given_up);
                results[*index].as_mut().map(&mut each).is_none()
            });
        }
        Ok(results.into_iter().flatten().collect())
    }

    fn start(&self, task: &Task, remote: bool, nvidia_cache: &Path) -> Result<Worker> {
        let pocl_cache = pocl_cache();
        let desk = desk(pocl_cache.as_deref())?;
        let order =
            Order { task: task.clone(), goal: self.goal, pocl_cache: pocl_cache.map(Into::into) };
        let file = |name| desk.path().join(name);
        fs::write(file(worker::ORDER), encode(&order)).at("write", desk.path())?;
        let output = File::create(file("output")).at("write", desk.path())?;

        let mut config = Config { log: Some(LogLevel::Off), ..self.config.clone() };
        config.remote = config.remote.filter(|_| remote);
        if self.goal == Goal::Check && config.mode != Mode::Off {
            config.mode = Mode::ReadOnly;
        }
        let executable = std::env::current_exe().at("find", "this executable")?;
        let child = os::in_own_group(&mut Command::new(&executable))
            .arg(worker::COMMAND)
            .arg(desk.path())
            .envs(config.variables())
            .envs(loader_variables())
            // Finishing needs true source builds, even where the layer is installed for all.
            .env(crate::spool::SWITCH, "off")
            // It also rearranges PoCL's cache, which no application may see.
            .envs(pocl::VENDOR.cache.map(|it| (it.variable, file("pocl"))))
            .env_remove("POCL_KERNEL_CACHE")
            // And it takes machine code from NVIDIA's, where it must find only its own.
            .envs(
                nvidia::VENDOR
                    .cache
                    .filter(|_| self.goal != Goal::Check)
                    .map(|it| (it.variable, nvidia_cache)),
            )
            .stdin(Stdio::null())
            .stdout(output.try_clone().at("write", desk.path())?)
            .stderr(output)
            .spawn()
            .at("start", executable)?;
        Ok(Worker { child, started: Instant::now(), desk })
    }

    fn poll(&self, task: &Task, worker: &mut Worker) -> Option<Done> {
        let took = worker.started.elapsed();
        match worker.child.try_wait() {
            Ok(Some(status)) => Some(collect(task, worker.desk.path(), status, took)),
            Ok(None) if took < self.time_limit => None,
            Ok(None) => {
                let reason = format!(
                    "it was stopped at the time limit of {:?}; see --timeout",
                    self.time_limit
                );
                Some(Done::failed(task, reason, took))
            }
            Err(error) => Some(Done::failed(task, error, took)),
        }
    }
}

/// The PoCL cache that applications use.
fn pocl_cache() -> Option<PathBuf> {
    std::path::absolute(pocl::VENDOR.cache?.dir()?).ok()
}

/// A worker's directory. PoCL runs code from it, so where temporary files can't be run it lies in
/// PoCL's own cache.
fn desk(pocl_cache: Option<&Path>) -> Result<TempDir> {
    let temporary = std::path::absolute(std::env::temp_dir()).unwrap_or_default();
    let usable = os::allows_execution(&temporary) && os::is_writable(&temporary);
    let other = pocl_cache.filter(|dir| !usable && fs::create_dir_all(dir).is_ok());
    let parent = other.map_or(temporary, PathBuf::from);
    os::private_temp_dir(&parent).at("make a directory in", parent)
}

/// A result counts even if the driver then crashed on the way out.
fn collect(task: &Task, desk: &Path, status: ExitStatus, took: Duration) -> Done {
    let result = fs::read(desk.join(worker::RESULT)).ok().and_then(|bytes| decode(&bytes).ok());
    result.unwrap_or_else(|| {
        let output = fs::read(desk.join("output")).unwrap_or_default();
        let tail = &output[output.len().saturating_sub(OUTPUT_TAIL)..];
        let log = String::from_utf8_lossy(tail).trim().to_owned();
        Done { log, ..Done::failed(task, format!("the compiler crashed ({status})"), took) }
    })
}
