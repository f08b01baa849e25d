//! Starts a process that the application can't tell is there.
#![allow(unsafe_code)]

mod spawn;

use std::ffi::c_int;
use std::io::{self, Read};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use windows_sys::Win32::Foundation::{DBG_TERMINATE_PROCESS, STATUS_CONTROL_C_EXIT, WAIT_TIMEOUT};
use windows_sys::Win32::System::Threading::{
    BELOW_NORMAL_PRIORITY_CLASS, GetPriorityClass, IDLE_PRIORITY_CLASS, SetPriorityClass,
    WaitForSingleObject,
};

use super::process::{bytes_waiting, creation_time, machine_name, open_process, this_process};
use super::{library, token};

/// The file name of the `clstash` executable.
pub const EXECUTABLE: &str = "clstash.exe";

/// A process, told apart from any other that has had its id, here or on another machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Process {
    id: u32,
    /// A hash of the machine's name and the time when it started.
    birth: u128,
}

impl Process {
    /// The calling process.
    pub fn this() -> Self {
        let id = std::process::id();
        Self { id, birth: birth(id).unwrap_or_default() }
    }

    /// Whether it is running where this process can see it.
    pub fn is_running(&self) -> bool {
        birth(self.id) == Some(self.birth)
    }
}

fn birth(id: u32) -> Option<u128> {
    let process = open_process(id).ok()?;
    // A process that has ended can be opened for as long as anyone has a handle to it.
    if has_ended(&process, Duration::ZERO) {
        return None;
    }
    let time = creation_time(process.as_raw_handle()).ok()?;
    Some(twox_hash::XxHash3_128::oneshot(format!("{} {time}", machine_name()).as_bytes()))
}

fn has_ended(process: &OwnedHandle, within: Duration) -> bool {
    // SAFETY: the handle is open.
    unsafe {
        WaitForSingleObject(process.as_raw_handle(), within.as_millis() as u32) != WAIT_TIMEOUT
    }
}

/// Starts `command` with none of this process's handles, and with no console. Gives the first byte
/// that it writes to its stdout, if that comes within `limit`.
pub fn start(command: Command, limit: Duration) -> io::Result<u8> {
    let (mut reader, writer) = io::pipe()?;
    let process = spawn::detached(&command, writer.into())?;
    let start = Instant::now();
    while start.elapsed() < limit {
        // The pipe's end is no sign: a child of another thread's may have inherited it.
        let has_ended = has_ended(&process, Duration::from_millis(1));
        if bytes_waiting(&reader)? > 0 {
            let mut byte = [0];
            return reader.read_exact(&mut byte).map(|()| byte[0]);
        }
        if has_ended {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

/// For a process from [`start`]: leaves the application's working directory, which could not be
/// removed or renamed otherwise.
pub fn detach() {
    let _ = std::env::set_current_dir(std::env::temp_dir());
}

/// Has this process, and all that it starts, yield to applications.
pub fn lower_priority() {
    // SAFETY: the handle is always open.
    unsafe {
        if GetPriorityClass(this_process()) != IDLE_PRIORITY_CLASS {
            SetPriorityClass(this_process(), BELOW_NORMAL_PRIORITY_CLASS);
        }
    }
}

/// Never, as far as callers go: the end of a child means nothing to its parent here.
pub fn is_child_of(_id: u32) -> bool {
    false
}

/// Whether a process was ended from outside: by Ctrl-C, a logoff or `Stop-Process`. `taskkill` gives
/// the status 1, which can't be told from a compiler's own failure.
pub fn was_killed(status: ExitStatus) -> bool {
    matches!(status.code(), Some(STATUS_CONTROL_C_EXIT | DBG_TERMINATE_PROCESS | -1))
}

/// Has `handler` called when this process returns from `main` or calls C's `exit`.
pub fn at_exit(handler: extern "C" fn()) {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
    }
    atexit(handler);
}

/// The directory for what all of this user's workers share.
pub fn shared_dir() -> PathBuf {
    std::env::temp_dir().join(format!("clstash-workers-{}", token::user().unwrap_or_default()))
}

/// The library or executable that this code was loaded from.
pub fn own_file() -> Option<PathBuf> {
    library::file_at(own_file as *const () as usize)
}
