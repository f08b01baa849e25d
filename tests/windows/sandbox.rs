//! A directory to work in, and an application that builds one program and runs it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};
use std::{env, fs};

use clstash::opencl3::command_queue::CommandQueue;
use clstash::opencl3::context::Context;
use clstash::opencl3::kernel::Kernel;
use clstash::opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use clstash::opencl3::program::Program;
use clstash::opencl3::types::CL_BLOCKING;
use clstash::{Cache, Outcome, Selector};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The local stores.
pub const STORES: [&str; 2] = ["dir", "sled"];

const REQUEST: &str = "TEST_APPLICATION";
const MARK: &str = "reply: ";

/// A program whose kernel `k` writes the value of `expression`.
pub fn source(prelude: &str, expression: &str) -> String {
    format!("{prelude}\nkernel void k(global int *out) {{ out[0] = {expression}; }}\n")
}

/// The `clstash` executable, which lies above the test's own.
pub fn executable() -> PathBuf {
    env::current_exe().unwrap().parent().unwrap().with_file_name("clstash.exe")
}

/// How the application builds.
#[derive(Serialize, Deserialize)]
pub enum Way {
    Library,
    /// With OpenCL's own calls, as one that has never heard of clstash.
    Plain,
}

/// What the application saw.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    /// None unless it used the library.
    pub outcome: Option<Outcome>,
    /// What kernel `k` wrote.
    pub value: i32,
}

impl Reply {
    /// "hit", "miss" or "bypass", and the value.
    pub fn summary(&self) -> (&'static str, i32) {
        match self.outcome.as_ref().unwrap() {
            Outcome::Hit(_) => ("hit", self.value),
            Outcome::Miss(_) => ("miss", self.value),
            _ => ("bypass", self.value),
        }
    }
}

/// A directory with a space and letters of no one code page in its name, and with a cache of its own.
///
/// A test makes its first sandbox before it does anything else, because the application is this same
/// test, run again.
pub struct Sandbox {
    dir: tempfile::TempDir,
    test: String,
    variables: Vec<(&'static str, OsString)>,
}

impl Sandbox {
    pub fn new() -> Self {
        if let Ok(request) = env::var(REQUEST) {
            be_the_application(&request);
        }
        // The first use of OpenCL starts Wine's desktop, which would keep a child's pipes open.
        clstash::devices().unwrap();
        let dir = tempfile::Builder::new().prefix("é 李 ").tempdir().unwrap();
        let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
        let mut sandbox = Self { dir, test, variables: Vec::new() };
        for variable in ["LOCALAPPDATA", "APPDATA", "ProgramData"] {
            fs::create_dir(sandbox.path(variable)).unwrap();
            sandbox.set(variable, sandbox.path(variable));
        }
        // Another test may have the layer registered.
        sandbox.set("CLSTASH_LAYER", "off");
        sandbox
    }

    pub fn with_store(store: &str) -> Self {
        let mut sandbox = Self::new();
        sandbox.set("CLSTASH_STORE", store);
        sandbox
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.variables.push((name, value.into()));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Where the cache is, unless a test says otherwise.
    pub fn cache(&self) -> PathBuf {
        self.path(r"LOCALAPPDATA\clstash")
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let names = env::vars_os().map(|(name, _)| name);
        for name in names.filter(|name| name.to_string_lossy().starts_with("CLSTASH_")) {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().cloned()).current_dir(self.dir.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `clstash`, with arguments that are parted by spaces.
    pub fn clstash(&self, arguments: &str) -> Command {
        let mut command = self.command(&executable());
        command.args(arguments.split_whitespace());
        command
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        self.clstash(arguments).arg("--json").ok().json()
    }

    /// The application, set to build `source` and launch its kernel `k` as one work-item.
    pub fn application(&self, way: Way, source: &str, options: &str) -> Command {
        let mut command = self.command(&env::current_exe().unwrap());
        command.args([&self.test, "--exact", "--nocapture"]);
        command.env(REQUEST, serde_json::to_string(&(way, source, options)).unwrap());
        command
    }

    /// `clstash run`, with these flags, of a plain application.
    pub fn run(&self, flags: &str, source: &str) -> Command {
        let application = self.application(Way::Plain, source, "");
        let mut command = self.clstash(&format!("run {flags} --"));
        command.arg(application.get_program()).args(application.get_args());
        let request = application.get_envs().find(|(name, _)| *name == OsStr::new(REQUEST));
        command.env(REQUEST, request.unwrap().1.unwrap());
        command
    }

    /// Builds through the library, in a new process.
    #[track_caller]
    pub fn build(&self, source: &str, options: &str) -> (&'static str, i32) {
        self.application(Way::Library, source, options).ok().reply().summary()
    }
}

fn be_the_application(request: &str) -> ! {
    let (way, source, options): (Way, String, String) = serde_json::from_str(request).unwrap();
    let context = Selector::default().context().unwrap();
    let reply = match way {
        Way::Library => {
            let cache = Cache::from_env().unwrap();
            let built = cache.program(&context).source(source).options(options).build().unwrap();
            let value = launch(&context, &built.kernel("k").unwrap());
            Reply { outcome: Some(built.outcome().clone()), value }
        }
        Way::Plain => {
            let program = Program::create_and_build_from_source(&context, &source, &options);
            let kernel = Kernel::create(&program.unwrap(), "k").unwrap();
            Reply { outcome: None, value: launch(&context, &kernel) }
        }
    };
    println!("{MARK}{}", serde_json::to_string(&reply).unwrap());
    std::process::exit(0)
}

fn launch(context: &Context, kernel: &Kernel) -> i32 {
    let mut value = [0];
    let queue = CommandQueue::create_default(context, 0).unwrap();
    // SAFETY: the kernel writes one int, and the read blocks.
    unsafe {
        let out = Buffer::<i32>::create(context, CL_MEM_READ_WRITE, 1, null_mut()).unwrap();
        kernel.set_arg(0, &out.get()).unwrap();
        queue.enqueue_nd_range_kernel(kernel.get(), 1, null(), &1, &1, &[]).unwrap();
        queue.enqueue_read_buffer(&out, CL_BLOCKING, 0, &mut value, &[]).unwrap();
    }
    value[0]
}

/// A process that has ended.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let status = output.status.code().unwrap();
        Self { status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    #[track_caller]
    pub fn reply(&self) -> Reply {
        let line = self.stdout.lines().find_map(|line| line.split_once(MARK));
        serde_json::from_str(line.unwrap_or_else(|| panic!("no reply: {self:#?}")).1).unwrap()
    }
}

/// Runs commands to their end.
pub trait Run {
    fn ran(&mut self) -> Ran;

    #[track_caller]
    fn ok(&mut self) -> Ran {
        let ran = self.ran();
        assert_eq!(ran.status, 0, "{ran:#?}");
        ran
    }
}

impl Run for Command {
    fn ran(&mut self) -> Ran {
        self.output().unwrap().into()
    }
}

/// A process that is killed when dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The files in `dir`.
pub fn files_in(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).into_iter().flatten().map(|file| file.unwrap().path()).collect()
}
