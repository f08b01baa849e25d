//! Keys of the machine's registry whose values are named by paths, as the loader's are.
#![allow(unsafe_code)]

use std::io;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use windows_sys::Win32::System::Registry::{
    HKEY, HKEY_LOCAL_MACHINE, KEY_READ, REG_DWORD, RegCloseKey, RegDeleteKeyValueW, RegEnumValueW,
    RegOpenKeyExW, RegSetKeyValueW,
};

use super::win32::{check_code, read_path, wide};

/// The names of the values in `key` that are numbers.
pub fn paths(key: &str) -> Vec<PathBuf> {
    let mut open = null_mut();
    // SAFETY: the name has a terminator, and the handle can be written.
    let code = unsafe {
        RegOpenKeyExW(HKEY_LOCAL_MACHINE, wide(key).as_ptr(), 0, KEY_READ, &raw mut open)
    };
    if code != 0 {
        return Vec::new();
    }
    let values = (0..).map_while(|index| value(open, index));
    let paths = values.filter_map(|(name, kind)| (kind == REG_DWORD).then_some(name)).collect();
    // SAFETY: it is open, and is not used again.
    unsafe { RegCloseKey(open) };
    paths
}

/// A value's name and type, unless there are fewer.
fn value(key: HKEY, index: u32) -> Option<(PathBuf, u32)> {
    let mut kind = 0;
    let mut code = 0;
    let name = read_path(|buffer, size| {
        let mut length = size - 1;
        // SAFETY: the key is open, the buffer has that size, and no data is asked for.
        code = unsafe {
            RegEnumValueW(
                key,
                index,
                buffer,
                &raw mut length,
                null(),
                &raw mut kind,
                null_mut(),
                null_mut(),
            )
        };
        if code == 0 { length } else { 0 }
    });
    // A key's default value has no name.
    (code == 0).then(|| (name.unwrap_or_default().into(), kind))
}

/// Gives `key`, which is made if need be, the value `path` with this number.
pub fn set(key: &str, path: &Path, number: u32) -> io::Result<()> {
    let (key, name) = (wide(key), wide(path));
    let data = (&raw const number).cast();
    // SAFETY: both names have terminators, and the data has four bytes.
    check_code(unsafe {
        RegSetKeyValueW(HKEY_LOCAL_MACHINE, key.as_ptr(), name.as_ptr(), REG_DWORD, data, 4)
    })
}

/// Takes the value `path` out of `key`.
pub fn remove(key: &str, path: &Path) -> io::Result<()> {
    let (key, name) = (wide(key), wide(path));
    // SAFETY: both names have terminators.
    check_code(unsafe { RegDeleteKeyValueW(HKEY_LOCAL_MACHINE, key.as_ptr(), name.as_ptr()) })
}
