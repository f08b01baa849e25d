//! Starts a [worker](super::worker), gives it tasks, and watches it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::worker::{self, Order};
use super::{Done, Goal, Task};
use crate::base::error::{IoContext, Result};
use crate::config::Config;
use crate::finish::spool;
use crate::object::envelope::{decode, encode};
use crate::opencl::entry_points::loader_variables;
use crate::sys;

const OUTPUT: &str = "output";

/// How much of a crashed worker's output is shown.
const OUTPUT_TAIL: usize = 4000;

/// What all the workers of one pool share.
pub(super) struct Workshop {
    pub config: Config,
    goal: Goal,
    /// The PoCL cache that applications use.
    pocl_cache: Option<PathBuf>,
    /// Shared, because NVIDIA takes a second to fill an empty one with kernels of its own.
    nvidia_cache: TempDir,
}

impl Workshop {
    pub fn new(config: Config, goal: Goal) -> Result<Self> {
        let pocl_cache =
            crate::drivers::KNOWN[0].cache().and_then(|it| std::path::absolute(it.dir()?).ok());
        Ok(Self { config, goal, nvidia_cache: desk(pocl_cache.as_deref())?, pocl_cache })
    }

    pub fn order(&self, task: &Task) -> Order {
        let pocl_cache = self.pocl_cache.clone().map(Into::into);
        Order { task: task.clone(), goal: self.goal, pocl_cache }
    }

    /// Starts a worker for the tasks on `device`.
    pub fn start(&self, device: usize) -> Result<Child> {
        let desk = desk(self.pocl_cache.as_deref())?;
        let output = File::options().create(true).append(true).open(desk.path().join(OUTPUT));
        let output = output.at("write", desk.path())?;
        let nvidia_cache = crate::drivers::KNOWN[1].cache().filter(|_| self.goal != Goal::Check);
        let executable = std::env::current_exe().at("find", "this executable")?;
        let process = sys::in_own_group(&mut Command::new(&executable))
            .arg(worker::COMMAND)
            .arg(desk.path())
            .envs(self.config.variables())
            .envs(loader_variables())
            // Finishing needs true source builds, even where the layer is installed for all.
            .env(spool::SWITCH, "off")
            // It also rearranges PoCL's cache, which no application may see.
            .envs(
                crate::drivers::KNOWN[0]
                    .cache()
                    .map(|it| (it.variable, desk.path().join(worker::POCL_CACHE))),
            )
            .env_remove("POCL_KERNEL_CACHE")
            // And it takes machine code from NVIDIA's, where it must find only its own.
            .envs(nvidia_cache.map(|it| (it.variable, self.nvidia_cache.path())))
            .stdin(Stdio::piped())
            .stdout(output.try_clone().at("write", desk.path())?)
            .stderr(output)
            .spawn()
            .at("start", executable)?;
        Ok(Child { process, device, since: Instant::now(), spent: false, desk })
    }
}

/// A worker's directory. PoCL runs code from it, so where temporary files can't be run it lies in
/// PoCL's own cache.
fn desk(pocl_cache: Option<&Path>) -> Result<TempDir> {
    let temporary = std::path::absolute(std::env::temp_dir()).unwrap_or_default();
    let usable = sys::allows_execution(&temporary) && sys::is_writable(&temporary);
    let other = pocl_cache.filter(|dir| !usable && fs::create_dir_all(dir).is_ok());
    let parent = other.map_or(temporary, PathBuf::from);
    sys::private_temp_dir(&parent).at("make a directory in", parent)
}

/// A running worker, which is killed if dropped.
pub(super) struct Child {
    process: process::Child,
    device: usize,
    /// When it was given its task.
    since: Instant,
    spent: bool,
    desk: TempDir,
}

impl Child {
    /// Whether `task` may be its next.
    pub fn suits(&self, task: &Task) -> bool {
        self.device == task.device && !self.spent
    }

    pub fn give(&mut self, order: &Order) -> Result<()> {
        let desk = self.desk.path();
        fs::write(desk.join(worker::ORDER), encode(order))
            .and_then(|()| fs::write(desk.join(OUTPUT), []))
            .at("write", desk)?;
        self.since = Instant::now();
        // If the worker has died, the next poll says how.
        let _ = self.process.stdin.as_mut().map(|bell| bell.write_all(b"\n"));
        Ok(())
    }

    /// What came of `task`, once it has ended or passed `time_limit`.
    pub fn poll(&mut self, task: &Task, time_limit: Duration) -> Option<Done> {
        let (took, exited) = (self.since.elapsed(), self.process.try_wait());
        let failed = |reason: &dyn std::fmt::Display| Done::failed(task, reason, took);
        // A result counts even if the driver crashed afterwards.
        let done = match (self.take_result(), &exited) {
            (Some(done), _) => done,
            (None, Ok(None)) if took < time_limit => return None,
            (None, Ok(None)) => failed(&format_args!(
                "it was stopped at the time limit of {time_limit:?}; see --timeout"
            )),
            (None, Ok(Some(status))) => Done {
                log: self.last_output(),
                ..failed(&format_args!("the compiler crashed ({status})"))
            },
            (None, Err(error)) => failed(error),
        };
        self.spent = done.worker_is_spent || !matches!(exited, Ok(None));
        Some(done)
    }

    fn take_result(&self) -> Option<Done> {
        let path = self.desk.path().join(worker::RESULT);
        let bytes = fs::read(&path).ok()?;
        fs::remove_file(path).ok().and(decode(&bytes).ok())
    }

    fn last_output(&self) -> String {
        let output = fs::read(self.desk.path().join(OUTPUT)).unwrap_or_default();
        let tail = &output[output.len().saturating_sub(OUTPUT_TAIL)..];
        String::from_utf8_lossy(tail).trim().to_owned()
    }

    /// Ends them side by side, since a GPU's driver takes a while over each.
    pub fn end_all(children: &mut Vec<Self>) {
        children.iter_mut().for_each(Self::kill);
        children.clear();
    }

    fn kill(&mut self) {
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
