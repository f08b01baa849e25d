//! This process and its children.

#[cfg(feature = "remote")]
mod output;

use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

#[cfg(feature = "remote")]
pub use output::output_within;
use rustix::process::{Pid, Signal};

/// Names the calling thread among all that may share a file system, in other containers and on
/// other machines too.
pub fn thread_name() -> String {
    let host = rustix::system::uname();
    let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    format!("{:?} {namespace:?} {}", host.nodename(), rustix::thread::gettid().as_raw_nonzero())
}

/// Has this process killed if the thread that started it ends first.
pub fn die_with_parent() {
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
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
