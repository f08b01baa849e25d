//! Starts a process with just one handle. `Command::spawn` hands on all that can be inherited, so
//! whoever reads the application's output would wait for that process too.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::iter::repeat_n;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::process::Command;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_UNICODE_ENVIRONMENT,
    CreateProcessW, DETACHED_PROCESS, DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT,
    InitializeProcThreadAttributeList, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROCESS_INFORMATION,
    STARTF_FORCEOFFFEEDBACK, STARTF_USESTDHANDLES, STARTUPINFOEXW, UpdateProcThreadAttribute,
};

use crate::sys::windows::win32::{check, owned, wide};

/// Starts `command`, whose program is a path, with no console and with `stdout` as its only handle.
pub fn detached(command: &Command, stdout: OwnedHandle) -> io::Result<OwnedHandle> {
    let handles = [stdout.as_raw_handle()];
    // SAFETY: the handle is open.
    check(unsafe { SetHandleInformation(handles[0], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) })?;
    let mut attributes = Attributes::inheriting(&handles)?;
    let mut startup = STARTUPINFOEXW::default();
    startup.StartupInfo.cb = size_of_val(&startup) as u32;
    startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES | STARTF_FORCEOFFFEEDBACK;
    startup.StartupInfo.hStdOutput = handles[0];
    startup.lpAttributeList = attributes.list.as_mut_ptr().cast();

    let flags = DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP;
    // The application's job may end with it. Not every job lets a process leave.
    create(command, &startup, flags | CREATE_BREAKAWAY_FROM_JOB)
        .or_else(|_| create(command, &startup, flags))
}

fn create(command: &Command, startup: &STARTUPINFOEXW, flags: u32) -> io::Result<OwnedHandle> {
    let program = wide(command.get_program());
    let mut line = command_line(command);
    let environment = environment(command);
    let mut started = PROCESS_INFORMATION::default();
    // SAFETY: each text has its terminators, `startup` has the extended type, and the handles are new.
    unsafe {
        check(CreateProcessW(
            program.as_ptr(),
            line.as_mut_ptr(),
            null(),
            null(),
            true.into(),
            flags | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
            environment.as_ptr().cast(),
            null(),
            std::ptr::from_ref(startup).cast(),
            &raw mut started,
        ))?;
        drop(owned(started.hThread));
        owned(started.hProcess)
    }
}

/// A list of attributes that names the handles to inherit.
struct Attributes<'a> {
    list: Vec<usize>,
    _handles: &'a [HANDLE],
}

impl<'a> Attributes<'a> {
    fn inheriting(handles: &'a [HANDLE]) -> io::Result<Self> {
        let mut size = 0;
        // SAFETY: the list gets the size that Windows asks for, and the handles outlive it.
        unsafe {
            InitializeProcThreadAttributeList(null_mut(), 1, 0, &raw mut size);
            let mut list = vec![0_usize; size.div_ceil(size_of::<usize>())];
            check(InitializeProcThreadAttributeList(
                list.as_mut_ptr().cast(),
                1,
                0,
                &raw mut size,
            ))?;
            let mut attributes = Self { list, _handles: handles };
            check(UpdateProcThreadAttribute(
                attributes.list.as_mut_ptr().cast(),
                0,
                PROC_THREAD_ATTRIBUTE_HANDLE_LIST as usize,
                handles.as_ptr().cast(),
                size_of_val(handles),
                null_mut(),
                null(),
            ))?;
            Ok(attributes)
        }
    }
}

impl Drop for Attributes<'_> {
    fn drop(&mut self) {
        // SAFETY: it has been initialised.
        unsafe { DeleteProcThreadAttributeList(self.list.as_mut_ptr().cast()) };
    }
}

/// Each word in quotes, as the C library splits them: backslashes count double before a quote.
fn command_line(command: &Command) -> Vec<u16> {
    const BACKSLASH: u16 = b'\\' as u16;
    const QUOTE: u16 = b'"' as u16;
    let mut line = Vec::new();
    for word in [command.get_program()].into_iter().chain(command.get_args()) {
        line.push(QUOTE);
        let mut backslashes = 0;
        for unit in word.encode_wide() {
            if unit == QUOTE {
                line.extend(repeat_n(BACKSLASH, backslashes + 1));
            }
            backslashes = if unit == BACKSLASH { backslashes + 1 } else { 0 };
            line.push(unit);
        }
        line.extend(repeat_n(BACKSLASH, backslashes));
        line.extend([QUOTE, b' '.into()]);
    }
    line.push(0);
    line
}

/// `(name "=" value NUL)* NUL`, in the order of the names, whose case makes no difference.
fn environment(command: &Command) -> Vec<u16> {
    let mut variables = BTreeMap::new();
    let mut set = |name: &OsStr, value: Option<&OsStr>| {
        let text = value.map(|value| OsString::from_iter([name, "=".as_ref(), value]));
        variables.insert(name.to_ascii_uppercase(), text);
    };
    std::env::vars_os().for_each(|(name, value)| set(&name, Some(&value)));
    command.get_envs().for_each(|(name, value)| set(name, value));
    variables.into_values().flatten().flat_map(wide).chain([0]).collect()
}
