//! This process and its children.
#![allow(unsafe_code)]

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, ExitStatus};

use rustix::process::{Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions};

use crate::sys::children::LITTLE_SPACE;

/// The variables that this process was started with, or its present ones if that can't be learnt.
pub fn initial_environment() -> Vec<(OsString, OsString)> {
    let Ok(block) = std::fs::read("/proc/self/environ") else {
        return std::env::vars_os().collect();
    };
    let variable = |pair: &[u8]| {
        let at = memchr::memchr(b'=', pair)?;
        Some((OsStr::from_bytes(&pair[..at]).into(), OsStr::from_bytes(&pair[at + 1..]).into()))
    };
    block.split(|byte| *byte == 0).filter_map(variable).collect()
}

/// Has `handler` called when this process exits of its own accord.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the C library also calls it, and forgets it, if this library is unloaded.
    unsafe { libc::atexit(handler) };
}

/// For a handler of [`at_exit`], whose thread has lost its thread-local values: runs `work` on another.
pub fn with_thread_locals(work: impl FnOnce() + Send) {
    std::thread::scope(|scope| drop(std::thread::Builder::new().spawn_scoped(scope, work)));
}

/// The name of a limit on this process that a compiler may run into, if there is one.
pub fn low_limit() -> Option<&'static str> {
    let limits = [
        (Resource::Fsize, LITTLE_SPACE, "ulimit -f"),
        (Resource::As, 8 << 30, "ulimit -v"),
        (Resource::Data, 8 << 30, "ulimit -d"),
        (Resource::Cpu, 600, "ulimit -t"),
        (Resource::Nofile, 64, "ulimit -n"),
        (Resource::Nproc, 256, "ulimit -u"),
    ];
    let is_low =
        |resource, low| rustix::process::getrlimit(resource).current.is_some_and(|it| it < low);
    let (_, _, name) = limits.into_iter().find(|(resource, low, _)| is_low(*resource, *low))?;
    Some(name)
}

/// Has a crash of this process leave no core file.
pub fn leave_no_core() {
    let none = Rlimit { current: Some(0), maximum: Some(0) };
    let _ = rustix::process::setrlimit(Resource::Core, none);
}

/// Whether a process was ended from outside, rather than by a fault of its own.
pub fn was_killed(status: ExitStatus) -> bool {
    matches!(status.signal(), Some(libc::SIGKILL | libc::SIGTERM | libc::SIGINT | libc::SIGHUP))
}

/// Whether a process ended by touching memory that it doesn't have.
pub fn has_faulted(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGSEGV)
}

/// Whether a signal has stopped a child that has not been waited for.
pub fn is_stopped(child: &Child) -> bool {
    let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    matches!(rustix::process::waitid(WaitId::Pid(Pid::from_child(child)), options), Ok(Some(_)))
}

/// Names the calling thread among all that may share a file system, in other containers and on
/// other machines too.
pub fn thread_name() -> String {
    let host = rustix::system::uname();
    let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    #[cfg(target_os = "linux")]
    let thread = rustix::thread::gettid().as_raw_nonzero();
    #[cfg(target_os = "macos")]
    let thread = format!("{} {:?}", std::process::id(), std::thread::current().id());
    format!("{:?} {namespace:?} {thread}", host.nodename())
}

/// Has this process killed if the thread that started it ends first.
pub fn die_with_parent() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
}

/// How many bytes can be read from `pipe` with no wait.
pub fn bytes_waiting(pipe: &ChildStdout) -> u64 {
    rustix::io::ioctl_fionread(pipe).unwrap_or(0)
}

/// Has `command` lead a process group of its own, out of reach of the terminal's Ctrl-C.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Kills a child that leads a group and has not been waited for, with all that it started.
pub fn kill_group(child: &Child) {
    let _ = rustix::process::kill_process_group(Pid::from_child(child), Signal::KILL);
}

/// The bytes of memory that a child has in use. Its address space says nothing: GPU drivers reserve
/// many gigabytes of that.
pub fn resident_memory(child: &Child) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    Some(kib.trim().parse::<u64>().ok()? << 10)
}

/// Ends at the first SIGTERM or Ctrl-C from now on. Needs a running runtime.
#[cfg(feature = "cli")]
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut term, mut int) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = term.recv() => {}
            _ = int.recv() => {}
        }
    })
}
