//! A driver for faults that no real one produces at will, and processes that misbehave to order.

use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use clstash::testing::cache::{Build, Storing};
use clstash::testing::drivers::driver::{Driver, Extraction};
use clstash::testing::object::entry::{Artifact, State, Verified};
use clstash::testing::recipe::identity::Identity;
use clstash::testing::recipe::{Code, Options, Recipe, Step};
use clstash::{BypassReason, Cache, Config, Error, ErrorCode, Outcome, Result};

use super::Sandbox;

const ROLE: &str = "CLSTASH_TEST_ROLE";

/// A device is its name, and a binary is that name and the source. A program holds each device's.
#[derive(Default)]
pub struct Fake {
    pub compiles: AtomicUsize,
    pub loads: AtomicUsize,
    /// How many more loads fail.
    pub refusals: AtomicUsize,
    /// Whether they fail in `clBuildProgram`, rather than in `clCreateProgramWithBinary`.
    pub refuses_at_build: bool,
    /// How long a binary is at least.
    pub padding: usize,
    /// Runs while the compiler does.
    pub meanwhile: Option<Box<dyn Fn() + Send + Sync>>,
}

pub type Program = Vec<(&'static str, Vec<u8>)>;

impl Fake {
    pub fn padded(padding: usize) -> Self {
        Self { padding, ..Self::default() }
    }

    pub fn while_compiling(action: impl Fn() + Send + Sync + 'static) -> Self {
        Self { meanwhile: Some(Box::new(action)), ..Self::default() }
    }

    pub fn compiles(&self) -> usize {
        self.compiles.load(Ordering::SeqCst)
    }

    pub fn loads(&self) -> usize {
        self.loads.load(Ordering::SeqCst)
    }

    /// Builds for `devices`, and checks that each has the binary that is right for it.
    #[track_caller]
    pub fn build_for(
        &self,
        cache: &Cache,
        source: &str,
        options: &str,
        devices: &[&'static str],
    ) -> Build<Program> {
        let recipe = Recipe::new(Code::Source(source.into()), Step::Build, Options::new(options));
        let build = cache.build(self, recipe, devices, Storing::Now).unwrap();
        assert!(build.program == self.program(&build.recipe, devices), "a wrong binary");
        build
    }

    /// Builds for one device.
    #[track_caller]
    pub fn build(&self, cache: &Cache, source: &str) -> Outcome {
        self.build_for(cache, source, "", &["fake"]).devices.remove(0).outcome
    }

    fn program(&self, recipe: &Recipe, devices: &[&'static str]) -> Program {
        let Code::Source(source) = &recipe.code else { panic!("the fake takes only source") };
        let binary = |device: &str| [device.as_bytes(), source, &vec![0; self.padding]].concat();
        devices.iter().map(|device| (*device, binary(device))).collect()
    }
}

impl Driver for Fake {
    type Device = &'static str;
    type Program = Program;

    fn identify(&self, device: &'static str, _: &Config) -> Result<Identity, BypassReason> {
        let facts = [(Identity::DEVICE.to_owned(), device.to_owned())].into();
        Ok(Identity { facts, ..Identity::default() })
    }

    fn compile(&self, recipe: &Recipe, devices: &[&'static str]) -> Result<Program> {
        self.compiles.fetch_add(1, Ordering::SeqCst);
        self.meanwhile.iter().for_each(|action| action());
        Ok(self.program(recipe, devices))
    }

    fn extract(
        &self,
        program: &Program,
        _: &'static str,
        _: &Extraction,
    ) -> Result<Option<(State, Artifact)>> {
        Ok(Some((State::Plain, Artifact { binary: program[0].1.clone(), ..Artifact::default() })))
    }

    fn load(
        &self,
        _: &Recipe,
        binaries: &[(&'static str, Verified)],
        _: &Config,
    ) -> Result<Program> {
        self.loads.fetch_add(1, Ordering::SeqCst);
        if self.refusals.load(Ordering::SeqCst) > 0 {
            self.refusals.fetch_sub(1, Ordering::SeqCst);
            return Err(if self.refuses_at_build {
                let code = ErrorCode { value: -11, name: "CL_BUILD_PROGRAM_FAILURE" };
                Error::Build { code, logs: Vec::new() }
            } else {
                let code = ErrorCode { value: -42, name: "CL_INVALID_BINARY" };
                Error::OpenCl { call: "clCreateProgramWithBinary", code }
            });
        }
        Ok(binaries.iter().map(|(device, binary)| (*device, binary.bytes().to_vec())).collect())
    }
}

/// In a process from [`Sandbox::actor`], plays the part it was given and exits. A test that has
/// actors calls this first.
pub fn act(play: impl FnOnce(&Cache, &str)) {
    if let Ok(role) = std::env::var(ROLE) {
        play(&Cache::from_env().unwrap(), &role);
        std::process::exit(0);
    }
}

impl Sandbox {
    /// This test once more, to [`act`] as `role`.
    pub fn actor(&self, role: impl ToString) -> Command {
        let mut command = self.this_test();
        command.env(ROLE, role.to_string());
        command
    }

    /// `inner`, started through `wrapper`, such as `["setpriv", "--reuid=1"]`.
    pub fn through(&self, wrapper: &[&str], inner: &Command) -> Command {
        let mut command = self.command(wrapper[0]);
        command.args(&wrapper[1..]).arg(inner.get_program()).args(inner.get_args());
        command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command
    }

    /// `inner` in a mount namespace of its own, where the cache is a new disk of `size`.
    pub fn on_own_disk(&self, size: &str, inner: &Command) -> Command {
        let script =
            r#"mkdir -p cache && mount -t tmpfs -o "size=$0,mode=700" none cache && exec "$@""#;
        self.through(&["unshare", unshare_flags(), "sh", "-c", script, size], inner)
    }

    /// `inner` in a mount namespace of its own, where the cache is read-only.
    pub fn read_only(&self, inner: &Command) -> Command {
        let script = r#"mount --bind cache cache && mount -o remount,ro,bind cache && exec "$@""#;
        self.through(&["unshare", unshare_flags(), "sh", "-c", script, "sh"], inner)
    }
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn unshare_flags() -> &'static str {
    if is_root() { "-m" } else { "-Urm" }
}

/// Writes the file `path` until its disk is full.
pub fn fill_disk(path: impl AsRef<std::path::Path>) {
    let mut file = std::fs::File::create(path).unwrap();
    let error = std::io::copy(&mut std::io::repeat(1), &mut file).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
}

/// A child process, which is killed when dropped.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::piped()).spawn().unwrap())
    }

    /// Waits for it to succeed, and gives what it printed.
    #[track_caller]
    pub fn finish(mut self) -> String {
        let printed = std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        assert!(self.0.wait().unwrap().success(), "{printed}");
        printed
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
