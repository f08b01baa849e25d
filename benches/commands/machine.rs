//! A machine, as far as caches can tell: a home directory and a temporary one, at first empty.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use tempfile::TempDir;

use crate::timer::{self, output};
use crate::{Bench, Fallible, remote};

/// clstash's cache, below a home.
pub const CACHE: &str = "clstash";

impl Bench {
    /// The `clstash` that lies above this benchmark's executable.
    pub fn clstash(&self) -> Fallible<PathBuf> {
        Ok(env::current_exe()?.parent().ok_or("no directory")?.with_file_name("clstash"))
    }

    /// Where each machine's home lies while it runs a command, since applications put paths in
    /// their compilers' options.
    pub fn home(&self) -> PathBuf {
        self.scratch.path().join("home")
    }
}

/// What a command printed, with the [timer](timer::run)'s lines.
#[derive(Clone)]
pub struct Printed(pub String);

impl Printed {
    /// The number on the line that starts with `label`.
    pub fn figure(&self, label: &str) -> Fallible<f64> {
        let figure = self.0.lines().find_map(|line| line.strip_prefix(label)?.trim().parse().ok());
        Ok(figure.ok_or_else(|| format!("no {label} in: {}", self.0))?)
    }

    pub fn wall(&self) -> Fallible<Duration> {
        Ok(Duration::from_secs_f64(self.figure(timer::WALL)? / 1e3))
    }
}

/// How many entries a machine's clstash holds, and how its builds have gone.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
pub struct Counts {
    pub entries: u64,
    pub hits: u64,
    pub misses: u64,
    pub bypassed: u64,
}

pub struct Machine<'a> {
    bench: &'a Bench,
    dir: TempDir,
}

impl<'a> Machine<'a> {
    pub fn new(bench: &'a Bench) -> Fallible<Self> {
        let dir = tempfile::tempdir_in(&bench.scratch)?;
        fs::create_dir(dir.path().join("tmp"))?;
        // Without this, OpenCV would keep its cache in /var/tmp.
        fs::create_dir(dir.path().join(".cache"))?;
        Ok(Self { bench, dir })
    }

    pub fn home(&self) -> &Path {
        self.dir.path()
    }

    /// Copies the directory `name` from the home of `other`.
    pub fn copy(&self, name: &str, other: &Self) -> Fallible<()> {
        output(Command::new("cp").arg("-a").arg(other.home().join(name)).arg(self.home()))?;
        Ok(())
    }

    /// Runs and times `ranks` copies of `line`.
    pub fn run(&self, ranks: usize, line: &[impl AsRef<OsStr>]) -> Fallible<Printed> {
        let home = self.bench.home();
        let installed = self.bench.clstash()?.with_file_name("");
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([installed].into_iter().chain(env::split_paths(&path)))?;

        let mut command = Command::new(env::current_exe()?);
        command.arg(timer::ROLE).arg(ranks.to_string()).args(line).current_dir(&home);
        command.env("HOME", &home).env("TMPDIR", home.join("tmp")).env("PATH", path);
        command.env("XDG_CACHE_HOME", home.join(".cache"));
        command.env("CUDA_CACHE_PATH", home.join(".nv/ComputeCache")).env_remove("POCL_CACHE_DIR");
        command.env("CLSTASH_DIR", home.join(CACHE)).env("CLSTASH_CONFIG", "none");

        fs::rename(self.home(), &home)?;
        // A driver that syncs a file would otherwise pay for what was copied here.
        rustix::fs::syncfs(fs::File::open(&home)?)?;
        let printed = output(&mut command);
        fs::rename(&home, self.home())?;
        Ok(Printed(printed?))
    }

    /// What `clstash ARGUMENTS --json` answers.
    pub fn ask<T: serde::de::DeserializeOwned>(&self, arguments: &[&str]) -> Fallible<T> {
        let mut command = Command::new(self.bench.clstash()?);
        command.args(arguments).arg("--json");
        command.env("CLSTASH_DIR", self.home().join(CACHE)).env("CLSTASH_CONFIG", "none");
        command.env("CLSTASH_TOKEN", remote::TOKEN);
        Ok(serde_json::from_str(&output(&mut command)?)?)
    }

    pub fn counts(&self) -> Fallible<Counts> {
        self.ask(&["cache", "stats"])
    }
}
