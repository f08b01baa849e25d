//! The libraries in this process.
#![allow(unsafe_code)]

use std::path::PathBuf;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN,
    GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT, GetModuleFileNameW, GetModuleHandleExW,
};
use windows_sys::Win32::System::ProcessStatus::{
    K32EnumProcessModules, K32GetModuleInformation, MODULEINFO,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::win32::{check, read_path};
use crate::base::key::FieldHasher;
pub use crate::sys::Loaded;

/// The OpenCL loader's file name.
pub const LOADER: &str = "OpenCL.dll";

/// A library's headers are in its first page.
const PAGE: usize = 4096;

/// The path of the OpenCL loader that this process has loaded.
pub fn loaded_loader() -> Option<PathBuf> {
    loaded().into_iter().find(|it| it.name.eq_ignore_ascii_case(LOADER)).map(|it| it.path)
}

/// Every library in this process.
pub fn loaded() -> Vec<Loaded> {
    let describe = |module: HMODULE| {
        let mut info = MODULEINFO::default();
        let size = size_of::<MODULEINFO>() as u32;
        // SAFETY: the description has that size. A module that has gone is an error.
        check(unsafe { K32GetModuleInformation(GetCurrentProcess(), module, &raw mut info, size) })
            .ok()?;
        let path = file_of(module)?;
        let name = path.file_name()?.to_string_lossy().into_owned();
        let code = module as usize..module as usize + info.SizeOfImage as usize;
        Some(Loaded { name, path, needs: Vec::new(), code })
    };
    modules().into_iter().filter_map(describe).collect()
}

/// Whether a library that is called `name` was loaded before the one that holds this code.
pub fn has_earlier_namesake(name: &str) -> bool {
    let here = has_earlier_namesake as *const () as usize;
    let mut earlier = loaded().into_iter().take_while(|it| !it.code.contains(&here));
    earlier.any(|library| library.name == name)
}

fn modules() -> Vec<HMODULE> {
    let mut modules = Vec::new();
    loop {
        let size = size_of_val(&modules[..]) as u32;
        let mut needed = 0;
        // SAFETY: the buffer has that size.
        unsafe {
            K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), size, &raw mut needed)
        };
        modules.resize(needed as usize / size_of::<HMODULE>(), null_mut());
        if needed <= size {
            return modules;
        }
    }
}

fn module_at(address: usize, flag: u32) -> Option<HMODULE> {
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flag;
    let mut module = null_mut();
    // SAFETY: the address is only compared, and the handle can be written.
    check(unsafe { GetModuleHandleExW(flags, address as *const u16, &raw mut module) }).ok()?;
    Some(module)
}

fn file_of(module: HMODULE) -> Option<PathBuf> {
    // SAFETY: the buffer has that size. A module that has gone is an error.
    read_path(|buffer, size| unsafe { GetModuleFileNameW(module, buffer, size) })
        .ok()
        .map(Into::into)
}

/// Keeps the library that holds `address` in this process, even if the application closes it. And
/// this one too, which on Linux the linker sees to.
pub fn keep_loaded(address: usize) {
    module_at(address, GET_MODULE_HANDLE_EX_FLAG_PIN);
    module_at(keep_loaded as *const () as usize, GET_MODULE_HANDLE_EX_FLAG_PIN);
}

/// Does nothing: there is no `fork`.
pub fn around_forks(_before: extern "C" fn(), _after: extern "C" fn()) {}

/// Tells apart builds of the loaded library that holds `address`, wherever they are installed: by
/// the stamp and the checksum that its linker gave it, or else by its whole file.
pub fn library_build(address: usize) -> Option<String> {
    let module = module_at(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT)?;
    // SAFETY: a module's handle is the address of its first page, which can be read. A driver stays
    // loaded while it has devices.
    let headers = PeHeaders::parse(unsafe { std::slice::from_raw_parts(module.cast(), PAGE) })?;
    let mut hasher = FieldHasher::new("dll 1");
    hasher.field("stamp", headers.stamp);
    hasher.field("checksum", headers.checksum);
    hasher.field("sections", headers.sections);
    if headers.stamp == [0; 4] && headers.checksum == [0; 4] {
        hasher.field("file", std::fs::read(file_of(module)?).ok()?);
    }
    Some(format!("{:.40}", hasher.finish()))
}

/// The parts of a PE file's headers that tell builds apart, and that loading leaves as they are.
struct PeHeaders<'a> {
    /// When it was linked or, in a reproducible build, a hash of it.
    stamp: &'a [u8],
    checksum: &'a [u8],
    /// The name, place and size of each.
    sections: &'a [u8],
}

impl<'a> PeHeaders<'a> {
    /// ```text
    /// file     = _[60] start:u32 ...
    /// at start = "PE\0\0" _[2] sections:u16 stamp[4] _[8] optional_size:u16 _[2] optional section[40]*
    /// optional = _[64] checksum[4] ...
    /// ```
    fn parse(file: &'a [u8]) -> Option<Self> {
        let start = u32::from_le_bytes(*file.get(60..)?.first_chunk()?) as usize;
        let (header, rest) = file.get(start..)?.split_first_chunk::<24>()?;
        let number = |at: usize| usize::from(u16::from_le_bytes([header[at], header[at + 1]]));
        let (optional, rest) = rest.split_at_checked(number(20))?;
        let sections = &rest[..rest.len().min(40 * number(6))];
        Some(Self { stamp: &header[8..12], checksum: optional.get(64..68)?, sections })
    }
}

/// None: libraries here are not ELF files.
pub const ELF_MACHINE: Option<u64> = None;

/// The library or executable that this code was loaded from.
pub fn own_file() -> Option<PathBuf> {
    let address = own_file as *const () as usize;
    file_of(module_at(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT)?)
}
