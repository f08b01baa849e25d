//! Starts a process that the application can't tell is there.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs;
use std::io::{self, PipeReader, Read};
use std::mem::zeroed;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::ptr::null_mut;
use std::time::Duration;

use rustix::process::{Resource, Rlimit};
use serde::{Deserialize, Serialize};

/// The `nice` value of background work. At 19, a busy machine would starve what builds wait for.
const NICE: i32 = 10;

/// The file name of the `clstash` executable.
pub const EXECUTABLE: &str = "clstash";

/// A process, told apart from any other that has had its id, here or on another machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Process {
    id: u32,
    /// A hash of the boot, the namespace of ids, and the time when it started.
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
    let status = fs::read(format!("/proc/{id}/stat")).ok()?;
    let after_name = &status[memchr::memrchr(b')', &status)? + 2..];
    let fields: Vec<_> = after_name.split(|byte| *byte == b' ').collect();
    // The first thread shows as a zombie once it has ended, though others may go on.
    if fields[0] == b"Z" && *fields.get(17)? == b"1" {
        return None;
    }
    let boot = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    let parts = [&boot[..], namespace.as_os_str().as_bytes(), *fields.get(19)?];
    Some(twox_hash::XxHash3_128::oneshot(&parts.concat()))
}

/// Starts `command` with none of this process's descriptors, and as no child of this process. Gives
/// the first byte that it writes to its stdout, if that comes within `limit`.
///
/// A go-between starts it and ends. That is made with no exit signal, so it raises no SIGCHLD and
/// the application's own `wait` never sees it. It shares this process's memory, so nothing is copied.
pub fn start(mut command: Command, limit: Duration) -> io::Result<u8> {
    extern "C" fn go_between(command: *mut c_void) -> c_int {
        // SAFETY: it is `start`'s, whose thread is suspended until this returns.
        let command = unsafe { &mut *command.cast::<Command>() };
        c_int::from(close_all_on_exec().and_then(|()| command.spawn()).is_err())
    }

    let (reader, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer).stderr(Stdio::null());
    let mut stack = vec![0_u128; 32 << 10];
    // SAFETY: the stack and the command outlive the go-between, which runs in this thread's stead and
    // with every signal blocked, so that none of the application's handlers runs in it.
    unsafe {
        let mut all = zeroed();
        let mut before = zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
        let top = stack.as_mut_ptr_range().end.cast();
        let flags = libc::CLONE_VM | libc::CLONE_VFORK;
        let id = libc::clone(go_between, top, flags, (&raw mut command).cast());
        if id > 0 {
            libc::waitpid(id, null_mut(), libc::__WALL);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, null_mut());
    }
    // With that goes this process's end of the pipe, so a command that did not start is seen at once.
    drop(command);
    first_byte(reader, limit)
}

/// The go-between has a table of descriptors of its own, so this changes none of the application's.
fn close_all_on_exec() -> io::Result<()> {
    for file in fs::read_dir("/proc/self/fd")? {
        if let Ok(descriptor @ 3..) = file?.file_name().to_string_lossy().parse::<c_int>() {
            // SAFETY: this only sets a flag.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}

fn first_byte(mut reader: PipeReader, limit: Duration) -> io::Result<u8> {
    let deadline = std::time::Instant::now() + limit;
    let mut wanted = libc::pollfd { fd: reader.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // A signal of the application's may end the wait early.
    while wanted.revents == 0 {
        let left = deadline.checked_duration_since(std::time::Instant::now());
        let left = left.ok_or(io::ErrorKind::TimedOut)?;
        // SAFETY: there is one descriptor, and it is open.
        unsafe { libc::poll(&raw mut wanted, 1, left.as_millis() as c_int + 1) };
    }
    let mut byte = [0];
    reader.read_exact(&mut byte).map(|()| byte[0])
}

/// For a process from [`start`]: leaves the application's session, and drops its signal settings.
pub fn detach() {
    let _ = rustix::process::setsid();
    // A compiler's crash is expected, and must leave no core in the application's directory.
    let _ =
        rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // SAFETY: the set is made empty before it is used, and no handler is installed.
    unsafe {
        for signal in [libc::SIGCHLD, libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
            libc::signal(signal, libc::SIG_DFL);
        }
        let mut none = zeroed();
        libc::sigemptyset(&raw mut none);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const none, null_mut());
    }
}

/// Has this process, and all that it starts, yield to applications.
pub fn lower_priority() {
    // This fails where the priority is lower already.
    let _ = rustix::process::setpriority_process(None, NICE);
    // Where Linux shares the processor out among sessions, only the session's own value counts.
    let _ = fs::write("/proc/self/autogroup", NICE.to_string());
}

/// Whether the process `id` has adopted this one, as a container's first process does. It would
/// get a SIGCHLD and a zombie if this one ended.
pub fn is_child_of(id: u32) -> bool {
    std::os::unix::process::parent_id() == id
}

/// Whether a process was ended from outside, rather than by a fault of its own.
pub fn was_killed(status: ExitStatus) -> bool {
    matches!(status.signal(), Some(libc::SIGKILL | libc::SIGTERM | libc::SIGINT | libc::SIGHUP))
}

/// Has `handler` called when this process exits of its own accord.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the C library also calls it, and forgets it, if this library is unloaded.
    unsafe { libc::atexit(handler) };
}

/// The directory for what all of this user's workers share.
pub fn shared_dir() -> PathBuf {
    std::env::temp_dir().join(format!("clstash-workers-{}", rustix::process::geteuid().as_raw()))
}

/// The library or executable that this code was loaded from.
pub fn own_file() -> Option<PathBuf> {
    // SAFETY: zeroes are a valid description, and the name lives as long as this code does.
    unsafe {
        let mut found: libc::Dl_info = zeroed();
        libc::dladdr(own_file as *const c_void, &raw mut found);
        let name = (!found.dli_fname.is_null()).then(|| CStr::from_ptr(found.dli_fname))?;
        Some(OsStr::from_bytes(name.to_bytes()).into())
    }
}
