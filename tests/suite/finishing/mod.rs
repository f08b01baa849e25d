//! Finishing entries: inside the application, and by workers where work is left.

mod failures;
mod gpu;
mod kills;
mod launches;
mod left;
mod library;
mod mesa;
mod own_binaries;
mod run;
mod unnoticed;
mod unpacking;
mod warming;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use clstash::testing::object::ObjectId;
use clstash::testing::object::entry::{Entry, Meta, State};
use clstash::testing::object::pocl::Binary;
use serde_json::Value;

use crate::common::app::source;
use crate::common::{Run, Sandbox, executable, files_below};
use crate::programs::Line;

const MISS: [u64; 4] = [0, 1, 0, 0];
const HIT: [u64; 4] = [1, 0, 0, 0];

impl Sandbox {
    /// The file of the one entry in its `dir` store.
    #[track_caller]
    fn entry_file(&self) -> PathBuf {
        let [file] = files_below(&self.path("cache/v1/entries")).try_into().unwrap();
        file
    }

    #[track_caller]
    fn entry(&self) -> Entry {
        let file = self.entry_file();
        let key = file.file_name().unwrap().to_str().unwrap().parse().unwrap();
        Entry::open(key, fs::read(file).unwrap()).unwrap()
    }

    /// The paths of the kernels' libraries in that entry's binary.
    #[track_caller]
    fn libraries(&self) -> Vec<String> {
        let entry = self.entry();
        let kernels = Binary::parse(entry.binary()).unwrap().kernels;
        kernels.iter().flat_map(|kernel| &kernel.files).map(|file| file.path.to_owned()).collect()
    }

    /// Makes the one entry as release 0.1.0 stored one where it had no worker.
    pub fn mark_unfinished(&self) {
        let entry = self.entry();
        let meta = Meta { state: State::Plain, ..entry.meta().clone() };
        let plain = Entry::new(&meta, &entry.artifact().unwrap()).unwrap();
        fs::write(self.entry_file(), plain.bytes()).unwrap();
    }

    /// Adds to the one entry's recipe a launch that no process here has made.
    pub fn record_launch(&self, launch: clstash::Launch) {
        let (cache, key) = (self.cache(), self.entry().meta().description.recipe);
        let mut recipe = cache.tiers().recipe(key).unwrap();
        recipe.add_launches([launch]);
        cache.tiers().local().unwrap().put(ObjectId::recipe(key), &recipe.seal(key)).unwrap();
    }

    /// Has all its processes run on one machine, as far as PoCL's cache goes.
    fn with_one_driver_cache(self) -> Self {
        let dir = self.path("driver");
        self.env("POCL_CACHE_DIR", dir)
    }

    /// Empties that cache.
    fn on_a_new_machine(&self) -> &Self {
        fs::remove_dir_all(self.path("driver")).unwrap();
        self
    }

    /// app.c, set to build a kernel that writes `value`, between the words `before` and `after`.
    fn app_between(&self, before: &str, value: u32, after: &str) -> Line {
        let text = source("", &value.to_string());
        let build = ["source", &text, "build", ""];
        let words = before.split_whitespace().chain(build).chain(after.split_whitespace());
        self.program("app", &Vec::from_iter(words))
    }

    /// server.c, set to build a kernel that writes `value` and to launch it in a group of `local`.
    fn server(&self, value: u32, local: u32) -> Line {
        self.program("server", &["k", &local.to_string(), &source("", &value.to_string())])
    }

    /// `clstash run FLAGS -- INNER`.
    fn library_under_run(&self, flags: &str, inner: &Command) -> Command {
        let clstash = executable();
        let words = [clstash.to_str().unwrap(), "run"].into_iter().chain(flags.split_whitespace());
        self.through(&Vec::from_iter(words.chain(["--"])), inner)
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

    /// The running workers that have this sandbox's temporary directory.
    fn workers(&self) -> Vec<u32> {
        let mark = format!("TMPDIR={}\0", self.path("tmp").display());
        let is_worker = |id: &u32| {
            let read = |name| fs::read_to_string(format!("/proc/{id}/{name}")).unwrap_or_default();
            read("cmdline").contains("\0clstash-worker-") && read("environ").contains(&mark)
        };
        let names = fs::read_dir("/proc").unwrap().flatten().map(|it| it.file_name());
        names.filter_map(|name| name.to_str()?.parse().ok()).filter(is_worker).collect()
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
        command.env_remove("CLSTASH_LOG").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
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
