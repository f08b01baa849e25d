//! Locks, open files and libraries.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::time::Duration;

use clstash::testing::sys;
use windows_sys::Win32::Storage::FileSystem::{FILE_SHARE_READ, LockFile};

use crate::sandbox::{Run, Sandbox, assert_has, source};

/// Opens a file as a virus scanner may, so that it can't be replaced or removed.
fn hold(path: &Path) -> File {
    OpenOptions::new().read(true).share_mode(FILE_SHARE_READ).open(path).unwrap()
}

#[test]
fn a_lock_excludes_other_locks_and_covers_none_of_the_contents() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "contents");
    let open = || File::open(sandbox.path("file")).unwrap();
    let (first, second) = (open(), open());
    sys::try_lock(&first).unwrap();
    assert!(matches!(sys::try_lock(&second), Err(TryLockError::WouldBlock)));
    assert!(matches!(sys::try_lock_shared(&second), Err(TryLockError::WouldBlock)));
    // Wine lets a locked byte be read, but not be locked again. This asks for the first 2^60.
    // SAFETY: the handle is open.
    assert_ne!(unsafe { LockFile(second.as_raw_handle(), 0, 0, 0, 1 << 28) }, 0);
    sys::unlock(&first);
    sys::try_lock(&second).unwrap();
}

#[test]
fn a_file_that_is_held_open_is_replaced_once_it_is_let_go() {
    let sandbox = Sandbox::new();
    let (new, old) = (sandbox.path("new"), sandbox.path("old"));
    sandbox.write("new", "new");
    sandbox.write("old", "old");
    let held = hold(&old);
    assert!(sys::rename(&new, &old).is_err(), "the wait has no end, or the file is not held");
    std::thread::spawn(|| {
        std::thread::sleep(Duration::from_millis(50));
        drop(held);
    });
    sys::rename(&new, &old).unwrap();
    assert_eq!(fs::read(old).unwrap(), b"new");
}

#[test]
fn an_entry_that_can_not_be_replaced_fails_no_build() {
    let mut sandbox = Sandbox::new();
    let text = source("", "6");
    assert_eq!(sandbox.build(&text, ""), ("miss", 6));
    let _held = hold(&crate::sandbox::files_in(&sandbox.cache().join(r"v1\entries"))[0]);
    sandbox.set("CLSTASH_MODE", "refresh");
    assert_eq!(sandbox.build(&text, ""), ("miss", 6));
    sandbox.set("CLSTASH_MODE", "read-write");
    assert_eq!(sandbox.build(&text, ""), ("hit", 6));
}

#[test]
fn a_drivers_build_is_read_from_its_dll_wherever_that_lies() {
    let sandbox = Sandbox::new();
    assert_has(&sandbox.json("devices").to_string(), "driver build");

    let original = fs::read(sandbox.clstash("layer install").ok().stdout.trim()).unwrap();
    let build = |name: &str, bytes: &[u8]| {
        fs::write(sandbox.path(name), bytes).unwrap();
        // SAFETY: the layer does nothing as it loads, and the function is not called.
        let library = unsafe { libloading::Library::new(sandbox.path(name)) }.unwrap();
        // SAFETY: as above.
        let function = unsafe { library.get::<extern "C" fn()>("clGetLayerInfo") }.unwrap();
        (sys::library::library_build(*function as usize).unwrap(), library)
    };
    let mut relinked = original.clone();
    let stamp = usize::from(u16::from_le_bytes([original[60], original[61]])) + 8;
    relinked[stamp] ^= 1;
    let (first, _at_another_address) = build("first.dll", &original);
    assert_eq!(build("copy.dll", &original).0, first);
    assert_ne!(build("relinked.dll", &relinked).0, first);
}
