//! Stands between a command and whoever started `clstash run`, as if it weren't there.
#![allow(unsafe_code)]

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::JobObjects::JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK;
use windows_sys::Win32::System::Threading::WaitForSingleObject;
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
pub struct Relay(Option<(Child, Option<OwnedHandle>)>);

impl Relay {
    /// Notes Ctrl-C and Ctrl-Break from now on, rather than end at them.
    pub fn start() -> Self {
        extern "system" fn note(_event: u32) -> BOOL {
            ASKED_TO_END.store(true, Ordering::Relaxed);
            true.into()
        }
        // SAFETY: the handler lasts as long as the process.
        unsafe { SetConsoleCtrlHandler(Some(note), true.into()) };
        Self(None)
    }

    /// None: a process can't become another user.
    pub fn other_user(&self) -> Option<u32> {
        None
    }

    /// For after the command has ended: whether Ctrl-C has come since.
    pub fn is_asked_to_end(&self) -> bool {
        ASKED_TO_END.swap(false, Ordering::Relaxed)
    }

    /// Starts `command`. If this process is killed, so is that, but not what it has started.
    pub fn spawn(&mut self, command: &mut Command) -> io::Result<()> {
        let child = command.spawn()?;
        let job = fatal_job(child.as_raw_handle(), JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK);
        self.0 = Some((child, job.ok()));
        Ok(())
    }

    /// The command's status, if it ends within `pause`.
    pub fn wait(&mut self, pause: Duration) -> Option<ExitStatus> {
        let (child, _) = self.0.as_mut()?;
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(child.as_raw_handle(), pause.as_millis() as u32) };
        // That one was meant for the command.
        ASKED_TO_END.store(false, Ordering::Relaxed);
        child.try_wait().ok()?
    }

    /// Does nothing: no process inherits orphans.
    pub fn reap_orphans(&mut self) {}
}

/// Gives a child's status to exit with, or exits at once if an [`ExitCode`] can't hold its 32 bits.
pub fn pass_on(status: ExitStatus) -> ExitCode {
    let code = status.code().unwrap_or(1);
    u8::try_from(code).map_or_else(|_| std::process::exit(code), ExitCode::from)
}
