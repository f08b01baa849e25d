//! Times one command, and outlasts the workers that it starts, so that they spoil no later sample.

use std::process::Command;
use std::time::Instant;

use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};

use crate::Fallible;

/// The argument that has [`run`] called.
pub const ROLE: &str = "time";

/// Prints what `command` printed, and then `wall MILLISECONDS`.
pub fn run(command: &[&str]) -> Fallible<()> {
    set_child_subreaper(Some(getpid()))?;
    let start = Instant::now();
    let printed = output(Command::new(command[0]).args(&command[1..]));
    let wall = start.elapsed();
    // This fails once no descendant is left.
    while wait(WaitOptions::empty()).is_ok() {}
    println!("{}\nwall {}", printed?, wall.as_secs_f64() * 1e3);
    Ok(())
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
