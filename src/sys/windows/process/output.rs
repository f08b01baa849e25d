//! What a short-lived child prints, read with no thread.

use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::{bytes_waiting, in_own_group};

const MAX_OUTPUT: usize = 1 << 20;

/// The standard output of `command`, if it succeeds within `time`. Otherwise it is killed.
pub fn output_within(command: &mut Command, time: Duration) -> io::Result<Vec<u8>> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = in_own_group(command).spawn()?;
    collect(&mut child, time).inspect_err(|_| drop(child.kill()))
}

/// Waits for the child's end rather than the pipe's, which a daemon that it starts may keep open.
fn collect(child: &mut Child, time: Duration) -> io::Result<Vec<u8>> {
    let started = Instant::now();
    let mut pipe = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut output = Vec::new();
    loop {
        let status = child.try_wait()?;
        let waiting = bytes_waiting(&pipe).unwrap_or(0);
        (&mut pipe).take(waiting.into()).read_to_end(&mut output)?;
        match status {
            _ if output.len() >= MAX_OUTPUT => return Err(io::Error::other("it printed too much")),
            Some(status) if status.success() => return Ok(output),
            Some(status) => return Err(io::Error::other(status.to_string())),
            None if started.elapsed() >= time => return Err(io::ErrorKind::TimedOut.into()),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}
