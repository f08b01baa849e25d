//! Times a command with every process that it starts.

use std::process::Command;
use std::time::Instant;
use std::{io, thread};

use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};

use crate::Fallible;

/// The argument that has [`run`] called.
pub const ROLE: &str = "time";

/// The labels of the figures that it prints, in milliseconds.
pub const WALL: &str = "wall";
pub const PROCESSOR: &str = "processor";

/// Starts `ranks` copies of `command` together. Prints what they printed, and then the figures.
pub fn run(ranks: usize, command: &[&str]) -> Fallible<()> {
    // An orphan becomes this process's child, so that it too is counted in both figures.
    set_child_subreaper(Some(getpid()))?;
    let rank = || {
        let printed = output(Command::new(command[0]).args(&command[1..]));
        printed.map_err(|error| error.to_string())
    };

    let start = Instant::now();
    let printed = thread::scope(|scope| {
        let threads = Vec::from_iter((0..ranks).map(|_| scope.spawn(rank)));
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().expect("it has no panic")))
    });
    // This fails once no descendant is left.
    while wait(WaitOptions::empty()).is_ok() {}
    let wall = start.elapsed();

    for text in printed {
        println!("{}", text?);
    }
    println!("{WALL} {}", wall.as_secs_f64() * 1e3);
    println!("{PROCESSOR} {}", processor_millis_of_descendants()?);
    Ok(())
}

/// The user and system time of all the descendants that have been waited for.
#[allow(unsafe_code)]
fn processor_millis_of_descendants() -> io::Result<f64> {
    // SAFETY: `rusage` holds only integers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the call only writes to `usage`.
    if unsafe { libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let millis = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
    Ok(millis(usage.ru_utime) + millis(usage.ru_stime))
}

/// What `command` prints, which must succeed.
pub fn output(command: &mut Command) -> Fallible<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("{program}: {error}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{program} ended with {}: {stdout}{stderr}", output.status).into());
    }
    Ok(stdout)
}
