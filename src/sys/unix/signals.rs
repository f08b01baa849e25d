//! Stands between a command and whoever started `clstash run`, as if it weren't there.
#![allow(unsafe_code)]

use std::io;
use std::mem::zeroed;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::ptr::null_mut;

use libc::{c_int, sigset_t};

/// The signals that ask a process to end.
const ENDING: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
/// The others that are sent to a process by its id. Job control reaches the whole group by itself.
const OTHERS: [c_int; 5] =
    [libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM, libc::SIGWINCH, libc::SIGURG];

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: the set is made empty before signals are added.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&raw mut set);
        for signal in signals {
            libc::sigaddset(&raw mut set, signal);
        }
        set
    }
}

/// Passes signals on to a child. Signals are blocked rather than handled, so that the child inherits
/// those that `nohup` or a shell has had ignored. This process must have only one thread.
pub struct Relay {
    relayed: sigset_t,
    mask_before: sigset_t,
    asked_to_end: bool,
}

impl Relay {
    /// Holds signals back from now on.
    pub fn start() -> Self {
        let real_time = libc::SIGRTMIN()..=libc::SIGRTMAX();
        let relayed =
            set_of(ENDING.into_iter().chain(OTHERS).chain(real_time).chain([libc::SIGCHLD]));
        let mut mask_before = set_of([]);
        // SAFETY: both sets are valid. Were SIGCHLD ignored, there would be no status to wait for.
        unsafe {
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &raw const relayed, &raw mut mask_before);
        }
        Self { relayed, mask_before, asked_to_end: false }
    }

    /// Whether this process has been sent a signal that asks it to end.
    pub fn asked_to_end(&self) -> bool {
        self.asked_to_end
    }

    /// Runs `command` to its end.
    pub fn run(&mut self, command: &mut Command) -> io::Result<ExitStatus> {
        let mask = self.mask_before;
        let prepare = move || {
            // SIGKILL can't be passed on in any other way.
            crate::sys::die_with_parent();
            // SAFETY: the set is valid.
            unsafe { libc::sigprocmask(libc::SIG_SETMASK, &raw const mask, null_mut()) };
            Ok(())
        };
        // SAFETY: it makes two system calls, and allocates nothing.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?.id() as libc::pid_t;
        loop {
            // SAFETY: the set is valid, and zeroes are a valid description to be overwritten.
            let (signal, origin) = unsafe {
                let mut info: libc::siginfo_t = zeroed();
                (libc::sigwaitinfo(&raw const self.relayed, &raw mut info), info.si_code)
            };
            if signal == libc::SIGCHLD {
                if let Some(status) = reap(child) {
                    return Ok(status);
                }
            } else if signal > 0 {
                self.asked_to_end |= ENDING.contains(&signal) && !is_ignored(signal);
                // A terminal sends its keys' signals to the child too.
                let from_keys = [libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH].contains(&signal);
                if !(from_keys && origin == libc::SI_KERNEL) {
                    // SAFETY: the child has not been waited for, so the id is still its own.
                    unsafe { libc::kill(child, signal) };
                }
            }
        }
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: this only reads the disposition, over a valid value.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// `child`'s status if it has ended. As a container's first process, this one has orphans too.
fn reap(child: libc::pid_t) -> Option<ExitStatus> {
    let mut status = 0;
    loop {
        // SAFETY: the status can be written.
        match unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) } {
            ended if ended == child => return Some(ExitStatus::from_raw(status)),
            ended if ended > 0 => {}
            _ => return None,
        }
    }
}

/// Ends this process by the signal that ended a child, or else gives the status to exit with.
pub fn pass_on(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return (status.code().unwrap_or(1) as u8).into() };
    // This process's core would be of no use, and might overwrite the child's.
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    // SAFETY: nothing is left to do in this process.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set_of([signal]), null_mut());
        libc::raise(signal);
    }
    // A container's first process can't be ended by its own signal.
    (128 + signal as u8).into()
}
