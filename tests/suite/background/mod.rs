//! Finishing in the background: the queue, its workers, and what applications notice of them.

mod failures;
mod gpu;
mod kills;
mod launches;
mod library;
mod run;
mod unpacking;
mod workers;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};

use clstash::testing::finish::Waiter;
use serde_json::Value;

use crate::common::app::source;
use crate::common::{Run, Sandbox, executable, wait_until};
use crate::programs::Line;

const MISS: [u64; 4] = [0, 1, 0, 0];
const HIT: [u64; 4] = [1, 0, 0, 0];

/// A background process that an application of the sandbox has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Background {
    id: u32,
    is_supervisor: bool,
}

impl Sandbox {
    /// Lets every application find a worker.
    pub fn with_worker(self) -> Self {
        self.env("CLSTASH_WORKER", executable())
    }

    /// Waits until the jobs that are under way have been done.
    pub fn drain(&self) {
        let cache = self.cache();
        wait_until("the queue is drained", || Waiter::under_way(&cache).left() == 0);
    }

    /// server.c, set to build a kernel that writes `value` and to launch it in a group of `local`.
    fn server(&self, value: u32, local: u32) -> Line {
        self.program("server", &["k", &local.to_string(), &source("", &value.to_string())])
    }

    fn stats(&self) -> Value {
        self.clstash(["cache", "stats", "--json"]).ok().json()
    }

    /// Checks that on a new machine `line` hits, prints `value`, and has PoCL generate nothing.
    #[track_caller]
    fn assert_compiles_nothing(&self, line: &Line, value: u32) {
        let run = self.cached(&self.traced(line));
        assert_eq!(run.counts(), HIT, "{}", run.reasons());
        assert!(run.ran.stdout.starts_with(&format!("value {value}\n")), "{:?}", run.ran);
        assert!(!self.linker_ran(), "code was generated at launch");
    }

    /// Keeps every worker from starting, as other applications' would, until the result is dropped.
    fn occupy_workers(&self) -> Vec<File> {
        let dir = format!("tmp/clstash-workers-{}/v1", rustix::process::geteuid().as_raw());
        let take = |number| {
            let slot = File::open(self.write(format!("{dir}/worker-{number}"), "")).unwrap();
            slot.lock().unwrap();
            slot
        };
        (0..std::thread::available_parallelism().unwrap().get()).map(take).collect()
    }

    /// The supervisors and workers that have this sandbox's temporary directory.
    fn background(&self) -> Vec<Background> {
        let mark = format!("TMPDIR={}\0", self.path("tmp").display());
        let examine = |id: u32| {
            let read = |name| fs::read_to_string(format!("/proc/{id}/{name}")).ok();
            let arguments = read("cmdline").filter(|it| it.contains("\0clstash-worker-"))?;
            let is_supervisor = arguments.contains("\0drain\0");
            read("environ")?.contains(&mark).then_some(Background { id, is_supervisor })
        };
        let names = fs::read_dir("/proc").unwrap().flatten().map(|it| it.file_name());
        names.filter_map(|name| examine(name.to_str()?.parse().ok()?)).collect()
    }
}

/// A running server.c, which is killed if dropped.
struct Server {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Server {
    /// Starts it, and waits until it has printed `value`.
    #[track_caller]
    fn start(command: &mut Command, value: u32) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(process.stdout.take().unwrap());
        let mut line = String::new();
        output.read_line(&mut line).unwrap();
        assert_eq!(line, format!("value {value}\n"));
        Self { process, output }
    }

    /// Has it end of its own accord. Gives the rest of its output, once nobody holds that open.
    #[track_caller]
    fn end(mut self) -> String {
        drop(self.process.stdin.take());
        let rest = std::io::read_to_string(&mut self.output).unwrap();
        assert!(self.process.wait().unwrap().success());
        rest
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Says whether the process was there to get the signal.
fn send(signal: rustix::process::Signal, id: u32) -> bool {
    let id = rustix::process::Pid::from_raw(id as i32).unwrap();
    rustix::process::kill_process(id, signal).is_ok()
}
