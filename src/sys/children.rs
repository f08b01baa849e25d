//! What is done alike with child processes on every system.

use std::io::{self, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::{bytes_waiting, free_space, in_own_group, kill_group, low_limit};

/// The file name of the `clstash` executable.
pub const EXECUTABLE: &str = if cfg!(windows) { "clstash.exe" } else { "clstash" };

/// With less than this free, a compiler may well run out.
pub(super) const LITTLE_SPACE: u64 = 32 << 20;

const MAX_OUTPUT: usize = 1 << 20;

/// What a compiler that works in `dir` may run short of, if anything.
pub fn shortage(dir: &Path) -> Option<String> {
    match free_space(dir) {
        Ok(free @ ..LITTLE_SPACE) => {
            Some(format!("{} has only {} KiB free", dir.display(), free >> 10))
        }
        _ => low_limit().map(|name| format!("`{name}` is low")),
    }
}

/// The standard output of `command`, if it succeeds within `time`. Otherwise it is killed. This
/// starts no thread.
pub fn output_within(command: &mut Command, time: Duration) -> io::Result<Vec<u8>> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = in_own_group(command).spawn()?;
    let output = collect(&mut child, time);
    if matches!(child.try_wait(), Ok(None)) {
        kill_group(&child);
        let _ = child.wait();
    }
    output
}

/// Waits for the child's end rather than the pipe's, which a daemon that it starts may keep open.
fn collect(child: &mut Child, time: Duration) -> io::Result<Vec<u8>> {
    let started = Instant::now();
    let mut pipe = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut output = Vec::new();
    loop {
        let status = child.try_wait();
        let waiting = bytes_waiting(&pipe);
        (&mut pipe).take(waiting).read_to_end(&mut output)?;
        match status {
            _ if output.len() >= MAX_OUTPUT => return Err(io::Error::other("it printed too much")),
            Ok(None) if started.elapsed() >= time => return Err(io::ErrorKind::TimedOut.into()),
            Ok(None) => std::thread::sleep(Duration::from_millis(2)),
            Ok(Some(status)) if !status.success() => {
                return Err(io::Error::other(status.to_string()));
            }
            // An application that ignores SIGCHLD, or reaps all children itself, loses the status.
            Ok(Some(_)) | Err(_) => return Ok(output),
        }
    }
}
