//! Stands between a command and whoever started `clstash run`, as if it weren't there.
#![allow(unsafe_code)]

use std::io;
use std::os::windows::io::AsRawHandle;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::JobObjects::JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK;
use windows_sys::core::BOOL;

use super::process::fatal_job;

/// Does nothing: no write ends a process here.
pub struct QuietWrites;

impl QuietWrites {
    /// From now on.
    #[must_use = "it lasts only until it is dropped"]
    pub fn start() -> Self {
        Self
    }
}

static ASKED_TO_END: AtomicBool = AtomicBool::new(false);

/// Outlasts Ctrl-C, which the console sends to the child too.
pub struct Relay(());

impl Relay {
    /// Notes Ctrl-C and Ctrl-Break from now on, rather than end at them.
    pub fn start() -> Self {
        extern "system" fn note(_event: u32) -> BOOL {
            ASKED_TO_END.store(true, Ordering::Relaxed);
            true.into()
        }
        // SAFETY: the handler lasts as long as the process.
        unsafe { SetConsoleCtrlHandler(Some(note), true.into()) };
        Self(())
    }

    /// None: a process can't become another user.
    pub fn other_user(&self) -> Option<u32> {
        None
    }

    /// For after the command has ended: waits for `pause`, and says whether Ctrl-C came meanwhile.
    pub fn is_asked_to_end_within(&self, pause: Duration) -> bool {
        std::thread::sleep(pause);
        ASKED_TO_END.swap(false, Ordering::Relaxed)
    }

    /// Runs `command` to its end. If this process is killed, so is that, but not what it has started.
    pub fn run(&mut self, command: &mut Command) -> io::Result<ExitStatus> {
        let mut child = command.spawn()?;
        let _job = fatal_job(child.as_raw_handle(), JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK);
        let status = child.wait();
        // That one was meant for the command.
        ASKED_TO_END.store(false, Ordering::Relaxed);
        status
    }
}

/// Gives a child's status to exit with, or exits at once if an [`ExitCode`] can't hold its 32 bits.
pub fn pass_on(status: ExitStatus) -> ExitCode {
    let code = status.code().unwrap_or(1);
    u8::try_from(code).map_or_else(|_| std::process::exit(code), ExitCode::from)
}
