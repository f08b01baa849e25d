//! The ways to build a program: how each one's cache is filled, and how each is sampled.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use clstash::testing::object::Kind;
use clstash::testing::object::entry::Entry;
use clstash::{Cache, DeviceInfo};

use crate::Fallible;
use crate::job::Job;
use crate::sample::Sample;
use crate::workloads::repository;

/// Debian's, which has its `python3-pyopencl`.
const PYTHON: &str = "/usr/bin/python3";

/// What a driver caches when a context is made, before anything is timed. For NVIDIA's that takes
/// seconds, so each empty driver cache starts as a copy of this.
const BLANK: &str = "blank";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Column {
    NoCache,
    DriverCache,
    PyOpenCl,
    Boost,
    Plain,
    Floor,
    Library,
    Run,
    LibraryMiss,
    RunMiss,
}

use Column::*;

impl Column {
    pub const ALL: [Self; 10] =
        [NoCache, DriverCache, PyOpenCl, Boost, Plain, Floor, Library, Run, LibraryMiss, RunMiss];

    pub fn title(self) -> &'static str {
        match self {
            NoCache => "no cache",
            DriverCache => "driver's cache",
            PyOpenCl => "PyOpenCL",
            Boost => "Boost.Compute",
            Plain => "plain binary",
            Floor => "floor",
            Library => "clstash",
            Run => "clstash run",
            LibraryMiss => "miss",
            RunMiss => "miss under run",
        }
    }

    /// Where, below a job's directory, it keeps what it would bring to a new machine.
    fn kept(self) -> Option<&'static str> {
        match self {
            NoCache | LibraryMiss | RunMiss => None,
            DriverCache => Some("driver"),
            PyOpenCl => Some("pyopencl"),
            Boost => Some("boost"),
            Plain => Some("plain.bin"),
            Floor => Some("floor.bin"),
            Library | Run => Some("clstash"),
        }
    }
}

/// One device, and the caches filled for it.
pub struct Bench {
    pub device: DeviceInfo,
    dir: PathBuf,
    boost: Option<PathBuf>,
    has_pyopencl: bool,
}

pub fn output(command: &mut Command) -> Fallible<Vec<u8>> {
    let output =
        command.output().map_err(|error| format!("{:?}: {error}", command.get_program()))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{command:?} ended with {}: {said}", output.status).into());
    }
    Ok(output.stdout)
}

fn size(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(children) => children
            .flatten()
            .filter(|it| it.file_name() != "journal")
            .map(|it| size(&it.path()))
            .sum(),
        Err(_) => path.metadata().map_or(0, |it| it.len()),
    }
}

/// Compiles a program into `dir`, unless it is there already.
fn compiled(dir: &Path, compiler: &str, source: &str, flags: &[&str]) -> Fallible<PathBuf> {
    let program = dir.join(Path::new(source).file_stem().ok_or("no file name")?);
    if !program.exists() {
        output(
            Command::new(compiler)
                .arg("-O2")
                .arg(repository().join(source))
                .arg("-o")
                .arg(&program)
                .args(flags),
        )?;
    }
    Ok(program)
}

impl Bench {
    pub fn new(device: DeviceInfo, keep: &Path) -> Fallible<Self> {
        let keep = std::path::absolute(keep)?;
        let dir =
            keep.join(format!("{:.12}", clstash::testing::drivers::identify(&device)?.digest()));
        fs::create_dir_all(&dir)?;
        let boost = compiled(
            &keep,
            "c++",
            "benches/builds/boost.cpp",
            &["-l:libboost_filesystem.a", "-lOpenCL"],
        )
        .ok();
        let has_pyopencl = output(Command::new(PYTHON).args(["-c", "import pyopencl"])).is_ok();
        let bench = Self { device, dir, boost, has_pyopencl };
        let mut blank = bench.command(std::env::current_exe()?, &bench.dir, &bench.dir.join(BLANK));
        output(blank.args(["context", &bench.device.index.to_string()]))?;
        Ok(bench)
    }

    pub fn columns(&self, job: &Job) -> impl Iterator<Item = Column> {
        Column::ALL.into_iter().filter(move |column| match column {
            PyOpenCl => self.has_pyopencl,
            Boost => self.boost.is_some(),
            LibraryMiss | RunMiss => job.launch.is_some(),
            _ => true,
        })
    }

    fn path(&self, job: &Job, name: &str) -> PathBuf {
        self.dir.join(job.slug()).join(name)
    }

    pub fn disk_use(&self, job: &Job, column: Column) -> Option<u64> {
        let blank = if column == DriverCache { size(&self.dir.join(BLANK)) } else { 0 };
        column.kept().map(|name| size(&self.path(job, name)).saturating_sub(blank))
    }

    /// `program` on a machine whose home is `home`, with its driver's cache in `driver`.
    fn command(&self, program: impl AsRef<Path>, home: &Path, driver: &Path) -> Command {
        let mut command = Command::new(program.as_ref());
        command.envs(clstash::testing::opencl::loader_variables());
        command.current_dir(home).env("HOME", home).env_remove("XDG_CACHE_HOME");
        command.env("CLSTASH_CONFIG", "none").env("CLSTASH_DIR", home.join("clstash"));
        command.envs(
            ["POCL_CACHE_DIR", "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR"]
                .map(|name| (name, driver)),
        );
        command
    }

    pub fn clstash(&self, home: &Path, driver: &Path) -> Fallible<Command> {
        let executable = std::env::current_exe()?;
        let executable = executable.parent().ok_or("no directory")?.with_file_name("clstash");
        Ok(self.command(executable, home, driver))
    }

    /// Runs a sampler on a new machine, but for the driver cache if one is given.
    fn run(&self, job: &Job, column: Column, how: &str, driver: Option<&Path>) -> Fallible<Sample> {
        let home = tempfile::tempdir()?;
        let (home, this) = (home.path(), std::env::current_exe()?);
        let driver = driver.map_or(home.join("driver"), Path::to_owned);
        if !driver.exists() && self.dir.join(BLANK).exists() {
            output(Command::new("cp").arg("-r").arg(self.dir.join(BLANK)).arg(&driver))?;
        }
        let kept = self.path(job, column.kept().unwrap_or_default());
        let mut command = match column {
            Run | RunMiss => self.clstash(home, &driver)?,
            PyOpenCl => self.command(PYTHON, home, &driver),
            Boost => self.command(self.boost.as_ref().ok_or("no Boost")?, home, &driver),
            _ => self.command(&this, home, &driver),
        };
        match column {
            Run => command.args(["run", "--require-hits", "--"]).arg(&this).arg("sample"),
            RunMiss => command.args(["run", "--"]).arg(&this).arg("sample"),
            PyOpenCl => command.arg(repository().join("benches/builds/pyopencl_peer.py")),
            Boost => {
                fs::create_dir_all(&kept)?;
                std::os::unix::fs::symlink(&kept, home.join(".boost_compute"))
                    .map(|()| &mut command)?
            }
            _ => command.arg("sample"),
        };
        command.arg(self.path(job, "job.json")).arg(self.device.index.to_string());
        match column {
            PyOpenCl => command.arg(&kept),
            Library | Run => command.arg(how).env("CLSTASH_DIR", &kept),
            _ => command.arg(how).arg(&kept),
        };
        Ok(serde_json::from_slice(&output(&mut command)?)?)
    }

    pub fn sample(&self, job: &Job, column: Column) -> Fallible<Sample> {
        let how = match column {
            Plain | Floor => "load",
            Library => "hit",
            LibraryMiss => "miss",
            _ => "source",
        };
        self.run(
            job,
            column,
            how,
            (column == DriverCache).then(|| self.path(job, "driver")).as_deref(),
        )
    }

    /// Does what each cache's user would do on the first machine, on every core.
    pub fn fill_caches(&self, jobs: &[Job]) -> Fallible<()> {
        let waiting = Mutex::new(jobs.iter());
        let work = || {
            let next = || waiting.lock().ok()?.next();
            std::iter::from_fn(next)
                .try_for_each(|job| self.fill(job).map_err(|it| format!("{}: {it}", job.name)))
        };
        let cores = std::thread::available_parallelism()?.get();
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
            threads
                .into_iter()
                .try_for_each(|thread| Ok(thread.join().map_err(|_| "a thread panicked")??))
        })
    }

    fn fill(&self, job: &Job) -> Fallible<()> {
        let (json, floor) = (serde_json::to_vec(job)?, self.path(job, "floor.bin"));
        eprintln!("filling the caches for {}", job.name);
        // One driver cache saves compiling for each. The peers still take their binaries before any
        // launch, as they would alone.
        let first = tempfile::tempdir()?;
        let driver = first.path().join("driver");
        if floor.exists() && fs::read(self.path(job, "job.json"))? == json {
            // Only clstash may have changed since.
            fs::remove_dir_all(self.path(job, "clstash"))?;
            self.run(job, Plain, "load", Some(&driver))?;
        } else {
            let _ = fs::remove_dir_all(self.path(job, ""));
            fs::create_dir_all(self.path(job, ""))?;
            fs::write(self.path(job, "job.json"), json)?;
            self.sample(job, DriverCache)?;
            self.run(job, Plain, "save", Some(&driver))?;
            for peer in self.columns(job).filter(|it| matches!(it, PyOpenCl | Boost)) {
                self.run(job, peer, "source", Some(&driver))?;
            }
        }
        self.run(job, Library, "miss", Some(&driver))?;
        let (dir, device) = (self.path(job, "clstash"), self.device.index.to_string());
        output(
            self.clstash(first.path(), &driver)?
                .args(["cache", "warm", "--recorded", "--device", &device])
                .env("CLSTASH_DIR", &dir),
        )?;
        let cache = Cache::open(dir)?;
        let store = cache.local().ok_or("no store")?;
        let id = store.list(Kind::Entry)?.first().ok_or("nothing was stored")?.id;
        Ok(fs::write(
            floor,
            Entry::open(id.key, store.get(id)?.ok_or("the entry is gone")?)?.binary(),
        )?)
    }

    /// The cache in which one of the tests' C programs has recorded its recipes.
    pub fn record(&self, name: &str, library: &str) -> Fallible<Cache> {
        let home = self.dir.with_file_name(format!("{name} recipes"));
        if !home.join("clstash").exists() {
            fs::create_dir_all(&home)?;
            let program = compiled(
                &home,
                "cc",
                &format!("tests/programs/{name}.c"),
                &[library, "-lOpenCL", "-lm"],
            )?;
            output(self.clstash(&home, &home.join("driver"))?.args(["run", "--"]).arg(program))?;
        }
        Ok(Cache::open(home.join("clstash"))?)
    }
}
