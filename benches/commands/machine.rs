//! A machine, as far as caches can tell: a home directory and a temporary one, at first empty.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::timer::{self, output};
use crate::{Bench, Fallible};

/// clstash's cache, below a home.
pub const CACHE: &str = "clstash";

/// A build of this benchmark, and of the `clstash` that lies above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    This,
    /// The one that `--against` names.
    Other,
}

impl Bench {
    /// This benchmark's own executable, which is also the applications that use the library.
    pub fn executable(&self, release: Release) -> Fallible<PathBuf> {
        match release {
            Release::This => Ok(env::current_exe()?),
            Release::Other => Ok(self.against.clone().ok_or("--against is not given")?),
        }
    }

    /// The `clstash` of `release`.
    pub fn clstash(&self, release: Release) -> Fallible<PathBuf> {
        let executable = self.executable(release)?;
        Ok(executable.parent().ok_or("no directory")?.with_file_name("clstash"))
    }

    /// Where each machine's home lies while it runs a command, since applications put paths in
    /// their compilers' options.
    pub fn home(&self) -> PathBuf {
        self.scratch.path().join("home")
    }
}

/// What a command printed, with the [timer](timer::run)'s line.
#[derive(Clone)]
pub struct Printed(pub String);

impl Printed {
    /// The number on the line that starts with `label`.
    pub fn figure(&self, label: &str) -> Fallible<f64> {
        let figure = self.0.lines().find_map(|line| line.strip_prefix(label)?.trim().parse().ok());
        Ok(figure.ok_or_else(|| format!("no {label} in: {}", self.0))?)
    }
}

/// How many builds a machine's clstash has served, and how many it has not.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
pub struct Counts {
    pub hits: u64,
    pub misses: u64,
    pub bypassed: u64,
}

pub struct Machine<'a> {
    bench: &'a Bench,
    release: Release,
    dir: TempDir,
}

impl<'a> Machine<'a> {
    pub fn new(bench: &'a Bench, release: Release) -> Fallible<Self> {
        let dir = tempfile::tempdir_in(&bench.scratch)?;
        fs::create_dir(dir.path().join("tmp"))?;
        // Without this, OpenCV would keep its cache in /var/tmp.
        fs::create_dir(dir.path().join(".cache"))?;
        Ok(Self { bench, release, dir })
    }

    pub fn home(&self) -> &Path {
        self.dir.path()
    }

    /// Copies the directory `name` from the home of `other`.
    pub fn copy(&self, name: &str, other: &Self) -> Fallible<()> {
        output(Command::new("cp").arg("-a").arg(other.home().join(name)).arg(self.home()))?;
        Ok(())
    }

    /// Runs and times `line`, and waits for all that it starts.
    pub fn run(&self, line: &[impl AsRef<OsStr>]) -> Fallible<Printed> {
        let home = self.bench.home();
        let installed = self.bench.clstash(self.release)?.with_file_name("");
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([installed].into_iter().chain(env::split_paths(&path)))?;

        let mut command = Command::new(env::current_exe()?);
        command.arg(timer::ROLE).args(line).current_dir(&home);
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
        let mut command = Command::new(self.bench.clstash(self.release)?);
        command.args(arguments).arg("--json");
        command.env("CLSTASH_DIR", self.home().join(CACHE)).env("CLSTASH_CONFIG", "none");
        Ok(serde_json::from_str(&output(&mut command)?)?)
    }

    pub fn counts(&self) -> Fallible<Counts> {
        self.ask(&["cache", "stats"])
    }
}
