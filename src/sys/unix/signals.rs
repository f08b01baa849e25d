//! Signals: those that clstash's writes could raise, and those that `clstash run` hands on.
#![allow(unsafe_code)]

use std::io;
use std::marker::PhantomData;
use std::mem::zeroed;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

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

/// The signals that a write can raise: past a file size limit, or into a closed pipe or socket.
const FROM_WRITES: [c_int; 2] = [libc::SIGXFSZ, libc::SIGPIPE];

/// While this lives, a write of this thread's that would kill the process gives an error instead.
///
/// How a process takes signals is the application's to say, so this blocks them on one thread, and
/// in the end discards those that were raised. Threads started meanwhile, as sled's are, keep them
/// blocked.
pub struct QuietWrites {
    mask_before: sigset_t,
    pending_before: sigset_t,
    _this_thread: PhantomData<*const ()>,
}

impl QuietWrites {
    /// From now on.
    #[must_use = "it lasts only until it is dropped"]
    pub fn start() -> Self {
        let mut mask_before = set_of([]);
        // SAFETY: both sets are valid.
        unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, &set_of(FROM_WRITES), &raw mut mask_before)
        };
        Self { mask_before, pending_before: pending(), _this_thread: PhantomData }
    }
}

impl Drop for QuietWrites {
    fn drop(&mut self) {
        let pending = pending();
        for signal in FROM_WRITES {
            if has(&pending, signal) && !has(&self.pending_before, signal) {
                discard_own(signal);
            }
        }
        // SAFETY: the set is valid.
        unsafe {
            libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.mask_before, null_mut())
        };
    }
}

fn pending() -> sigset_t {
    let mut set = set_of([]);
    // SAFETY: the set can be written.
    unsafe { libc::sigpending(&raw mut set) };
    set
}

fn has(set: &sigset_t, signal: c_int) -> bool {
    // SAFETY: the set is valid.
    unsafe { libc::sigismember(set, signal) == 1 }
}

/// Takes a pending, blocked `signal` away, unless another process sent it.
#[cfg(target_os = "linux")]
fn discard_own(signal: c_int) {
    // SAFETY: zeroes are a valid description to be overwritten, and a valid wait of no time.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        let taken = libc::sigtimedwait(&set_of([signal]), &raw mut info, &zeroed());
        if taken == signal && info.si_pid() != libc::getpid() {
            libc::raise(signal);
        }
    }
}

/// Takes a pending, blocked `signal` away. macOS doesn't say who sent it.
#[cfg(target_os = "macos")]
fn discard_own(signal: c_int) {
    // SAFETY: the set is valid, and the number can be written.
    unsafe { libc::sigwait(&set_of([signal]), &mut 0) };
}

/// Whether this process was started with SIGPIPE ignored. Rust's runtime ignores it before `main`,
/// and sets it to the default in every child, so this is noted before either.
static INHERITED_IGNORED_PIPE: AtomicBool = AtomicBool::new(false);

#[cfg(feature = "cli")]
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_AT_START: extern "C" fn() = {
    extern "C" fn note() {
        INHERITED_IGNORED_PIPE.store(is_ignored(libc::SIGPIPE), Ordering::Relaxed);
    }
    note
};

/// Passes signals on to a child. Signals are blocked rather than handled, so that the child inherits
/// those that `nohup` or a shell has had ignored. This process must have only one thread.
pub struct Relay {
    relayed: sigset_t,
    mask_before: sigset_t,
    /// Signals that were ignored at the start, and that the child would not inherit as such.
    to_ignore: Vec<c_int>,
    other_user: Option<u32>,
    child: libc::pid_t,
    status: Option<ExitStatus>,
}

#[cfg(target_os = "linux")]
impl Relay {
    /// Holds signals back from now on.
    pub fn start() -> Self {
        let real_time = libc::SIGRTMIN()..=libc::SIGRTMAX();
        let relayed =
            set_of(ENDING.into_iter().chain(OTHERS).chain(real_time).chain([libc::SIGCHLD]));
        let mut to_ignore = Vec::new();
        if INHERITED_IGNORED_PIPE.load(Ordering::Relaxed) {
            to_ignore.push(libc::SIGPIPE);
        }
        if is_ignored(libc::SIGCHLD) {
            to_ignore.push(libc::SIGCHLD);
        }
        let mut mask_before = set_of([]);
        // SAFETY: the sets are valid.
        unsafe {
            // Were it ignored, there would be no status to wait for.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &raw const relayed, &raw mut mask_before);
            // A file size limit is meant for the command, and must not end this process.
            libc::sigprocmask(libc::SIG_BLOCK, &set_of([libc::SIGXFSZ]), null_mut());
        }
        Self { relayed, mask_before, to_ignore, other_user: None, child: 0, status: None }
    }

    /// The user that the command had become when it ended, unless that is this process's.
    pub fn other_user(&self) -> Option<u32> {
        self.other_user
    }

    /// For after the command has ended: whether a signal has asked this process to end.
    pub fn is_asked_to_end(&self) -> bool {
        let signal = self.next_signal(Duration::ZERO).si_signo;
        ENDING.contains(&signal) && !is_ignored(signal)
    }

    /// The next signal, or zeroes if none comes within `pause`.
    fn next_signal(&self, pause: Duration) -> libc::siginfo_t {
        let limit =
            libc::timespec { tv_sec: pause.as_secs() as _, tv_nsec: pause.subsec_nanos().into() };
        // SAFETY: the set and the time are valid, and zeroes are a valid description.
        unsafe {
            let mut info = zeroed();
            libc::sigtimedwait(&raw const self.relayed, &raw mut info, &raw const limit);
            info
        }
    }

    /// Starts `command`.
    pub fn spawn(&mut self, command: &mut Command) -> io::Result<()> {
        let mask = self.mask_before;
        let to_ignore = self.to_ignore.clone();
        let prepare = move || {
            // SIGKILL can't be passed on in any other way.
            crate::sys::die_with_parent();
            for &signal in &to_ignore {
                // SAFETY: no handler is involved.
                unsafe { libc::signal(signal, libc::SIG_IGN) };
            }
            // SAFETY: the set is valid.
            unsafe { libc::sigprocmask(libc::SIG_SETMASK, &raw const mask, null_mut()) };
            Ok(())
        };
        // SAFETY: it makes only system calls, and allocates nothing.
        self.child = unsafe { command.pre_exec(prepare) }.spawn()?.id() as libc::pid_t;
        Ok(())
    }

    /// Passes on a signal, if one comes within `pause`. Gives the command's status once it has ended.
    pub fn wait(&mut self, pause: Duration) -> Option<ExitStatus> {
        if self.status.is_some() {
            return self.status;
        }
        let info = self.next_signal(pause);
        // SAFETY: every description has room for these, and they are used only where they are set.
        let (sender, user) = unsafe { (info.si_pid(), info.si_uid()) };
        // A terminal sends its keys' signals to the child too.
        let is_from_keys = [libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH].contains(&info.si_signo)
            && info.si_code == libc::SI_KERNEL;
        if info.si_signo == libc::SIGCHLD {
            if sender == self.child && user != rustix::process::getuid().as_raw() {
                self.other_user = Some(user);
            }
            self.reap(self.child);
        } else if info.si_signo > 0 && !is_from_keys {
            // SAFETY: the child has not been waited for, so the id is still its own.
            unsafe { libc::kill(self.child, info.si_signo) };
        }
        self.status
    }

    /// Collects the orphans that a container's first process has. No worker may be running.
    pub fn reap_orphans(&mut self) {
        while self.status.is_none() && self.reap(-1) {}
    }

    /// Collects the child `id`, or any if that is -1, and says whether one had ended.
    fn reap(&mut self, id: libc::pid_t) -> bool {
        let mut status = 0;
        // SAFETY: the status can be written.
        let ended = unsafe { libc::waitpid(id, &raw mut status, libc::WNOHANG) };
        if ended == self.child {
            self.status = Some(ExitStatus::from_raw(status));
        }
        ended > 0
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: this only reads the disposition, over a valid value.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Ends this process by the signal that ended a child, or else gives the status to exit with.
#[cfg(target_os = "linux")]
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
