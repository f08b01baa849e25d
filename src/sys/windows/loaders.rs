//! How Khronos's loader, `OpenCL.dll`, finds layers.
#![allow(unsafe_code)]

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use windows_registry::{LOCAL_MACHINE, Type};
use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;

use super::win32::{read_path, wide};
use super::{code_page, dirs, token};
use crate::sys::{LibraryKind, Process, bytes_of};

/// Whether a command can be given another loader than its own.
pub const CAN_REPLACE: bool = false;

/// The names that applications open a loader by.
pub const NAMES: [&str; 1] = [super::library::LOADER];

/// Whether layers can be registered, so that every process on the machine loads them.
pub const HAS_REGISTRY: bool = true;

const LAYERS: &str = r"SOFTWARE\Khronos\OpenCL\Layers";

/// The lowest is next to the driver, so that other layers see the application's own calls.
const PRIORITY: u32 = 0;

/// Whether loaders ignore `OPENCL_LAYERS` in this process and those that it starts.
pub fn ignore_variables() -> bool {
    token::has_high_integrity()
}

/// Where a user's own layer is installed, unless they choose.
pub fn users_layer_dir() -> Option<PathBuf> {
    Some(dirs::named_by("LOCALAPPDATA")?.join(r"Programs\clstash"))
}

/// Where a layer for all users is installed, unless they choose. Only administrators can write there.
pub fn machines_layer_dir() -> Option<PathBuf> {
    Some(dirs::named_by("ProgramFiles")?.join("clstash"))
}

/// The path by which a loader can open the directory or file at `path`, or why there is none.
pub fn spelling(path: &Path) -> Result<PathBuf, &'static str> {
    let fits = |path: &Path| {
        code_page::can_spell(path.as_ref()) && !bytes_of(path.as_ref()).contains(&b';')
    };
    if fits(path) {
        return Ok(path.to_owned());
    }
    let long = wide(path);
    // SAFETY: the path has a terminator, and the buffer has that size.
    let short = read_path(|buffer, size| unsafe { GetShortPathNameW(long.as_ptr(), buffer, size) });
    short.map(PathBuf::from).ok().filter(|short| fits(short)).ok_or(
        "loaders can't take a path with a semicolon, or a letter outside the system's code page",
    )
}

/// The layers that every process loads.
pub fn registered_layers() -> Vec<PathBuf> {
    let Ok(key) = LOCAL_MACHINE.open(LAYERS) else { return Vec::new() };
    let values = key.values().into_iter().flatten();
    values.filter(|(_, value)| value.ty() == Type::U32).map(|(name, _)| name.into()).collect()
}

/// Has every process load `layer`. Only an administrator may.
pub fn register(layer: &Path) -> io::Result<()> {
    Ok(LOCAL_MACHINE.create(LAYERS)?.set_u32(layer.to_string_lossy(), PRIORITY)?)
}

/// Undoes [`register`].
pub fn unregister(layer: &Path) -> io::Result<()> {
    Ok(LOCAL_MACHINE.create(LAYERS)?.remove_value(layer.to_string_lossy())?)
}

/// None: Windows has no way to give a command another loader.
pub fn substitutes() -> impl Iterator<Item = PathBuf> {
    std::iter::empty()
}

/// Never.
pub fn fits_variables(_path: &Path) -> bool {
    false
}

/// Does nothing.
pub fn search_first(_command: &mut Command, _dir: &Path) {}

/// Does nothing.
pub fn preload(_command: &mut Command, _loader: &Path) {}

/// An empty path: drivers are listed in the registry.
pub fn vendors_dir(_loader: &Path) -> PathBuf {
    PathBuf::new()
}

/// Is not looked for.
pub fn kind_of(_path: &Path) -> Option<LibraryKind> {
    None
}

/// Are not looked for.
pub fn linked_with(_path: &Path) -> Vec<PathBuf> {
    Vec::new()
}

/// Are not looked for.
pub fn descendants() -> Vec<Process> {
    Vec::new()
}
