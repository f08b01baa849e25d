//! Finds an executable that can be a worker, and starts it.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::{spool, supervisor, worker};
use crate::base::error::{Error, Result};
use crate::cache::Cache;
use crate::config::{Config, Finish, Mode};
use crate::opencl::entry_points::loader_variables;
use crate::recipe::identity::Identity;
use crate::store::queue::Queue;
use crate::sys::{background, library};

/// A worker's first argument. Its number changes with the protocol, so that another release refuses
/// it, as it would any unknown command.
const ARGUMENT: &str = "clstash-worker-1";

/// How long a supervisor may take to say that it has started.
const START_LIMIT: Duration = Duration::from_secs(10);

static HOOKED: AtomicBool = AtomicBool::new(false);

/// Lets this executable be its own worker, where no `clstash` is installed. Call it first in `main`.
///
/// In the application it returns at once. In a process that clstash has started to finish entries,
/// it does that work and exits.
///
/// ```no_run
/// fn main() {
///     clstash::worker_hook();
///     // The application itself.
/// }
/// ```
#[allow(clippy::needless_doctest_main, reason = "where the call goes is the point")]
pub fn worker_hook() {
    HOOKED.store(true, Ordering::Relaxed);
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    if arguments.first().is_none_or(|first| first != ARGUMENT) {
        return;
    }
    if let Err(error) = work(&arguments[1..]) {
        eprintln!("clstash: {error}");
        std::process::exit(1);
    }
    std::process::exit(0);
}

fn work(arguments: &[OsString]) -> Result<()> {
    let cache = Cache::from_env()?;
    match arguments {
        [role, dir] if role == worker::ROLE => worker::run(&cache, dir.as_ref()),
        [role, identity, starter] if role == supervisor::ROLE => {
            let wrong = || Error::invalid(ARGUMENT, "expected an identity and a process");
            let identity = identity.to_string_lossy().parse().map_err(|_| wrong())?;
            let starter = starter.to_string_lossy().parse().map_err(|_| wrong())?;
            supervisor::run(&cache, identity, starter)
        }
        _ => Err(Error::invalid(ARGUMENT, "this command is only for clstash to run")),
    }
}

/// The command that runs `executable` in `role`. It has this process's environment, and so sees the
/// same devices, and it gets the credentials without their reaching a disk.
pub(super) fn command(executable: &Path, role: &str, config: &Config) -> Command {
    let mut command = Command::new(executable);
    command.args([ARGUMENT, role]).envs(config.variables()).envs(loader_variables());
    // Finishing needs true source builds, even where the layer is installed for all.
    command.env(spool::SWITCH, "off").env_remove(spool::VARIABLE);
    command
}

/// Whether these settings allow work in the background, which needs recorded recipes.
pub(super) fn is_allowed(config: &Config) -> bool {
    config.finish != Finish::Off && config.record && config.mode.writes()
}

/// The executables that may be workers for a cache with these settings, the likeliest first.
pub(super) fn executables(config: &Config) -> Vec<PathBuf> {
    if !is_allowed(config) {
        return Vec::new();
    }
    if let Some(chosen) = &config.worker {
        return vec![chosen.clone()];
    }
    if HOOKED.load(Ordering::Relaxed) {
        return env::current_exe().into_iter().collect();
    }
    let mut dirs = Vec::new();
    if cfg!(feature = "layer")
        && let Some(layer) = background::own_file()
    {
        dirs.extend([layer.with_file_name(""), layer.with_file_name("../bin")]);
    }
    dirs.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    let paths = dirs.into_iter().map(|dir| dir.join(background::EXECUTABLE));
    paths.filter(|path| path.is_absolute() && path.is_file()).collect()
}

/// What came of asking for a supervisor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Started {
    /// One is draining the jobs.
    AtWork,
    /// The machine has as many as it may, for now.
    NoSlot,
    /// No executable can be one.
    Unavailable,
}

/// Starts a supervisor for the jobs that `cache` has for `identity`, unless one is at work.
pub(super) fn start(cache: &Cache, identity: &Identity) -> Started {
    let Some(root) = cache.root() else { return Started::Unavailable };
    if Queue(root).has_worker(identity) {
        return Started::AtWork;
    }
    // In the mode `refresh`, the application has refreshed its entries already.
    let config =
        Config { dir: Some(root.dir().into()), mode: Mode::ReadWrite, ..cache.config().clone() };
    for executable in executables(cache.config()) {
        let mut command = command(&executable, supervisor::ROLE, &config);
        command.args([identity.digest().to_string(), std::process::id().to_string()]);
        // The user's layers are for the application, and may write where it does.
        command.env_remove(spool::LAYERS);
        // An application may bring a loader of its own, which knows other drivers.
        command.envs(library::loaded_loader().map(|it| ("OPENCL_DYLIB_PATH", it)));
        match background::start(command, START_LIMIT) {
            Ok(supervisor::AT_WORK) => return Started::AtWork,
            Ok(supervisor::NO_SLOT) => return Started::NoSlot,
            _ => {}
        }
    }
    Started::Unavailable
}
