//! The shared libraries in this process.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod images;

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::Library;

#[cfg(target_os = "linux")]
pub use self::images::{library_build, loaded};
pub use crate::sys::Loaded;

/// On macOS, none is listed.
#[cfg(target_os = "macos")]
pub fn loaded() -> Vec<Loaded> {
    Vec::new()
}

/// On macOS, builds are not told apart.
#[cfg(target_os = "macos")]
pub fn library_build(_address: usize) -> Option<String> {
    None
}

/// The ELF number of this processor, if it is a 64-bit, little-endian one that tests cover.
pub const ELF_MACHINE: Option<u64> = if cfg!(target_arch = "x86_64") {
    Some(62)
} else if cfg!(target_arch = "aarch64") {
    Some(183)
} else {
    None
};

/// The OpenCL loader's file name.
pub const LOADER: &str = if cfg!(target_os = "macos") {
    "/System/Library/Frameworks/OpenCL.framework/OpenCL"
} else {
    "libOpenCL.so.1"
};

/// The path of the OpenCL loader that this process has loaded, even one that a package has renamed.
pub fn loaded_loader() -> Option<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    maps.split(|byte| *byte == b'\n').find_map(|line| {
        let path = Path::new(OsStr::from_bytes(&line[memchr::memchr(b'/', line)?..]));
        path.file_name()?.as_bytes().starts_with(b"libOpenCL").then(|| path.to_owned())
    })
}

/// Keeps the library that holds `address` in this process, even if the application closes it.
pub fn keep_loaded(address: usize) {
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    // SAFETY: zeroes are a valid description to be overwritten, and no new library is loaded.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address as *const c_void, &raw mut library) != 0 {
            libc::dlopen(library.dli_fname, flags);
        }
    }
}

/// Has each `fork` call `before`, and then `after` in both processes.
pub fn around_forks(before: extern "C" fn(), after: extern "C" fn()) {
    // SAFETY: both are safe to call, and the C library forgets them if their library is unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
}

/// The library or executable that this code was loaded from.
pub fn own_file() -> Option<PathBuf> {
    // SAFETY: zeroes are a valid description, and the name lives as long as this code does.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(own_file as *const c_void, &raw mut found);
        let name = (!found.dli_fname.is_null()).then(|| CStr::from_ptr(found.dli_fname))?;
        Some(OsStr::from_bytes(name.to_bytes()).into())
    }
}

/// Whether a library that is called `name` was loaded before the one that holds this code.
pub fn has_earlier_namesake(name: &str) -> bool {
    // Of several libraries with one name, the dynamic linker gives the first.
    let find = |name: &OsStr| {
        // SAFETY: no new library is loaded.
        unsafe { Library::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()
    };
    let first = find(name.as_ref()).map(Library::into_raw);
    let own = own_file().and_then(|path| find(path.as_ref())).map(Library::into_raw);
    first.is_some() && first != own
}
