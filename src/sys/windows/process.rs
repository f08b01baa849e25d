//! This process and its children.
#![allow(unsafe_code)]

use std::ffi::OsString;
use std::io;
use std::os::windows::io::{AsRawHandle, IntoRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, ChildStdout, Command, ExitStatus};
use std::ptr::{null, null_mut};

use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::{
    DBG_TERMINATE_PROCESS, ERROR_INVALID_PARAMETER, FILETIME, HANDLE, STATUS_ACCESS_VIOLATION,
    STATUS_CONTROL_C_EXIT,
};
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectExtendedLimitInformation, SetInformationJobObject,
};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, GetCurrentProcess, GetCurrentThreadId,
    GetProcessTimes, INFINITE, OpenProcess, PROCESS_BASIC_INFORMATION,
    PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE, TerminateProcess, WaitForSingleObject,
};

use super::win32::{check, is_one_of, owned};

/// The exit status of a process that clstash has killed: the one that Ctrl-C gives.
const KILLED: u32 = STATUS_CONTROL_C_EXIT as u32;

/// The present variables, since Windows keeps no copy of those that a process was started with.
pub fn initial_environment() -> Vec<(OsString, OsString)> {
    std::env::vars_os().collect()
}

/// Has `handler` called when this process returns from `main` or calls C's `exit`.
pub fn at_exit(handler: extern "C" fn()) {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    atexit(handler);
}

/// For a handler of [`at_exit`]: runs `work`. A library that is being unloaded can start no thread.
pub fn with_thread_locals(work: impl FnOnce() + Send) {
    work();
}

/// None: processes have no such limits.
pub fn low_limit() -> Option<&'static str> {
    None
}

/// Does nothing: a crash leaves no file where the process works.
pub fn leave_no_core() {}

/// Whether a process was ended from outside: by Ctrl-C, a logoff or `Stop-Process`. `taskkill` gives
/// the status 1, which can't be told from a compiler's own failure.
pub fn was_killed(status: ExitStatus) -> bool {
    matches!(status.code(), Some(STATUS_CONTROL_C_EXIT | DBG_TERMINATE_PROCESS | -1))
}

/// Whether a process ended by touching memory that it doesn't have.
pub fn has_faulted(status: ExitStatus) -> bool {
    status.code() == Some(STATUS_ACCESS_VIOLATION)
}

/// Never: no signal stops a process here.
pub fn is_stopped(_child: &Child) -> bool {
    false
}

/// Names the calling thread among all that may share a file system, on other machines too.
pub fn thread_name() -> String {
    let machine = std::env::var("COMPUTERNAME").unwrap_or_default();
    // SAFETY: it only gives a number.
    format!("{machine} {}", unsafe { GetCurrentThreadId() })
}

/// Does nothing: all threads have the same heap already.
pub fn share_one_heap() {}

/// Has this process killed if its parent ends first, and all that it starts killed when it ends. If
/// it crashes, no dialog waits for a click.
pub fn die_with_parent() {
    // SAFETY: it only sets flags.
    unsafe { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX) };
    if let Ok(job) = fatal_job(this_process(), 0) {
        // Only the end of this process may close it.
        let _ = job.into_raw_handle();
    }
    let Ok(parent) = parent() else { return };
    std::thread::spawn(move || {
        // SAFETY: both handles are open.
        unsafe {
            if let Some(parent) = parent {
                WaitForSingleObject(parent.as_raw_handle(), INFINITE);
            }
            TerminateProcess(this_process(), KILLED);
        }
    });
}

/// The process that started this one, unless it has gone.
fn parent() -> io::Result<Option<OwnedHandle>> {
    let mut about = PROCESS_BASIC_INFORMATION::default();
    let size = size_of_val(&about) as u32;
    // SAFETY: the answer has the class's type, and that size.
    let status = unsafe {
        let class = ProcessBasicInformation;
        NtQueryInformationProcess(this_process(), class, (&raw mut about).cast(), size, null_mut())
    };
    if status < 0 {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let parent = match open_process(about.InheritedFromUniqueProcessId as u32) {
        Err(error) if is_one_of(&error, &[ERROR_INVALID_PARAMETER]) => return Ok(None),
        opened => opened?,
    };
    // A younger process has only been given its id.
    let is_older = creation_time(parent.as_raw_handle())? <= creation_time(this_process())?;
    Ok(is_older.then_some(parent))
}

fn this_process() -> HANDLE {
    // SAFETY: it only gives a constant.
    unsafe { GetCurrentProcess() }
}

/// A handle with which a process can be asked about, and waited for.
fn open_process(id: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the handle is new.
    unsafe { owned(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE, 0, id)) }
}

fn creation_time(process: HANDLE) -> io::Result<u64> {
    let mut times = [FILETIME::default(); 4];
    let [created, ended, in_kernel, in_user] = &mut times;
    // SAFETY: all four can be written. A handle that is not open is an error.
    check(unsafe { GetProcessTimes(process, created, ended, in_kernel, in_user) })?;
    Ok(u64::from(created.dwHighDateTime) << 32 | u64::from(created.dwLowDateTime))
}

/// Puts `process` in a new job, whose processes are killed when it is closed.
pub(super) fn fatal_job(process: HANDLE, more: JOB_OBJECT_LIMIT) -> io::Result<OwnedHandle> {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | more;
    let size = size_of_val(&limits) as u32;
    // SAFETY: the handle is new, and the limits have the class's type and that size.
    unsafe {
        let job = owned(CreateJobObjectW(null(), null()))?;
        let class = JobObjectExtendedLimitInformation;
        check(SetInformationJobObject(
            job.as_raw_handle(),
            class,
            (&raw const limits).cast(),
            size,
        ))?;
        check(AssignProcessToJobObject(job.as_raw_handle(), process))?;
        Ok(job)
    }
}

/// How many bytes can be read from `pipe` with no wait.
pub fn bytes_waiting(pipe: &ChildStdout) -> u64 {
    let mut count = 0;
    // SAFETY: the handle is open, and nothing but the count is asked for.
    unsafe {
        PeekNamedPipe(pipe.as_raw_handle(), null_mut(), 0, null_mut(), &raw mut count, null_mut())
    };
    count.into()
}

/// Has `command` lead a process group of its own, out of reach of Ctrl-C, and with no window.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW)
}

/// Kills a child, and if it has called [`die_with_parent`], all that it started.
pub fn kill_group(child: &Child) {
    // SAFETY: the handle is open.
    unsafe { TerminateProcess(child.as_raw_handle(), KILLED) };
}

/// The bytes of memory that a child has in use.
pub fn resident_memory(child: &Child) -> Option<u64> {
    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    let size = size_of_val(&counters) as u32;
    // SAFETY: the handle is open, and the counters have that size.
    let asked = unsafe { K32GetProcessMemoryInfo(child.as_raw_handle(), &raw mut counters, size) };
    check(asked).ok().map(|_| counters.WorkingSetSize as u64)
}

/// Ends at the first Ctrl-C, Ctrl-Break, closing of the console or shutdown from now on. Needs a
/// running runtime.
#[cfg(feature = "cli")]
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};
    let (mut c, mut pause) = (ctrl_c()?, ctrl_break()?);
    let (mut close, mut shutdown) = (ctrl_close()?, ctrl_shutdown()?);
    Ok(async move {
        tokio::select! {
            _ = c.recv() => {}
            _ = pause.recv() => {}
            _ = close.recv() => {}
            _ = shutdown.recv() => {}
        }
    })
}
