//! Starts a [worker](super::worker), gives it jobs, and watches it.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{self, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::worker::{self, Order};
use super::{Done, Goal, Job, Trouble};
use crate::base::error::{Error, IoContext, Result};
use crate::base::units::Size;
use crate::object::envelope::{decode, encode};
use crate::sys::Scratch;
use crate::{drivers, sys};

const OUTPUT: &str = "output";

/// How much of a crashed worker's output is shown.
const OUTPUT_TAIL: usize = 4000;

/// A worker that a signal has stopped is given this long to be continued.
const STOP_LIMIT: Duration = Duration::from_secs(5);

/// A running worker, which is killed if dropped.
pub(super) struct Child {
    process: process::Child,
    /// Its latest job, which says what device it has opened.
    job: Job,
    /// When it was given that.
    since: Instant,
    /// When it was last seen not to be stopped.
    ran_at: Instant,
    must_end: bool,
    dir: Scratch,
}

impl Child {
    /// Starts `command` as a worker for jobs like `job`.
    pub fn start(mut command: Command, job: &Job) -> Result<Self> {
        let dir = private_dir()?;
        let output = File::options().create(true).append(true).open(dir.path().join(OUTPUT));
        let output = output.at("write", dir.path())?;
        command.arg(dir.path()).stdin(Stdio::piped());
        command.stdout(output.try_clone().at("write", dir.path())?).stderr(output);

        // Finishing takes code from the driver's cache, where it must find only its own.
        if let Some(cache) = drivers::of(&job.identity).facts().cache {
            command.env(cache.variable, dir.path().join(worker::DRIVER_CACHE));
            command.envs(cache.worker_variables.iter().copied());
        }
        let process = sys::in_own_group(&mut command).spawn();
        let process = process.at("start", command.get_program())?;
        let now = Instant::now();
        Ok(Self { process, job: job.clone(), since: now, ran_at: now, must_end: false, dir })
    }

    /// Whether `job` may be its next.
    pub fn suits(&self, job: &Job) -> bool {
        self.job.identity == job.identity && self.job.device == job.device
    }

    /// Whether it must be given no further job.
    pub fn must_end(&self) -> bool {
        self.must_end
    }

    pub fn give(&mut self, job: &Job, goal: Goal) -> Result<()> {
        let order = Order { job: job.clone(), goal };
        let dir = self.dir.path();
        fs::write(dir.join(worker::ORDER), encode(&order)).at("write", dir)?;
        fs::write(dir.join(OUTPUT), []).at("write", dir)?;
        self.job = order.job;
        self.since = Instant::now();
        // If the worker has died, the next poll says how.
        let _ = self.process.stdin.as_mut().map(|stdin| stdin.write_all(b"\n"));
        Ok(())
    }

    /// What came of its job, once that has ended or passed a limit.
    pub fn poll(&mut self, time_limit: Duration, memory_limit: Option<Size>) -> Option<Done> {
        let memory = memory_limit.and_then(|_| sys::resident_memory(&self.process)).unwrap_or(0);
        let memory_limit = memory_limit.unwrap_or(Size(u64::MAX));
        let took = self.since.elapsed();
        let exited = self.process.try_wait();
        if !sys::is_stopped(&self.process) {
            self.ran_at = Instant::now();
        }
        let failed = |reason: String| Done::failed(&self.job, reason, took);
        // A result counts even if the driver crashed afterwards.
        let done = match (self.take_result(), &exited) {
            (Some(done), _) => done,
            (None, Ok(None)) if memory > memory_limit.0 => failed(format!(
                "it was stopped at the memory limit of {memory_limit}; see --max-memory"
            )),
            (None, Ok(None)) if self.ran_at.elapsed() > STOP_LIMIT => {
                failed("its worker was stopped by a signal, and not continued".to_owned())
            }
            (None, Ok(None)) if took < time_limit => return None,
            (None, Ok(None)) => {
                failed(format!("it was stopped at the time limit of {time_limit:?}; see --timeout"))
            }
            (None, Ok(Some(status))) => self.ended_by(*status, took),
            (None, Err(error)) => failed(error.to_string()),
        };
        // What a compiler keeps from one program must not count against the next.
        let is_swollen = memory > memory_limit.0 / 2;
        self.must_end = done.needs_new_worker || is_swollen || !matches!(exited, Ok(None));
        Some(done)
    }

    /// What to say of a worker that has ended with no result. Only a fault that nothing else
    /// explains is put down to the compiler.
    fn ended_by(&self, status: ExitStatus, took: Duration) -> Done {
        let failed =
            |reason| Done { log: self.last_output(), ..Done::failed(&self.job, reason, took) };
        if let Some(shortage) = sys::shortage(self.dir.path()) {
            return failed(format!("{shortage}, and its worker ended ({status})"));
        }
        if sys::was_killed(status) {
            return failed(format!("the compiler was killed ({status})"));
        }
        let crashed = failed(format!("the compiler crashed ({status})"));
        if sys::has_faulted(status) { crashed.because(Trouble::Faulted) } else { crashed }
    }

    fn take_result(&self) -> Option<Done> {
        let path = self.dir.path().join(worker::RESULT);
        let bytes = fs::read(&path).ok()?;
        fs::remove_file(path).ok().and(decode(&bytes).ok())
    }

    fn last_output(&self) -> String {
        let output = fs::read(self.dir.path().join(OUTPUT)).unwrap_or_default();
        let tail = &output[output.len().saturating_sub(OUTPUT_TAIL)..];
        String::from_utf8_lossy(tail).trim().to_owned()
    }

    /// Kills it, without waiting until it has gone.
    pub fn kill(&mut self) {
        if matches!(self.process.try_wait(), Ok(None)) {
            sys::kill_group(&self.process);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
        let _ = self.process.wait();
    }
}

/// A directory for workers. A driver may run code from it, so where temporary files can't be run it
/// is in that driver's own cache.
fn private_dir() -> Result<Scratch> {
    let temporary = sys::temp_dirs().into_iter().next();
    let temporary = temporary.ok_or_else(|| Error::store("workers", "no directory is safe"))?;
    let temporary = std::path::absolute(temporary).unwrap_or_default();
    let is_usable = sys::allows_execution(&temporary) && sys::is_writable(&temporary);
    let parent = if is_usable { temporary } else { cache_that_runs_code().unwrap_or(temporary) };
    if !is_usable {
        // Commands sweep only the temporary directories.
        Scratch::sweep(&parent);
    }
    Scratch::new(&parent).at("make a directory in", parent)
}

fn cache_that_runs_code() -> Option<PathBuf> {
    let cache = drivers::KNOWN.iter().filter_map(|it| it.facts().cache).find(|it| it.runs_code)?;
    let dir = std::path::absolute(cache.dir()?).ok()?;
    fs::create_dir_all(&dir).ok().map(|()| dir)
}
