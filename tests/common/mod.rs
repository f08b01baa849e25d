//! What the test suites share: sandboxes, drivers, and processes to run in them.
#![allow(dead_code, reason = "each suite uses a part")]

pub mod app;
mod drivers;
pub mod fake;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs};

pub use drivers::Driver;
use serde_json::Value;

/// The local stores.
pub const STORES: [&str; 2] = ["dir", "sled"];

/// In a child started by [`Sandbox::process`]: which call it stands for, and the sandbox's path.
const STEP: &str = "CLSTASH_TEST_STEP";
const HOME: &str = "CLSTASH_TEST_SANDBOX";

thread_local!(static STEPS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

/// The repository. Test executables that are copied to another machine run from its root.
pub fn repository() -> PathBuf {
    env::var_os("CARGO_MANIFEST_DIR").map_or_else(|| env::current_dir().unwrap(), PathBuf::from)
}

/// A file in `cache-fixtures`.
pub fn fixture(name: &str) -> PathBuf {
    repository().join("cache-fixtures").join(name)
}

/// Something that `scripts/test` installs.
pub fn dependency(name: &str) -> PathBuf {
    let root = env::var_os("CLSTASH_TEST_DEPS");
    let path = root.map_or_else(|| repository().join("target/test-deps"), PathBuf::from).join(name);
    assert!(path.exists(), "{} is missing; scripts/test installs it", path.display());
    path
}

/// The `clstash` executable, which lies above the test's own.
pub fn executable() -> PathBuf {
    env::current_exe().unwrap().parent().unwrap().with_file_name("clstash")
}

/// A directory to work in, with a cache of its own. Each process started from it sees none of the
/// user's environment, and has an empty home and an empty driver cache.
///
/// A test makes its first sandbox before it does anything else, because the processes that
/// [`Sandbox::app`] and [`Sandbox::process`] start are this same test, run again.
pub struct Sandbox {
    root: PathBuf,
    _owned: Option<tempfile::TempDir>,
    test: String,
    variables: BTreeMap<String, OsString>,
    machines: AtomicUsize,
}

/// An installed `clstash` would be the worker of applications that a test means to have none.
fn path_without_clstash() -> OsString {
    let path = env::var_os("PATH").unwrap_or_default();
    let is_kept = |dir: &PathBuf| !dir.join("clstash").exists() || dir.join("sh").exists();
    env::join_paths(env::split_paths(&path).filter(is_kept)).unwrap()
}

/// Whether this process was started by [`Sandbox::process`].
pub fn is_child() -> bool {
    env::var_os(STEP).is_some()
}

impl Sandbox {
    /// A sandbox on the distribution's PoCL, with the default store.
    pub fn new() -> Self {
        app::run_if_asked();
        let owned = (!is_child()).then(|| tempfile::tempdir().unwrap());
        let root = owned
            .as_ref()
            .map_or_else(|| env::var_os(HOME).unwrap().into(), |it| it.path().to_owned());
        let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
        let (cache, temporary) = (root.join("cache"), root.join("tmp"));
        fs::create_dir_all(&temporary).unwrap();
        Self { root, _owned: owned, test, variables: BTreeMap::new(), machines: 0.into() }
            .env("CLSTASH_DIR", cache)
            .env("CLSTASH_CONFIG", "none")
            .env("TMPDIR", temporary)
            .driver(Driver::Pocl)
    }

    /// One sandbox for each local store.
    pub fn each_store() -> impl Iterator<Item = Self> {
        STORES.into_iter().map(|store| Self::new().env("CLSTASH_STORE", store))
    }

    /// Sets a variable for every process.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    /// Uses `driver` in place of the last.
    pub fn driver(mut self, driver: Driver) -> Self {
        self.variables.remove("OCL_ICD_VENDORS");
        driver.variables().into_iter().fold(self, |sandbox, (name, value)| sandbox.env(name, value))
    }

    /// Puts `dir` first among the directories that libraries are taken from.
    pub fn libraries_from(self, dir: &Path) -> Self {
        let rest = self.variables.get("LD_LIBRARY_PATH").into_iter().flat_map(env::split_paths);
        let path = env::join_paths([dir.to_owned()].into_iter().chain(rest)).unwrap();
        self.env("LD_LIBRARY_PATH", path)
    }

    /// Uses Khronos's loader in place of ocl-icd. Choose the driver first.
    pub fn khronos_loader(self) -> Self {
        let mut vendors = PathBuf::from(&self.variables["OCL_ICD_VENDORS"]);
        // It takes only a directory.
        if vendors.is_file() {
            self.write("khronos/driver.icd", fs::read(&vendors).unwrap());
            vendors = self.path("khronos");
        }
        self.env("OCL_ICD_VENDORS", vendors).libraries_from(&dependency("khronos"))
    }

    /// The name of its store.
    pub fn store(&self) -> &str {
        self.variables.get("CLSTASH_STORE").map_or("dir", |store| store.to_str().unwrap())
    }

    /// A path within it. The cache is `cache`.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    /// Writes a file, and the directories above it.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        if !is_child() {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, contents).unwrap();
        }
        path
    }

    /// Its cache, opened in this process, to look at or to damage.
    pub fn cache(&self) -> clstash::Cache {
        let mut config = clstash::Config::default();
        config.dir = Some(self.variables["CLSTASH_DIR"].clone().into());
        if self.store() == "sled" {
            config.store = clstash::StoreKind::Sled;
        }
        clstash::Cache::new(config).unwrap()
    }

    /// A command that runs in the sandbox as if on a new machine.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let machine =
            self.path(format!("machines/{}", self.machines.fetch_add(1, Ordering::Relaxed)));
        fs::create_dir_all(&machine).unwrap();
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.root).stdin(Stdio::null());
        command.env("PATH", path_without_clstash());
        let inherited = ["LD_LIBRARY_PATH", "CLSTASH_TEST_DEPS"];
        command.envs(inherited.into_iter().filter_map(|name| Some((name, env::var_os(name)?))));
        command.env("CARGO_MANIFEST_DIR", repository()).env("HOME", &machine);
        for name in ["POCL_CACHE_DIR", "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR"] {
            command.env(name, machine.join(name));
        }
        command.envs(&self.variables);
        command
    }

    /// `clstash` with these arguments.
    pub fn clstash<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Command {
        let mut command = self.command(executable());
        command.args(arguments);
        command
    }

    fn this_test(&self) -> Command {
        let mut command = self.command(env::current_exe().unwrap());
        command.args([&self.test, "--exact", "--nocapture", "--include-ignored"]);
        command
    }

    /// Runs `body` in a new process. That process passes over the test's other calls of this, but
    /// repeats all else before this one except [`Sandbox::write`]. Gives what it printed.
    #[track_caller]
    pub fn process(&self, body: impl FnOnce()) -> String {
        let step = STEPS.replace(STEPS.get() + 1).to_string();
        match env::var(STEP) {
            Ok(asked) if asked == step => {
                body();
                println!("step {step} is done");
                std::process::exit(0);
            }
            Ok(_) => String::new(),
            Err(_) => {
                let ran = self.this_test().env(STEP, &step).env(HOME, &self.root).ok();
                assert!(ran.stdout.contains(&format!("step {step} is done")), "{ran:#?}");
                ran.stdout
            }
        }
    }
}

/// What a process printed.
#[derive(Debug)]
pub struct Ran {
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Checks how a process ended.
    #[track_caller]
    pub fn expect(output: Output, status: i32) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        assert_eq!(output.status.code(), Some(status), "{}\n{stdout}\n{stderr}", output.status);
        Self { stdout, stderr }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// A report's hits, misses, bypasses and failures.
    #[track_caller]
    pub fn counts(&self) -> [u64; 4] {
        counts(&self.json())
    }
}

/// A report's hits, misses, bypasses and failures.
#[track_caller]
pub fn counts(report: &Value) -> [u64; 4] {
    ["hits", "misses", "bypassed", "failed"].map(|name| report[name].as_u64().unwrap())
}

/// Runs a command to its end.
pub trait Run {
    /// Checks that it exits with `status`.
    fn exits(&mut self, status: i32) -> Ran;

    /// Checks that it succeeds.
    #[track_caller]
    fn ok(&mut self) -> Ran {
        self.exits(0)
    }
}

impl Run for Command {
    #[track_caller]
    fn exits(&mut self, status: i32) -> Ran {
        Ran::expect(self.output().unwrap_or_else(|error| panic!("{self:?}: {error}")), status)
    }
}

/// Waits until `condition` holds. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Every file below `dir`.
pub fn files_below(dir: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path());
    children.flat_map(|it| if it.is_dir() { files_below(&it) } else { vec![it] }).collect()
}

/// Checks that `text` contains `part`.
#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
