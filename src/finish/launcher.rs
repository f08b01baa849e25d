//! Finds an executable that can be a worker, and says how to start it.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{spool, worker};
use crate::base::error::{Error, Result};
use crate::cache::Cache;
use crate::config::Config;
use crate::opencl::entry_points::loader_variables;
use crate::sys;

/// A worker's first argument. Its number changes with the protocol, so that another release refuses
/// it, as it would any unknown command.
pub const ARGUMENT: &str = "clstash-worker-2";

static HOOKED: AtomicBool = AtomicBool::new(false);

/// Lets this executable be its own worker, where no `clstash` is installed. Call it first in `main`.
///
/// In the application it returns at once. In a process that [`Cache::wait`] has started, it
/// does that work and exits.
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
    match arguments {
        [dir] => worker::run(&Cache::new(Config::from_parent()?)?, dir.as_ref()),
        _ => Err(Error::invalid(ARGUMENT, "this command is only for clstash to run")),
    }
}

/// The command that runs `executable` as a worker. It has this process's environment, and so gets
/// the credentials without their reaching a disk.
pub(super) fn command(executable: &Path, config: &Config) -> Command {
    let mut command = Command::new(executable);
    command.arg(ARGUMENT).envs(config.variables()).envs(loader_variables());
    // Finishing needs true source builds, even where the layer is installed for all.
    command.env(spool::SWITCH, "off").env_remove(spool::VARIABLE);
    command
}

/// The executable that is an application's worker, if there is one.
pub(super) fn executable(config: &Config) -> Option<PathBuf> {
    if config.worker.is_some() {
        return config.worker.clone();
    }
    if HOOKED.load(Ordering::Relaxed) {
        return env::current_exe().ok();
    }
    let mut dirs = Vec::new();
    if cfg!(feature = "layer")
        && let Some(layer) = sys::library::own_file()
    {
        dirs.extend([layer.with_file_name(""), layer.with_file_name("../bin")]);
    }
    if !sys::is_elevated() {
        dirs.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    }
    let mut paths = dirs.into_iter().map(|dir| dir.join(sys::EXECUTABLE));
    paths.find(|path| path.is_absolute() && path.is_file())
}
