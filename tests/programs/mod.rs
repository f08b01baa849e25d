//! Builds the C applications here, and runs them with and without the layer.
#![allow(dead_code, reason = "each suite uses a part")]

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use serde_json::Value;

use crate::common::{Ran, Run, Sandbox, counts, repository};

/// A file in this directory.
pub fn file(name: &str) -> PathBuf {
    repository().join("tests/programs").join(name)
}

/// Puts `NAME.c`, built, at `path`. Only the first test that wants it waits for the compiler.
fn build_once(name: &str, path: &Path) {
    static BUILT: Mutex<BTreeMap<String, File>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap();
    let original = built.entry(name.to_owned()).or_insert_with(|| build(name));
    let original = format!("/proc/{}/fd/{}", std::process::id(), original.as_raw_fd());
    // If this process wrote the copy, a child that it forked meanwhile would keep that from being run.
    Command::new("cp").arg(original).arg(path).ok();
}

/// The executable, as a file that has no name left.
fn build(name: &str) -> File {
    let libraries = match name {
        "sgemm" => &["-lclblast"][..],
        "fft" => &["-lclFFT"],
        _ => &[],
    };
    let dir = tempfile::tempdir().unwrap();
    let original = dir.path().join(name);
    let mut cc = Command::new("cc");
    // clFFT has a function that exists only inlined.
    cc.arg("-O2").arg(file(&format!("{name}.c"))).arg("-o").arg(&original);
    cc.args(libraries).args(["-lOpenCL", "-pthread"]).ok();
    File::open(original).unwrap()
}

/// What a command did under `clstash run`.
#[derive(Debug)]
pub struct Cached {
    pub ran: Ran,
    pub report: Value,
}

impl Cached {
    /// The hits, misses, bypasses and failures.
    pub fn counts(&self) -> [u64; 4] {
        counts(&self.report)
    }

    /// Every reason, one a line.
    pub fn reasons(&self) -> String {
        let rows = self.report["programs"].as_array().unwrap().iter();
        rows.filter_map(|row| Some(format!("{}\n", row["reason"].as_str()?))).collect()
    }
}

/// A program with its arguments.
pub type Line = Vec<OsString>;

impl Sandbox {
    /// `NAME.c`, built, with `arguments`. `CLSTASH_TEST_PROGRAMS` may hold it built already.
    pub fn program(&self, name: &str, arguments: &[&str]) -> Line {
        let prebuilt = std::env::var_os("CLSTASH_TEST_PROGRAMS").map(PathBuf::from);
        let path = prebuilt
            .map_or_else(|| self.path(name), |dir| std::path::absolute(dir.join(name)).unwrap());
        if !path.exists() {
            build_once(name, &path);
        }
        [path.into()].into_iter().chain(arguments.iter().map(Into::into)).collect()
    }

    /// `NAME.c`, built as the shared library `path`.
    pub fn library(&self, name: &str, path: &str, flags: &[&str]) -> PathBuf {
        let path = self.write(path, "");
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC"])
            .arg(file(&format!("{name}.c")))
            .args(flags)
            .arg("-o")
            .arg(&path)
            .ok();
        path
    }

    /// `line` without clstash.
    pub fn native(&self, line: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.command(&line[0]);
        command.args(&line[1..]);
        command
    }

    /// `clstash run FLAGS -- LINE`.
    pub fn under_run(&self, flags: &[&str], line: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.clstash(["run"]);
        command.args(flags).arg("--").args(line);
        command
    }

    /// Runs `line` under `clstash run`, which must succeed.
    #[track_caller]
    pub fn cached(&self, line: &[impl AsRef<OsStr>]) -> Cached {
        let ran = self.under_run(&["--report", "report.json"], line).ok();
        let report = serde_json::from_slice(&std::fs::read(self.path("report.json")).unwrap());
        Cached { ran, report: report.unwrap() }
    }

    /// `line` with the installed layer, and no `clstash run`.
    pub fn layered(&self, line: &[impl AsRef<OsStr>]) -> Command {
        let layer = self.path("layer.so");
        if !layer.exists() {
            self.clstash(["layer", "install", "layer.so"]).ok();
        }
        let mut command = self.native(line);
        command.env("OPENCL_LAYERS", layer).env("CLSTASH_LOG", "info");
        command
    }

    /// `line`, with every program that it starts listed for [`Sandbox::linker_ran`].
    pub fn traced(&self, line: &[OsString]) -> Line {
        let strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=execve", "-o", "started"];
        strace.into_iter().map(Into::into).chain(line.iter().cloned()).collect()
    }

    /// The programs that the last command which was [traced](Sandbox::traced) started, itself first.
    pub fn started(&self) -> Vec<String> {
        let trace = std::fs::read_to_string(self.path("started")).unwrap();
        trace.lines().filter(|line| line.contains(" execve(")).map(str::to_owned).collect()
    }

    /// How many libraries PoCL generated in that command.
    pub fn linker_runs(&self) -> usize {
        self.started().iter().filter(|line| line.contains("-shared")).count()
    }

    /// Whether PoCL generated code in the last command that was [traced](Sandbox::traced).
    pub fn linker_ran(&self) -> bool {
        self.linker_runs() > 0
    }

    /// How many entries and recipes the cache holds.
    pub fn stored(&self) -> [usize; 2] {
        use clstash::testing::object::Kind;
        let cache = self.cache();
        [Kind::Entry, Kind::Recipe]
            .map(|kind| cache.tiers().local().unwrap().list(kind).unwrap().len())
    }
}
