//! What a short-lived child prints, read with no thread.

use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::{in_own_group, kill_group};

const MAX_OUTPUT: u64 = 1 << 20;

/// The standard output of `command`, if it succeeds within `time`. Otherwise it is killed.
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
    let pipe = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    rustix::io::ioctl_fionbio(&pipe, true)?;
    let mut pipe = pipe.take(MAX_OUTPUT);
    let mut output = Vec::new();
    loop {
        let has_ended = has_succeeded(child)?;
        match pipe.read_to_end(&mut output) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ if pipe.limit() == 0 => return Err(io::Error::other("it printed too much")),
            _ if has_ended => return Ok(output),
            _ if started.elapsed() >= time => return Err(io::ErrorKind::TimedOut.into()),
            _ => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

fn has_succeeded(child: &mut Child) -> io::Result<bool> {
    match child.try_wait() {
        Ok(Some(status)) if !status.success() => Err(io::Error::other(status.to_string())),
        Ok(status) => Ok(status.is_some()),
        // The application ignores SIGCHLD or reaps all children itself, so the status is lost.
        Err(error) if Errno::from_io_error(&error) == Some(Errno::CHILD) => Ok(true),
        Err(error) => Err(error),
    }
}
